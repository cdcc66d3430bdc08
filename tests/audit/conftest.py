"""Ways to audit a folder, and to change a copy of it."""

import shutil

import h5py
import pytest

import ortdaq as od


@pytest.fixture
def audit():
    def run(path, **options):
        with od.open_log(path) as log:
            return od.audit_log(log, **options)

    return run


@pytest.fixture
def changed(tmp_path_factory):
    """Copies a log's folder, and puts a value, or a function of the old one, at a place in a dataset."""

    def change(folder, dataset, place, new, file="run.h5"):
        copy = shutil.copytree(folder, tmp_path_factory.mktemp("changed"), dirs_exist_ok=True)
        with h5py.File(copy / file, "r+") as log:
            log[dataset][place] = new(log[dataset][place]) if callable(new) else new
        return copy

    return change

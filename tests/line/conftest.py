import warnings

import pytest
from motor_lines import SETTINGS, write_gear_motors

import ortdaq as od


@pytest.fixture(scope="session")
def commissioned(tmp_path_factory):
    """A folder with "records" and "recipes", and the validation."""
    folder = tmp_path_factory.mktemp("gears")
    with od.open_data_set(write_gear_motors(folder / "records", good=50)) as data_set, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*too few")
        return folder, od.create_recipes(
            data_set, folder / "recipes", signal=[{"step": "filter", "low": 5}], **SETTINGS
        )


@pytest.fixture
def recipes(commissioned):
    return commissioned[0] / "recipes"


@pytest.fixture
def line(recipes, tmp_path):
    with od.open_line(recipes, tmp_path / "log", timeout_seconds=0.01) as line:
        yield line

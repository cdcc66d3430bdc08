"""A recipe and a line's log of format version 1, which must load, judge alike and go on for good."""

import shutil
from pathlib import Path

import pytest

import ortdaq as od
from ortdaq.line.logged_units import logged_recipe, logged_units, logged_waveform

FILES = Path(__file__).parents[1] / "fixtures/formats/version-1"


def test_the_recipe_gives_the_logged_verdicts_again_and_the_log_goes_on(tmp_path):
    shutil.copyfile(FILES / "units.h5", tmp_path / "run.h5")
    with od.open_log(FILES / "units.h5") as log, od.open_line(FILES / "recipe.onnx", tmp_path) as line:
        for unit in logged_units(log):
            then = unit.result
            assert logged_recipe(log, then.recipe_hash).file == (FILES / "recipe.onnx").read_bytes()
            now = od.judge_unit(line, logged_waveform(log, unit), then.serial)
            assert (now.verdict, now.channel, now.limit) == (then.verdict, then.channel, then.limit)
            assert now.score == pytest.approx(then.score, rel=1e-3, nan_ok=True)
            assert [one.value for one in now.measurements] == pytest.approx([one.value for one in then.measurements])
    with od.open_log(tmp_path) as log:
        found = [(unit.serial, unit.verdict) for unit in od.read_units(log)]
    assert found == [("Nº 1", "pass"), ("2", "fail"), ("3", "fail"), ("4", "error")] * 2

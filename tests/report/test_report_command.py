import shutil

import pytest
from click.testing import CliRunner
from stations import small_station

import ortdaq as od
from ortdaq.cli.main import Commands
from ortdaq.cli.report_commands import COMMANDS
from ortdaq.log.writer import LogWriter
from ortdaq.report.spreadsheet import export_results
from ortdaq.report.writing import write_report

pytestmark = pytest.mark.filterwarnings("ignore:.*is untrained")


def command(*arguments):
    return CliRunner().invoke(Commands(commands=COMMANDS), ["report", *map(str, arguments)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    small_station(tmp_path / "run").close()
    return tmp_path / "run"


def test_the_files_go_beside_the_log_or_where_they_are_told_and_replace_their_like(folder, tmp_path):
    for log in folder, folder / "run.h5":
        done = command(log, "--csv", "--separator", "tab")
        assert (done.exit_code, done.output) == (0, f"Wrote {folder / 'run.csv'}\nWrote {folder / 'run.html'}\n")
    for out, written in (f"{tmp_path}/new/", "new/run.html"), (tmp_path / "day 1.HTML", "day 1.HTML"):
        assert command(folder, "--out", out).exit_code == 0
        assert (tmp_path / written).read_bytes() == (folder / "run.html").read_bytes()


@pytest.mark.parametrize("write", [write_report, export_results])
@pytest.mark.parametrize("name", ["run.h5", "run.001.h5", "model.onnx", "shift.csv", "notes.html", "log.html", "new"])
def test_a_slip_in_the_path_costs_nothing(folder, write, name):
    (folder / "shift.csv").write_text("sample,time (s),force\n0,0,1.5\n", encoding="utf-8-sig")
    (folder / "notes.html").write_text("<!DOCTYPE html><p>mine", encoding="utf-8")
    shutil.copy(folder / "run.h5", folder / "log.html")
    before = contents(folder)
    with od.open_log(folder) as log, pytest.raises(od.OrtdaqError, match=r"is no name for|so it is kept"):
        write(log, folder / name)
    assert contents(folder) == before


def test_a_recording_with_the_logs_name_is_kept(folder):
    (folder / "run.csv").write_text("force\n1\n", encoding="utf-8")
    before, done = contents(folder), command(folder, "--csv")
    assert done.exit_code == 2 and "so it is kept" in done.output and contents(folder) == before


def test_what_is_no_log_of_results_is_one_line_of_error(folder, tmp_path):
    LogWriter(tmp_path / "other.h5", sources={}, tables={}, documents={}).close()
    for path, words in (tmp_path / "other.h5", "neither"), (folder / "model.onnx", "not an"), (tmp_path, "no log"):
        done = command(path)
        assert done.exit_code == 2 and words in done.output and done.output.count("\n") == 1

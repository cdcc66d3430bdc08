import csv
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from stations import RATE, WINDOW, small_station, table, tone

import ortdaq as od
from ortdaq.report import spreadsheet
from ortdaq.report.spreadsheet import Cells, export_results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*is untrained")


def exported(folder, file, **options):
    with od.open_log(folder) as log:
        export_results(log, file, **options)
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream, delimiter=options.get("separator", ",")))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_a_row_for_each_window_in_pieces(named, tmp_path, monkeypatch, separator, decimal):
    monkeypatch.setattr(spreadsheet, "_PIECE_CELLS", 2000)
    folder, _, _, names = named
    rows, logged = exported(folder, tmp_path / "a.csv", separator=separator, decimal=decimal), table(folder)
    shown = [*names[:4], "'" + names[4], names[5], ""]
    for column in "label", "predicted":
        assert [row[column] for row in rows] == [shown[at] for at in logged[column]]
    cells = [row[f"probability of {names[3]}"] for row in rows]
    assert decimal in cells[-1] and rows[-1]["verdict"] == "undecided" and rows[0]["role"] == "training"
    np.testing.assert_array_equal(np.float32([c.replace(",", ".") or "nan" for c in cells]), logged["values"][:, 3])


def test_serials_are_never_formulas_and_have_a_form_that_is_no_number(tested, tmp_path):
    folder, results, _ = tested
    rows = exported(folder, tmp_path / "units.csv")
    assert [row["serial"] for row in rows[:7]] == [
        *("00123", "1E5", "'=cmd|' /C calc'!A0", "'+1", "'-1", "'@SUM(A1)", "<b>序列</b>")
    ]
    assert [row["serial as text"] for row in rows] == [f"#{one.serial}" for one in results]
    assert [(row["verdict"], row["reason"]) for row in rows] == [(one.verdict, one.reason) for one in results]
    amps = [rows[8][f"amps RMS (A){end}"] for end in ("", " low limit", " high limit")]
    assert amps == [repr(results[8].measurements[0].value), "", "3.0"] and rows[9]["score"] == ""


def test_negative_numbers_stay_numbers_and_text_stays_text():
    cells = Cells(";", ",")
    assert cells.column(np.array([-1.5, np.nan, -np.inf, 1e-7])) == ["-1,5", "", "'-inf", "1e-07"]
    assert cells.column(["-1.5", " =a", "\t1", "\r1", "a-b"]) == ["'-1.5", "' =a", '"\'\t1"', '"\'\r1"', "a-b"]


@pytest.mark.parametrize("raw", ["all", "none"])
def test_each_record_has_its_own_time_or_none(tmp_path, raw):
    noon = datetime(2026, 3, 14, 12, tzinfo=timezone.utc)
    with small_station(tmp_path, log={"raw": raw}) as station:
        for record, seconds in enumerate([0, 0.5, 60]):
            start = noon + timedelta(seconds=seconds)
            block = od.Waveform(tone(0, 2), 1 / RATE, ["x"], ["V"], start=start, properties={"record": record})
            od.process_waveform(station, block)
    times = [row["utc"].removeprefix("2026-03-14T12:") for row in exported(tmp_path, tmp_path / "a.csv")]
    second = ["00:00.500000Z", "00:00.516000Z"] if raw == "all" else ["", ""]
    assert times == ["00:00.000000Z", f"00:00.0{WINDOW}000Z", *second, "01:00.000000Z", "01:00.016000Z"]


def test_no_results_give_the_names_alone_and_too_many_a_warning(named, tmp_path, monkeypatch):
    small_station(tmp_path).close()
    assert exported(tmp_path, tmp_path / "a.csv") == [] and b"probability of b" in (tmp_path / "a.csv").read_bytes()
    monkeypatch.setattr(spreadsheet, "_EXCEL_ROWS", 100)
    with pytest.warns(od.OrtdaqWarning, match="Excel shows only the first 99"):
        exported(named[0], tmp_path / "a.csv")


@pytest.mark.parametrize("options", [{"decimal": ","}, {"separator": "."}, {"separator": None}, {"decimal": ""}])
def test_marks_that_would_not_read_back_are_refused(named, tmp_path, options):
    with pytest.raises(od.OrtdaqError, match=r"separator|decimal"):
        exported(named[0], tmp_path / "a.csv", **options)
    assert not list(tmp_path.iterdir())

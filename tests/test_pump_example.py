import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[1] / "examples/pump_anomalies.py"
pump = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

SENSORS = ["steady", "cycling", "coarse", "drifting", "constant"]
ROWS = np.arange(800)
FAULT = (ROWS >= 500) & (ROWS < 650)
SETTLED = FAULT & (ROWS >= 530)
NORMAL = ((ROWS >= 400) & (ROWS < 500)) | (ROWS >= 680)


def healthy(seed=0):
    noise = np.random.default_rng(seed).normal(size=(4, len(ROWS)))
    return np.array(
        [
            230 + 10 * noise[0],
            1 + 0.2 * np.sin(ROWS / 5) + 0.2 * noise[1],
            np.round(32 + 0.5 * noise[2]),
            25 - ROWS / 2000 + 0.005 * noise[3],
            np.full(len(ROWS), 230.1),
        ]
    )


def faulty(seed=0):
    sensors = healthy(seed)
    sensors[0, FAULT] += 50
    return sensors


def write_run(path, sensors, labels=FAULT, seconds=ROWS, label_name="anomaly"):
    times = np.datetime64("2020-03-09T10:00:00") + seconds
    lines = [";".join(["datetime", *SENSORS, label_name, "changepoint"])]
    for time, row, label, change in zip(times, sensors.T, labels, np.diff(labels, prepend=False), strict=False):
        cells = ["" if np.isnan(value) else f"{value:.6f}" for value in row]
        lines.append(";".join([str(time).replace("T", " "), *cells, f"{label:.1f}", f"{change:.1f}"]))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def scores_of(path):
    return pump.score(pump.read_run(path)[0], seed=0)


def assert_finds_the_fault(scores):
    assert np.isfinite(scores).all()
    assert (scores[SETTLED] > 1).mean() > 0.9
    assert (scores[NORMAL] > 1).mean() < 0.1


@pytest.mark.parametrize("kind", ["step", "ramp", "noise"])
@pytest.mark.parametrize(("sensor", "size"), list(zip(SENSORS, [40, -1.5, -2, 3, 0.1], strict=True)))
def test_a_fault_in_any_kind_of_sensor_is_found(sensor, size, kind):
    shapes = {"step": 1, "ramp": np.linspace(0, 4, 150), "noise": np.random.default_rng(1).normal(size=150)}
    sensors = healthy()
    sensors[SENSORS.index(sensor), FAULT] += size * shapes[kind]
    assert_finds_the_fault(pump.score(sensors, seed=0))


def test_drift_alarms_the_baseline_and_not_the_example():
    assert (pump.mahalanobis(healthy())[400:] > 1).mean() > 0.5
    assert (pump.score(healthy(), seed=0)[400:] > 1).mean() < 0.05


def test_the_network_learns_and_the_scores_depend_on_it():
    readings = pump.standardized(healthy()[:3])
    errors = readings - pump.forecast(readings, seed=0)
    assert errors[1, 400:].var() < 0.9 * readings[1, 400:].var()
    assert not np.allclose(pump.score(healthy(), seed=0), pump.score(healthy(), seed=1))


def test_labels_and_timestamps_change_no_score(tmp_path):
    expected = scores_of(write_run(tmp_path / "run.csv", faulty()))
    for change in [{"labels": ~FAULT}, {"seconds": 7 * ROWS + 9999}, {"seconds": ROWS + 60 * (ROWS // 90)}]:
        np.testing.assert_array_equal(scores_of(write_run(tmp_path / "run.csv", faulty(), **change)), expected)


@pytest.mark.parametrize("row", [400, 401, 555])
@pytest.mark.parametrize("scorer", [lambda sensors: pump.score(sensors, seed=0), pump.mahalanobis])
def test_later_rows_change_no_earlier_score(scorer, row):
    changed = faulty()
    changed[:, row:] += 1000
    expected, found = scorer(faulty()), scorer(changed)
    np.testing.assert_array_equal(found[:row], expected[:row])
    assert found[row] > expected[row]
    np.testing.assert_allclose(scorer(faulty()[:, :row]), expected[:row], rtol=1e-4)


def test_a_score_does_not_depend_on_how_late_the_row_comes():
    delayed = np.hstack([faulty()[:, :400], healthy(5)[:, :137], faulty()[:, 400:]])
    np.testing.assert_allclose(pump.score(delayed, seed=0)[-350:], pump.score(faulty(), seed=0)[-350:], rtol=1e-4)


def test_missing_readings_are_reported_and_hide_no_fault(tmp_path, capsys):
    sensors = faulty()
    sensors[0, ::40] = sensors[3, 450:480] = sensors[1, :420] = np.nan
    assert_finds_the_fault(scores_of(write_run(tmp_path / "run.csv", sensors)))
    assert f"{20 + 30 + 800} readings are missing" in capsys.readouterr().out


def test_counts_are_pooled_over_the_labelled_rows_after_the_training():
    def run(alarms, labels):
        return np.r_[np.full(400, 2), 2 * np.array(alarms)], np.r_[np.zeros(400), labels]

    runs = [run([1, 1, 0, 1], [1, 0, 1, np.nan]), run([1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0])]
    assert pump.judge(runs, lambda scores: scores) == pytest.approx((6 / 8, 1 / 5))  # TP 3, FP 1, FN 1, TN 4


def test_the_command_skips_what_it_cannot_use_and_prints_the_median_last(tmp_path):
    write_run(tmp_path / "first.csv", faulty(1))
    write_run(tmp_path / "deeper/second.CSV", faulty(2))
    write_run(tmp_path / "short.csv", faulty()[:, :400])
    write_run(tmp_path / "unlabelled.csv", faulty(), label_name="other")
    (tmp_path / "empty.csv").touch()
    done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for expected in [
        "Skipped .*empty.csv",
        "Skipped .*short.csv.*400 rows",
        "Skipped .*unlabelled.csv.*no label column",
        "Runs: 2,",
        "Always alarm: F1 0.545, false alarms 100.0%",  # 150 faulty rows of 400
        "Mahalanobis distance: F1",
    ]:
        assert re.search(expected, done.stdout)
    last = re.fullmatch(r"F1 (\d\.\d{3}), false alarms \d+\.\d%", done.stdout.splitlines()[-1])
    _, median, _ = sorted(re.findall(r"seed \d: F1 ([\d.]+)", done.stdout))
    assert last[1] == median
    assert float(median) > 0.85


def test_a_folder_with_no_run_is_an_error(tmp_path):
    with pytest.raises(SystemExit, match="no usable CSV file"):
        pump.main(tmp_path)

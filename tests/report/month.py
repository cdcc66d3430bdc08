"""Makes up a 30-day log with one high score, and measures its report.

python tests/report/month.py FOLDER [WINDOWS]
"""

import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

import ortdaq as od
from ortdaq.log.writer import LogWriter
from ortdaq.report.spreadsheet import export_results
from ortdaq.report.writing import write_report

DAYS, WINDOW, START, HIGH_AT = 30, 16, 1_767_225_600, 0.7  # it starts with the year 2026


def write_month(folder, windows, files=DAYS, trend_rows=DAYS * 86_400):
    """A real station gives the tables' layout and the documents."""
    layout = od.Waveform(np.empty((1, 0)), DAYS * 86_400 / windows / WINDOW, ["x"], ["V"])
    settings = {"window": WINDOW, "learning": {"seconds": 100}, "alarm": {"limit": 2}, "log": {"raw": "none"}}
    with od.open_station(layout, folder / "seed", task="anomaly", **settings), od.open_log(folder / "seed") as seed:
        tables = {name: seed.columns(name) for name in ("results", "trend", "progress")}
        documents = {name: seed.document(name) for name in ("model", "settings")}
    random, high = np.random.default_rng(0), int(windows * HIGH_AT)
    with LogWriter(folder / "run.h5", sources={"main": layout}, tables=tables, documents=documents) as log:

        def append(table, rows, **given):
            zeros = {name: np.zeros((len(rows), *column.shape), column.dtype) for name, column in tables[table].items()}
            log.append(table, {name: np.add(one, given.get(name, 0)).astype(one.dtype) for name, one in zeros.items()})

        for file in range(files):
            rows = np.arange(windows * file // files, windows * (file + 1) // files)
            score = np.where(rows == high, 9, random.uniform(0.5, 1, len(rows)))
            place = {"sample": rows * WINDOW, "time": rows * WINDOW * layout.dt}
            judged = {"limit": 2, "baseline_score": np.nan, "verdict": np.where(rows == high, 3, 1)}
            append("results", rows, **place, label=-1, score=score, **judged)
            step = windows * WINDOW // trend_rows
            samples = np.arange(rows[0] * WINDOW, (rows[-1] + 1) * WINDOW, step)
            levels = {"min": -1, "max": 1, "rms": 0.5, "samples": step, "start": START * 10**6}
            append("trend", samples, sample=samples, time=samples * layout.dt, **levels)
            append("progress", [0], sample=(rows[-1] + 1) * WINDOW)
            for row in rows[:: len(rows) // 100]:
                log.add_event(row * WINDOW, np.nan, "label", f"step {row}")
            if high in rows:
                log.add_event(high * WINDOW, np.nan, "alarm", "the score 9 is over its limit of 2")
            if file < files - 1:
                log.roll()
        log.add_event(windows * WINDOW, np.nan, "stop", "")


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main(folder, windows=10_000_000):
    folder = Path(folder)
    warnings.filterwarnings("ignore", ".*is untrained")
    write_month(folder, int(windows))
    with od.open_log(folder) as log:
        for name, job in ("run.html", write_report), ("run.csv", export_results):
            started = time.monotonic()
            job(log, folder)
            print(f"{name}: {(folder / name).stat().st_size / 1e6:.2f} MB in {time.monotonic() - started:.0f} s")
        print(f"The page takes {peak_bytes(lambda: write_report(log)) / 1e6:.0f} MB at its peak")


if __name__ == "__main__":
    main(*sys.argv[1:])

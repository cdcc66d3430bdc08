"""Motors for the tests of a line: the example's, and small ones of another make that are quick to commission."""

import functools
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import ortdaq as od

EXAMPLE = Path(__file__).parents[1] / "examples/motor_line.py"
write_record = runpy.run_path(str(EXAMPLE))["write_record"]
RATE = 4096
SETTINGS = {
    "tachometer": {"channel": "tacho", "pulses_per_revolution": 2},
    "limits": [
        {"channel": "amps", "high": 3},
        {"channel": "tacho", "measure": "mean", "low": 1300, "high": 1700},
    ],
}


def example_bench(tmp_path_factory):
    """A folder in which the example has run, and what it printed. All tests share one."""
    return _run_example(tmp_path_factory.getbasetemp() / "motor_bench")


@functools.cache
def _run_example(folder):
    folder.mkdir(exist_ok=True)
    done = subprocess.run([sys.executable, EXAMPLE], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return folder, done


def gear_motor(number, fault="", rpm=None):
    """A second of a gear motor. Good ones differ by 2 dB in level, 2% in speed, and 2 dB in each tone."""
    random, time = np.random.default_rng(number), np.arange(RATE) / RATE
    turns = time * (rpm or 1500 * random.normal(1, 0.02)) / 60
    shake = random.normal(0, 0.03, RATE)
    for order, size in [(1, 0.2), (2, 0.06), (17, 0.1), (34, 0.04)]:
        shake += size * 10 ** random.normal(0, 0.1) * np.sin(2 * np.pi * (order * turns + random.random()))
    if fault == "tone":
        shake += 0.04 * np.sin(2 * np.pi * 1280 * time)
    if fault == "band":
        shake += np.fft.irfft(np.fft.rfft(random.normal(0, 0.2, RATE)) * (abs(np.arange(RATE // 2 + 1) - 1300) < 150))
    if fault == "impacts":
        shake[random.integers(200, RATE - 200, 6)] += 0.8
    amps = (6 if fault == "current" else 3) * np.sin(2 * np.pi * 50 * time) + random.normal(0, 0.02, RATE)
    data = np.float32([shake * 10 ** random.normal(0, 0.1), amps, 5 * (2 * turns % 1 < 0.4)])
    return od.Waveform(data, 1 / RATE, ["shake", "amps", "tacho"], ["g", "A", "V"])


def write_gear_motors(folder, good=30, faults=("tone", "band"), variant="G1", first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, fault in enumerate([""] * good + list(faults), first):
        properties = {"serial": f"U{number}", "variant": variant, "label": fault or "good"}
        write_record(folder / f"U{number}.tdms", gear_motor(number, fault), **properties)
    return folder


STATION_FILE = """
recipes = "recipes"
data_set.folder = "records"
log.folder = "logs"
tachometer = { channel = "tacho", pulses_per_revolution = 2 }
limits = [{ channel = "amps", high = 3 }]
source = { kind = "replay", files = "next.tdms" }
"""

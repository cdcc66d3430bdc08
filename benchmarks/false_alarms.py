"""Counts the alarms that long normal data raises, against the rate that the limit was calibrated for.

    python benchmarks/false_alarms.py tone [SEED]   30 days of a noisy tone, at 1 alarm a day: a few minutes
    python benchmarks/false_alarms.py rig [SEED]    6 hours of the endurance rig's sweeps, at 96 a day: half an hour

The exit status is 1 if the rate is off by more than a factor of two.
"""

import sys
import tempfile

import numpy as np

import ortdaq as od

HOUR, DAY = 3600, 86_400


def tone(folder, seed):
    """One window a second."""
    noise, cycle = np.random.default_rng(seed), np.sin(np.arange(16 * HOUR) * np.pi / 8)
    alarm = {"false_alarms_per_day": 1, "calibration_seconds": 6 * HOUR, "count": 3, "of": 5}
    settings = {"window": 16, "learning": {"seconds": HOUR}, "alarm": alarm, "log": {"raw": "none"}}
    with od.open_station(od.Waveform([], 1 / 16), folder, task="anomaly", seed=seed, **settings) as station:
        for _ in range(7 + 30 * 24):
            od.process_waveform(station, cycle + noise.normal(0, 0.1, len(cycle)))
    return station.status.alarms, 30


def rig(folder, seed):
    settings = {
        "model": "dense",
        "signal": ["spectrum"],
        "conditions": {"speed": 60},
        "tachometer": {"channel": "tachometer"},
        "window": {"size": 6400, "revolutions": 4, "samples_per_revolution": 512},
        "learning": {"seconds": 600, "steps_per_window": 0.5, "batch_size": 16, "version_steps": 1000},
        "alarm": {"false_alarms_per_day": 96, "calibration_seconds": HOUR, "count": 3, "of": 5},
        "log": {"raw": "none"},
    }
    sweeps = {"speed_rpm": [[0, 1500], [20, 2700], [40, 1500]], "channels": ["drive_end", "tachometer"], "rate": 25600}
    with (
        od.open_simulated_rig(**sweeps, conditions="healthy", dwell_seconds=DAY, paced=False, seed=seed) as source,
        od.open_station(source, folder, task="anomaly", seed=seed, **settings) as station,
    ):
        od.run_station(station, 600 + 7 * HOUR)
    return station.status.alarms, 24


if __name__ == "__main__":
    if sys.argv[1:2] not in (["tone"], ["rig"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        alarms, asked = globals()[sys.argv[1]](scratch, int(sys.argv[2]) if sys.argv[2:] else 0)
    print(f"{alarms} alarms where {asked} were asked for: {alarms / asked:.2f} times the rate")
    sys.exit(not 0.5 <= alarms / asked <= 2)

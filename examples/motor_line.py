"""An end-of-line test of simulated motors, from the records on disk to the verdicts in the log.

    python motor_line.py [FOLDER]

It writes 200 good and 6 bad TDMS records (90 MB), makes and validates a recipe for each variant, and tests new units.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from nptdms import ChannelObject, RootObject, TdmsWriter

import ortdaq as od

SECONDS = 3
SPEEDS = {"M15": 1500, "M18": 1800, "M30": 3000}
BEARING_FAULTS = ("outer race", "inner race", "ball")
FAULTS = (*BEARING_FAULTS, "whine", "rub", "loose part")


def motor(number, variant, fault="good"):
    """One unit's record. Good units differ in speed, in loudness, in current, and in how their housings ring."""
    random = np.random.default_rng(number)
    with od.open_simulated_rig(
        conditions=fault if fault in BEARING_FAULTS else "healthy",
        severity=0.6,
        speed_rpm=SPEEDS[variant] * random.normal(1, 0.012),
        channels=["drive_end", "current", "tachometer"],
        seconds=SECONDS,
        seed=number,
        paced=False,
    ) as rig:
        record = replace(rig.layout, data=np.hstack([block.data for block in rig]))
    vibration, current, _ = record.data
    time, hertz = np.arange(record.samples) * record.dt, np.fft.rfftfreq(record.samples, record.dt)

    decibels = random.normal(0, 1.5) + np.interp(hertz, np.geomspace(50, 6000, 8), random.normal(0, 1, 8))
    if fault == "rub":
        decibels += 10 * np.exp(-(((hertz - 800) / 200) ** 2))
    vibration[:] = np.fft.irfft(np.fft.rfft(vibration) * 10 ** (decibels / 20))
    if fault == "whine":
        vibration += 0.01 * np.sin(2 * np.pi * 2350 * time)
    if fault == "loose part":
        ring = 0.5 * np.exp(-time[:100] / 0.001) * np.sin(2 * np.pi * 4200 * time[:100])
        for start in random.integers(0, record.samples - 100, 12):
            vibration[start : start + 100] += ring
    current *= random.normal(1, 0.04)
    return record


def write_record(path, record, **properties):
    channels = [
        ChannelObject("motor", name, samples, {"wf_increment": record.dt, "unit_string": unit})
        for name, unit, samples in zip(record.channels, record.units, record.data, strict=True)
    ]
    with TdmsWriter(path) as file:
        file.write_segment([RootObject(properties), *channels])


def write_records(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, label in enumerate(["good"] * 200 + list(FAULTS)):
        serial, variant = f"SN{number:04d}", list(SPEEDS)[number % len(SPEEDS)]
        record = motor(number, variant, label)
        write_record(folder / f"{serial}.tdms", record, serial=serial, variant=variant, label=label)


def main(folder="runs/motor_line"):
    write_records(Path(folder, "records"))
    station_file = shutil.copy(Path(__file__).with_suffix(".toml"), folder)

    with od.open_data_set(station_file) as data_set:
        rates = od.create_recipes(data_set, station_file).overall
    print(f"False rejects: {rates.false_rejects} of {rates.good_units}, so at most {rates.false_reject_bound:.1%}")
    print(f"Detected: {rates.detected} of {rates.bad_units}, so at least {rates.detection_bound:.1%}")

    unplugged = motor(304, "M15")
    unplugged.data[0] = 0
    with od.open_line(station_file) as line:
        od.judge_unit(line, motor(301, "M15"), "SN0301", "M15")
        od.judge_unit(line, motor(302, "M18", "whine"), "SN0302", "M18")
        od.judge_unit(line, motor(303, "M30", "ball"), "SN0303", "M30")
        od.judge_unit(line, unplugged, "SN0304", "M15")

    with od.open_log(line.folder) as log:
        for unit in od.read_units(log):
            print(f"{unit.serial}  {unit.verdict:8}  {unit.score:5.1f} of {unit.limit:.1f}  {unit.reason}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Simulated M18 motors, whose serial numbers say what is wrong with them: good-1, ball-2, unplugged-3 and so on."""

import zlib
from dataclasses import replace

import numpy as np

import ortdaq as od

CHANNELS = ["drive_end", "current", "tachometer"]
BEARINGS = {"outer": "outer race", "inner": "inner race", "ball": "ball"}
KINDS = ("good", *BEARINGS, "shorted", "unplugged", "overload", "dropout", "stopped")


def connect(serial):
    """For real motors, wait until the unit is mounted, and return `od.open_daqmx(...)`."""
    return SimulatedMotor(serial)


class SimulatedMotor(od.Source):
    def __init__(self, serial):
        self.kind = serial.partition("-")[0]
        if self.kind not in KINDS:
            raise ValueError(f"a simulated serial number is like good-1, and starts with one of {', '.join(KINDS)}")
        bearing = BEARINGS.get(self.kind, "healthy")
        self.rig = od.open_simulated_rig(
            conditions=bearing, channels=CHANNELS, seed=zlib.crc32(serial.encode()), paced=False
        )
        self.layout = self.rig.layout

    def read(self):
        block = od.read_waveform(self.rig)
        data = block.data.copy()
        vibration, current, _ = data
        midway = block.first_sample <= block.rate < block.first_sample + block.samples
        if self.kind == "shorted":  # a fault of the motor; the rest are faults of the fixture
            current *= 2
        elif self.kind == "unplugged":
            vibration[:] = 0
        elif self.kind == "overload" and midway:
            vibration[0] = np.inf
        elif self.kind == "dropout" and midway:
            return self.read()
        elif self.kind == "stopped" and midway:
            return None
        return replace(block, data=data)

    def release(self):
        od.close(self.rig)

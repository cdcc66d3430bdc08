import datetime as dt
import threading

import hightime
import numpy as np
import pytest
from nitypes.waveform import AnalogWaveform, ComplexWaveform, LinearScaleMode, Timing
from stations import events, raw, small_station, tone

import ortdaq as od

NOON = hightime.datetime(2026, 3, 1, 12, tzinfo=dt.timezone.utc)


def test_blocks_are_copied_and_follow_on():
    buffer = np.zeros((2, 3))
    with od.open_pushed_source(["a", "b"], 10, units=["V", "A"]) as source:
        for value in (1, 2):
            buffer[:] = value
            od.push_waveform(source, buffer, label="run-in", last=value == 2)
        with pytest.raises(od.OrtdaqError, match="has had its last block"):
            od.push_waveform(source, buffer)
        first, second = source
    assert (first.data.max(), second.data.min(), second.first_sample, second.units) == (1, 2, 3, ("V", "A"))
    assert (second.t0, second.properties["label"]) == (pytest.approx(0.3), "run-in")


def test_a_full_source_refuses_a_block_and_loses_none():
    with od.open_pushed_source("a", 10, buffer_samples=4) as source:
        od.push_waveform(source, [1, 2, 3])
        with pytest.raises(od.OrtdaqError, match="was not taken"):
            od.push_waveform(source, [4, 5], timeout_seconds=0)
        assert od.read_waveform(source).samples == 3
        od.push_waveform(source, [4, 5])
        assert od.read_waveform(source).first_sample == 3
        assert od.read_waveform(source).samples == 0


def analog(values, name, seconds=None, **more):
    interval = hightime.timedelta(seconds=1 / 25600)
    stamp = None if seconds is None else NOON + hightime.timedelta(seconds=seconds)
    waveform = AnalogWaveform.from_array_1d(
        np.array(values), timing=Timing.create_with_regular_interval(interval, stamp), **more
    )
    waveform.channel_name, waveform.units = name, "g"
    return waveform


def test_nitypes_waveforms_keep_their_scaling_names_and_time():
    with od.open_pushed_source(["x", "y"], 25600, units=["g", "g"]) as source:
        scaled = analog(np.int16([1, 2]), "y", 0.5, scale_mode=LinearScaleMode(10, 1))
        od.push_waveform(source, [scaled, analog([5.0, 6.0], "x", 0.5)])
        block = od.read_waveform(source)
        with pytest.raises(od.OrtdaqError, match="differ in length or in timing"):
            od.push_waveform(source, [scaled, analog([5.0, 6.0], "x", 0.6)])
        with pytest.raises(od.OrtdaqError, match="only AnalogWaveform"):
            od.push_waveform(source, ComplexWaveform(2))
    assert (block.data.tolist(), block.start, block.t0) == ([[5, 6], [11, 21]], NOON, 0.5)


def test_uneven_nitypes_times_are_kept():
    stamps = [NOON + hightime.timedelta(seconds=s) for s in (0.25, 1, 3.5)]
    with od.open_pushed_source("t") as source:
        od.push_waveform(
            source, AnalogWaveform.from_array_1d(np.ones(3), timing=Timing.create_with_irregular_interval(stamps))
        )
        assert od.read_waveform(source).times.tolist() == [0.25, 1, 3.5]


@pytest.mark.parametrize("starts", [(0, 24, 100), (None, None, None)])
def test_a_station_sees_a_gap_only_where_the_timestamps_have_one(starts, tmp_path):
    layout = od.Waveform(np.empty((1, 0)), 1 / 25600, ["x"], ["g"])
    with small_station(tmp_path, layout) as station:
        for kind, start in zip((0, 0, 1), starts, strict=True):
            od.set_label(station, kind)
            od.process_waveform(
                station, analog(tone(kind, 2)[:24], "Dev1/ai0", None if start is None else start / 25600)
            )
    assert station.status.windows == 4
    assert [sample for sample, _ in events(tmp_path, "gap")] == ([] if starts[0] is None else [48])


def test_a_station_runs_on_what_another_thread_pushes(tmp_path):
    with od.open_pushed_source("x", 1000, labels=["a", "b"], buffer_samples=100) as source:

        def push():
            for kind, label in enumerate("ab"):
                for block in np.split(tone(kind, 40), 10):
                    od.push_waveform(source, block, label=label)
            od.push_waveform(source, None, last=True)

        with small_station(tmp_path, source) as station:
            pushing = threading.Thread(target=push)
            pushing.start()
            od.run_station(station)
            pushing.join()
    assert raw(tmp_path)[0].tolist() == [*tone(0, 40), *tone(1, 40)]
    assert station.status.figures["accuracy"] == 1


PLUGIN = """
import numpy as np
import ortdaq as od

class Ramp(od.Source):
    def __init__(self, length):
        self.layout, self.left = od.Waveform(np.empty((1, 0)), 0.1, ["n"]), [od.Waveform(np.arange(length), 0.1, ["n"])]

    def read(self):
        return self.left.pop() if self.left else None
"""


def test_another_package_adds_a_kind_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "ramps.py").write_text(PLUGIN, encoding="utf-8")
    (info := tmp_path / "ramps-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ramps\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(
        "[ortdaq.sources]\nramp = ramps:Ramp\nbroken = ramps:Gone\n", encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def station(source):
        text = f'task = "anomaly"\nwindow = 4\nlearning = {{ seconds = inf, final_steps = 1 }}\nsource = {{ {source} }}'
        (tmp_path / "station.toml").write_text(text, encoding="utf-8")
        return od.open_station_from_file(tmp_path / "station.toml", tmp_path / "run")

    with pytest.raises(od.OrtdaqError, match="cannot be loaded from ramps:Gone"):
        station('kind = "broken"')
    with pytest.raises(od.OrtdaqError, match='did you mean "length"'):
        station('kind = "ramp", lenght = 40')
    with station('kind = "ramp", length = 40') as opened:
        od.run_station(opened)
    assert raw(tmp_path / "run")[0].tolist() == list(range(40))

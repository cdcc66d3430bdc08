import json

import numpy as np
import pytest
from scipy import signal

from ortdaq import open_simulated_rig
from ortdaq.wires.errors import SettingError

SWEEP = [[0, 900], [4, 2700], [6, 2700], [10, 900]]
ALL = ["drive_end", "fan_end", "current", "load", "tachometer", "temperature"]
MONTH = 30 * 86400


def run(seconds, start=0, rate=12000, **options):
    with open_simulated_rig(paced=False, rate=rate, seconds=start + seconds, **options) as source:
        source.seek(round(start * rate))
        return np.hstack([waveform.data for waveform in source])


def rising_edges(pulses):
    at = np.flatnonzero((pulses[:-1] < 2.5) & (pulses[1:] >= 2.5))
    return (at + (2.5 - pulses[at]) / (pulses[at + 1] - pulses[at])) / 12000


@pytest.mark.parametrize("speed_rpm", [1800, SWEEP])
def test_a_sample_depends_neither_on_the_other_channels_nor_on_the_first_read(speed_rpm):
    options = {"speed_rpm": speed_rpm, "severity": [[0, 0], [2, 3]], "dwell_seconds": 0.3}
    whole = run(1.5, channels=ALL, **options)
    np.testing.assert_array_equal(run(1.5, **options), whole[:4])
    np.testing.assert_array_equal(run(1.5, channels=ALL[::-1], **options), whole[::-1])
    for name, row in zip(ALL, whole, strict=True):
        np.testing.assert_array_equal(run(1, 0.5, channels=name, **options)[0], row[6000:])


@pytest.mark.parametrize(("start", "teeth"), [(0, 1), (MONTH, 1), (MONTH, 12)])
def test_the_pulses_follow_the_profile_as_it_repeats(start, teeth):
    edges = rising_edges(run(12, start, channels="tachometer", speed_rpm=SWEEP, pulses_per_revolution=teeth)[0])[
        ::teeth
    ]
    wanted = np.interp((edges[1:] + edges[:-1]) / 2 % 10, *np.transpose(SWEEP))
    np.testing.assert_allclose(60 / np.diff(edges), wanted, rtol=0.012)


@pytest.mark.parametrize("start", [0, MONTH])
def test_impacts_keep_to_the_shaft_and_grow_with_speed_and_severity(start):
    options = {"conditions": "outer race", "speed_rpm": SWEEP, "channels": ["drive_end", "tachometer"]}
    healthy, pulses = run(4, start, severity=0, **options)
    impacts = run(4, start, **options)[0] - healthy
    hits = signal.find_peaks(abs(impacts), 0.03, distance=45)[0] / 12000
    edges = rising_edges(pulses)
    turns = np.interp(hits[(hits > edges[0]) & (hits < edges[-1])], edges, np.arange(len(edges)))
    np.testing.assert_allclose(np.diff(turns), 1 / 3.585, rtol=0.1)
    assert healthy[-6000:].std() > 2 * healthy[:6000].std()
    growing = run(4, start, severity=[[start + 1, 0], [start + 3, 2]], **options)[0] - healthy
    np.testing.assert_allclose(growing, impacts * np.clip(np.arange(48000) / 12000 - 1, 0, 2), atol=0.003)


def test_a_shaft_that_stops_gives_no_pulses_and_no_impacts():
    options = {"conditions": "ball", "speed_rpm": [[0, 1800], [1, 0], [2, 0], [3, 1800]], "channels": ALL}
    data = run(3, **options)
    still = slice(12500, 23500)
    np.testing.assert_array_equal(data[0, still], run(3, severity=0, **options)[0, still])
    assert data[4, still].std() < 0.03
    assert len(rising_edges(data[4])) == pytest.approx(30, abs=1)


def test_the_temperature_lags_the_speed_at_any_rate():
    profile = [[100, 600], [400, 3000], [500, 1000]]
    t = np.arange(30000) / 10
    rpm = signal.lsim(([1], [120, 1]), np.interp(t % 500, *np.transpose(profile)), t)[1]
    wanted = 22 + 80 * rpm / (rpm + 4000)
    options = {"channels": "temperature", "speed_rpm": profile}
    np.testing.assert_allclose(run(3000, rate=1, **options)[0], wanted[::10], atol=0.1)
    np.testing.assert_allclose(run(3000, rate=0.01, **options)[0], wanted[::1000], atol=0.1)
    np.testing.assert_allclose(run(500, MONTH, rate=1, **options)[0], wanted[25000::10], atol=0.1)
    assert run(0.1, 300, **options).mean() == pytest.approx(wanted[3000], abs=0.02)


def test_a_slow_source_has_the_same_load_and_no_labels():
    with open_simulated_rig(channels=["temperature", "load"], rate=2, seconds=5, speed_rpm=SWEEP, paced=False) as rig:
        (block,) = rig
    assert (block.units, block.properties, rig.labels) == (("°C", "N·m"), {}, ())
    np.testing.assert_allclose(block.data[1], run(5, channels="load")[0, ::6000], atol=0.15)
    with open_simulated_rig(**json.loads(json.dumps(rig.settings))) as again:
        np.testing.assert_array_equal(again.read().data, block.data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["tacho meter", "temperatur"]}, 'did you mean "temperature"'),
        ({"channels": []}, "channels"),
        ({"channels": ["load", "load"]}, "once"),
        ({"channels": ["load", "tachometer"], "rate": 1}, "at least 1000"),
        ({"channels": "load", "rate": 0.001}, "at least 0.01"),
        ({"channels": "tachometer", "pulses_per_revolution": 100}, "rate of 15000"),
        ({"speed_rpm": [900, 1800]}, "points"),
        ({"speed_rpm": []}, "points"),
        ({"speed_rpm": [[0, 0]]}, "reach at least 60"),
        ({"speed_rpm": [[5, 900], [5, 1800]]}, "must rise"),
        ({"severity": [[0, -1]]}, "a value in severity"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SettingError, match=message):
        open_simulated_rig(**options)

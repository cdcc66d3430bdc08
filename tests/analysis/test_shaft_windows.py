import numpy as np
import pytest
from scipy import signal
from shafts import DT, RATE, SHAPES, noise, square, sweep, tone

from ortdaq.analysis.orders import windows_by_angle
from ortdaq.analysis.shaft import Tachometer, mean_speeds
from ortdaq.wires.errors import DataError, SettingError

ONCE = Tachometer("tach")


def speed(pulses, tachometer=ONCE, unit="V"):
    return mean_speeds(np.float32([pulses]), DT, tachometer, unit)[0]


def by_angle(values, pulses, tachometer=ONCE, unit="V", revolutions=8, per_turn=64):
    data, pulses = np.float32([[values]]), np.float32([pulses])
    return windows_by_angle(data, pulses, DT, tachometer, unit, revolutions, per_turn)[0, 0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rpm", [310, 1777, 5000])
def test_speed_from_any_shape_of_noisy_pulse(shape, rpm):
    pulses = SHAPES[shape](sweep(rpm, rpm))
    assert speed(pulses + noise(RATE, 0.03 * np.ptp(pulses))) == pytest.approx(rpm, rel=1e-3)


@pytest.mark.parametrize("shape", ["square", "pickup", "logic"])
@pytest.mark.parametrize("teeth", [0.5, 7, 60])
def test_speed_of_a_sweep_with_any_number_of_teeth(shape, teeth):
    assert speed(SHAPES[shape](teeth * sweep(3000, 5000)), Tachometer("t", teeth)) == pytest.approx(4000, rel=0.01)


def test_edges_are_timed_between_samples():
    assert speed(square(sweep(1777, 1777, 0.15))) == pytest.approx(1777, rel=2e-5)


def test_a_threshold_tells_pulses_from_hum_and_from_lesser_pulses():
    turns, fixed = sweep(1200, 1200), Tachometer("t", threshold=4.5)
    assert speed(0.1 * tone(sweep(3000, 3000), 1), fixed) == 0
    assert speed(square(turns, 0.1) + 0.8 * square(turns + 0.5, 0.1), fixed) == pytest.approx(1200, rel=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_a_stopped_shaft_reads_zero(seed):
    white = noise(RATE, seed=seed)
    smooth = signal.lfilter([1], [1, -0.98], white)
    for still in [white, 5 + 1e-3 * white, smooth, np.rint(white), np.random.default_rng(seed).random(RATE), 0 * white]:
        assert speed(still) == 0
        assert np.isnan(by_angle(white, still)).all()
    assert speed(square(sweep(100, 100))) == 0


@pytest.mark.parametrize("unit", ["V", "rev"])
@pytest.mark.parametrize("fault", ["missed", 0.1, 0.5, 0.85])
@pytest.mark.parametrize("start", [0.05, 0.9])
def test_a_missed_or_stray_pulse_is_never_believed(fault, unit, start):
    turns, refused = sweep(1200, 1200, start=start), 0
    for pulse in range(21):
        pulses, count = square(turns, 0.02), np.floor(turns)
        if fault == "missed":
            pulses[abs(turns - pulse) < 0.04], count = 0, count - (turns >= pulse)
        else:
            pulses[abs(turns - pulse - fault - 0.005) < 0.005], count = 5, count + (turns >= pulse + fault)
        given = pulses if unit == "V" else count
        rpm, result = speed(given, unit=unit), by_angle(tone(turns, 3), given, unit=unit)
        if np.isnan(rpm):
            refused += 1
            assert np.isnan(result).all()
        else:
            assert rpm == pytest.approx(1200, rel=1e-4)
            np.testing.assert_allclose(result, tone(np.arange(512) / 64, 3), atol=0.02)
    assert refused >= 18


def test_bad_samples_spikes_and_dropouts_are_no_speed():
    for where, value in [(9000, np.nan), (9000, np.inf), (9000, 9.9e37), (9000, 100), (slice(6000, None), 0)]:
        pulses = square(sweep(1800, 1800), 0.1) + noise(RATE, 0.02)
        pulses[where] = value
        assert np.isnan(speed(pulses))


@pytest.mark.parametrize(("first", "last"), [(900, 900), (900, 1800), (6000, 3000), (20000, 21000)])
@pytest.mark.parametrize("order", [1, 7.3, 25.5])
def test_orders_keep_their_amplitude_and_phase_in_a_sweep(first, last, order):
    turns = sweep(first, last)
    result = by_angle(tone(turns, order), tone(turns, 1))
    ends = np.floor(turns[-1]) - np.arange(2)
    errors = [abs(result - tone(end - 8 + np.arange(512) / 64, order)).max() for end in ends]
    assert min(errors) < 0.001 * order + 0.001


@pytest.mark.parametrize("rpm", [800, 2900, 9000])
def test_nothing_above_half_the_samples_of_a_turn_gets_through(rpm):
    turns = sweep(rpm / 1.2, 1.2 * rpm, 8.5 * 90 / rpm)
    for order in np.geomspace(32.01, 0.49 * RATE * 60 / (1.2 * rpm), 60):
        assert abs(by_angle(tone(turns, order), square(turns))).max() < 4e-4


def test_more_samples_a_turn_than_were_taken():
    turns = sweep(6000, 6100)
    result = by_angle(tone(turns, 90), tone(turns, 1), per_turn=1024)
    np.testing.assert_allclose(result, tone(np.arange(8192) / 1024, 90), atol=3e-3)


@pytest.mark.parametrize(("unit", "teeth"), [("rev", 1), ("rev", 60), ("rev", 1024), ("rev", 4096), ("rpm", 1)])
def test_a_counter_s_channels(unit, teeth):
    turns = sweep(1500, 2100)
    given = np.floor(turns * teeth) / teeth if unit == "rev" else np.gradient(turns) * RATE * 60
    assert speed(given, unit=unit) == pytest.approx(1800, rel=0.005)
    lines = abs(np.fft.rfft(by_angle(tone(turns, 10), given, unit=unit))) / 256
    assert lines[80] == pytest.approx(1, abs=2e-3)
    assert np.delete(lines, 80).max() < 0.02
    assert speed(0 * given, unit=unit) == 0


def test_a_count_too_large_for_its_type_is_no_speed():
    count = 7e7 + np.floor(sweep(1800, 1800) * 60) / 60
    assert np.isnan(speed(count, unit="rev"))
    assert mean_speeds(count[None], DT, ONCE, "rev")[0] == pytest.approx(1800, rel=1e-4)


@pytest.mark.parametrize(("teeth", "per_turn"), [(1, 16), (1, 256), (60, 64)])
def test_the_turns_that_a_window_needs(teeth, per_turn):
    tachometer, enough = Tachometer("t", teeth), 8 + 1 / teeth + 88 / per_turn  # the manual allows a whole turn
    for start in np.linspace(0, 1, 23):
        for held, is_enough in [(enough, True), (8, False)]:
            turns = sweep(60 * held, 60 * held, start=start)
            result = by_angle(tone(turns, 1), square(turns * teeth), tachometer, per_turn=per_turn)
            assert (np.isfinite(result) == is_enough).all()


def test_each_window_and_channel_stands_alone():
    turns = np.array([sweep(900, 1000), sweep(0, 0), sweep(3000, 2000)])
    data, pulses = np.float32([tone(turns, 3), tone(turns, 5)]).swapaxes(0, 1), np.float32(tone(turns, 1))
    data[2, 0, -3000] = np.inf
    result = windows_by_angle(data, pulses, DT, ONCE, "V", 8, 64)
    assert (result.shape, result.dtype) == ((3, 2, 512), np.float32)
    assert np.isnan(result).any(axis=2).tolist() == [[False, False], [True, True], [True, False]]
    np.testing.assert_array_equal(result[2, 1], by_angle(data[2, 1], pulses[2]))
    assert windows_by_angle(data[:0], pulses[:0], DT, ONCE, "V", 8, 64).shape == (0, 2, 512)


def test_bad_settings_are_named():
    with pytest.raises(SettingError, match="pulses_per_revolution"):
        Tachometer("t", 0)
    with pytest.raises(SettingError, match="samples_per_revolution"):
        by_angle(np.zeros(9), np.zeros(9), per_turn=2**30)
    with pytest.raises(DataError, match="windows by samples"):
        by_angle(np.zeros(9), np.zeros(8))

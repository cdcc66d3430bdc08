"""The columns against plain slices of all the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortdaq as od
from ortdaq.panel.scope import COLUMNS, Scope
from ortdaq.panel.strips import Strip, narrowed


def extremes_of(indices, values, columns, offset=0):
    starts = offset + columns.start + columns.width * np.arange(columns.low.shape[1])
    groups = [values[(indices >= start) & (indices < start + columns.width)] for start in starts]
    return [[pick(group) if len(group) else np.nan for group in groups] for pick in (np.min, np.max)]


@given(
    st.lists(st.lists(st.sampled_from([1, 1, 1, 2, 7, 300]), min_size=1, max_size=40), min_size=1, max_size=8),
    st.integers(1, 5),
    st.booleans(),
)
def test_a_strip_has_each_columns_extremes_however_the_data_comes(batches, width, keeps_all):
    strip, indices = Strip(1, 9, width, keeps_all), np.cumsum(np.concatenate(batches))
    values = np.random.default_rng(0).normal(size=len(indices))
    for batch in np.split(np.arange(len(indices)), np.cumsum([len(batch) for batch in batches])[:-1]):
        strip.add(indices[batch], values[None, batch], values[None, batch])
    columns = strip.newest()
    np.testing.assert_array_equal([columns.low[0], columns.high[0]], extremes_of(indices, values, columns))
    assert 0 < columns.start + columns.width * columns.low.shape[1] - indices[-1] <= columns.width
    assert columns.start <= indices[0] or (not keeps_all and columns.low.shape[1] == 9)
    merged, shown = narrowed(columns, 4), indices >= columns.start
    np.testing.assert_array_equal([merged.low[0], merged.high[0]], extremes_of(indices[shown], values[shown], merged))


@pytest.mark.parametrize("size", [37, 1000, 70_000])
@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_every_time_base_has_the_extremes_of_blocks_in_a_reused_buffer(size, dtype):
    signal = np.random.default_rng(0).normal(0, 100, 70_000).astype(dtype)
    scope, buffer = Scope(od.Waveform(np.empty((1, 0)), 1e-3), 2000), np.empty(size, dtype)
    for first in range(0, len(signal), size):
        part = signal[first : first + size]
        buffer[: len(part)] = part
        scope.add(od.Waveform(buffer[: len(part)], 1e-3, first_sample=first, t0=first * 1e-3))
        buffer[:] = 9999
    assert scope.spans == [2000, 6000, 60_000]
    for time_base, span in enumerate(scope.spans):
        columns = scope.waveform(0, time_base)
        assert columns.start == -span
        assert columns.low.shape[1] <= COLUMNS
        expected = signal[-span:].reshape(-1, columns.width)
        np.testing.assert_array_equal([columns.low[0], columns.high[0]], [expected.min(1), expected.max(1)])


def test_bad_samples_are_left_out_and_a_gap_stays_open():
    scope = Scope(od.Waveform(np.empty((1, 0)), 1e-3), 16)
    data = np.ones(30)
    data[[3, 4, 5, 6, 7]] = np.inf, 9.9e37, np.nan, 50, 2
    scope.add(od.Waveform(data, 1e-3, flags=data == 50))
    scope.add(od.Waveform(np.full(10, 3.0), 1e-3, first_sample=50, t0=0.05))
    np.testing.assert_array_equal(scope.waveform(0, 1).high[0], [2, 1, 1, np.nan, np.nan, 3])
    assert scope.waveform(0, 0).high[0].tolist() == [3] * 10


def test_the_spectrum_reads_a_sines_amplitude_and_agrees_with_the_block():
    time = np.arange(2048) / 2048
    wave = od.Waveform(
        5 + 0.1 * np.sin(2 * np.pi * 300 * time) + np.random.default_rng(0).normal(0, 1e-4, 2048), 1 / 2048
    )
    scope = Scope(wave.cut(0, 0), 16)
    scope.add(wave)
    size, decibels = scope.spectrum(0)
    assert (size, np.nanargmax(decibels), decibels[300]) == (2048, 300, pytest.approx(-20, abs=0.01))
    np.testing.assert_allclose(decibels[2:], od.measure_spectrum(wave, scale="db").values[0, 2:], atol=1e-3)

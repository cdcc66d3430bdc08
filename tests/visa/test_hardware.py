"""For people who have a device. ORTDAQ_VISA_METER and ORTDAQ_VISA_SCOPE hold their VISA names."""

import os
from itertools import islice

import numpy as np
import pytest

import ortdaq as od
from ortdaq.wires.errors import InstrumentError

pytestmark = pytest.mark.hardware
METER, SCOPE = "ORTDAQ_VISA_METER", "ORTDAQ_VISA_SCOPE"


def resource(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} names no instrument")


@pytest.mark.parametrize("variable", [METER, SCOPE])
def test_errors_are_reported_and_a_timeout_is_recovered_from(variable):
    with od.open_instrument(resource(variable)) as instrument:
        with pytest.raises(InstrumentError, match="reports"):
            od.write_instrument(instrument, "NOSUCH:COMMAND")
        with pytest.raises(InstrumentError, match="timed out"):
            od.query_instrument(instrument, "NOSUCH:QUERY?")
        assert od.query_instrument_numbers(instrument, "*OPC?").values.tolist() == [1]
        assert od.query_instrument(instrument, "*IDN?") == instrument.identity


def test_a_meter_is_read_without_a_gap():
    with od.open_visa_meter(resource(METER), interval_seconds=1, count=3) as meter:
        blocks = [block for block in meter if block.samples]
    assert [block.first_sample for block in blocks] == [0, 1, 2]


def test_a_scope_captures_a_signal_on_channel_1():
    """Connect the probe to the compensation output, fit the signal to the screen, and trigger on it."""
    with od.open_visa_scope(resource(SCOPE), count=2) as scope:
        captures = [block for block in islice(scope, 20) if block.samples]
    assert [capture.properties for capture in captures] == [{"record": 0}, {"record": 1}]
    assert captures[0].flags is None and 0.1 < np.ptp(captures[0].data) < 60
    assert not np.array_equal(captures[0].data, captures[1].data)

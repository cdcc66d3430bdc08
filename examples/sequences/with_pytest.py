"""The end-of-line test as a pytest sequence. Run ../motor_line.py first, which makes the recipes.

pytest with_pytest.py --serial good-1 ball-2 unplugged-3 [--variant=M18] [--line=FILE] [--junitxml=report.xml]
"""

import pytest
from simulated_motors import connect

import ortdaq as od


def pytest_generate_tests(metafunc):
    if not metafunc.config.option.serial:
        pytest.fail("name the units to test, as in --serial good-1", pytrace=False)
    metafunc.parametrize("serial", metafunc.config.option.serial)


@pytest.fixture(scope="module")
def line(pytestconfig):
    with od.open_line(pytestconfig.option.line) as line:
        yield line


@pytest.fixture
def result(pytestconfig, line, serial):
    """Measuring is a fixture, so that pytest reports bad data as an error and not as the unit's failure."""
    with connect(serial) as motor:
        result = od.judge_unit(line, motor, serial, pytestconfig.option.variant)
    if result.verdict == "error":
        raise RuntimeError(result.reason)
    return result


def test_unit(result, record_property):
    for name in ("verdict", "score", "limit", "recipe_hash"):
        record_property(name, getattr(result, name))
    for measurement in result.measurements:
        record_property(measurement.name, measurement.value)
    assert result.verdict in ("pass", "marginal"), result.reason

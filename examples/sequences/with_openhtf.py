"""The end-of-line test as OpenHTF phases. Run ../motor_line.py first, which makes the recipes.

    python with_openhtf.py SERIAL [VARIANT [STATION_FILE]]

The exit status is 0 for a pass, 1 for a failure, and 2 for anything else.
"""

import sys
import traceback
from datetime import datetime, timezone
from urllib.parse import quote

import openhtf as htf
from openhtf.output.callbacks.json_factory import OutputToJSON
from simulated_motors import connect

import ortdaq as od


def run_test(serial, variant="M18", station_file="runs/motor_line/motor_line.toml"):
    """Tests one unit, writes OpenHTF's record beside the line's log, and returns the outcome's name."""

    @htf.measures(
        htf.Measurement("verdict").matches_regex("pass|marginal"),
        *map(htf.Measurement, ["score", "limit", "reason", "recipe_hash"]),
        htf.Measurement("levels").with_dimensions("name"),
    )
    def judge(test):
        with connect(serial) as motor:
            result = od.judge_unit(line, motor, serial, variant)
        if result.verdict == "error":
            raise RuntimeError(result.reason)  # which makes the outcome ERROR
        for name in ("verdict", "score", "limit", "reason", "recipe_hash"):
            test.measurements[name] = getattr(result, name)
        for measurement in result.measurements:
            test.measurements.levels[measurement.name] = measurement.value

    records = []
    with od.open_line(station_file) as line:
        test = htf.Test(judge, test_name="motor")
        test.add_output_callbacks(records.append)
        test.execute(test_start=lambda: serial)
    # As a callback its errors would only be logged, and a unit could pass with no record.
    name = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}_{quote(serial, safe='')}.json"
    with (line.folder / name).open("wb") as file:
        OutputToJSON(file, indent=2)(records[0])
    return records[0].outcome.name


if __name__ == "__main__":
    try:
        sys.exit({"PASS": 0, "FAIL": 1}.get(run_test(*sys.argv[1:]), 2))
    except Exception:
        traceback.print_exc()
        sys.exit(2)

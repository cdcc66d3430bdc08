"""Names for a unit's ordinary measurements, by which those of different units are lined up."""

from collections import Counter
from collections.abc import Iterable

from ortdaq.line.results import Measurement
from ortdaq.report.markup import with_unit


def by_name(measurements: Iterable[Measurement]) -> dict[str, Measurement]:
    """Two limits may be on the same measure, and the second is then numbered."""
    named, seen = {}, Counter[str]()
    for one in measurements:
        seen[name := with_unit(one.name, one.unit)] += 1
        named[name + f" #{seen[name]}" * (seen[name] > 1)] = one
    return named

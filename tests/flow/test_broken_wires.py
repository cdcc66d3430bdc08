import itertools
import typing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import ortdaq as od
from ortdaq.flow import types


def add(a: float, b: float = 1) -> float:
    return a + b


def divide(a: int, b: int) -> tuple[int, int]:
    return divmod(a, b)


def cycle(d):
    loose = d.loose_wire(float)
    d.connect(d.add(add, loose), loose)


def inner_wire_outside(d):
    with d.for_loop(3) as loop:
        pass
    d.add(add, loop.index)


def collected_inside(d):
    with d.for_loop(3) as loop:
        d.add(len, loop.collect(loop.index))


def one_reference_in_both_loops(d):
    rig, queue = d.add(od.open_simulated_rig), d.queue(od.Waveform, 1)
    with d.for_loop(rig) as writer:
        d.enqueue(queue, writer.item)
    with d.for_loop(queue):
        d.add(od.read_waveform, rig)


def register(d, value=None):
    with d.while_loop() as loop:
        count = loop.shift(0)
        value and loop.carry(count, value)


def case_without_a_result(d):
    case = d.case(True)
    with case.when(True):
        case.give(1)
    with case.when("no"):
        pass


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (
            lambda d: d.add(add, d.add(od.open_simulated_rig)),
            '"a" of "add" takes float, and open_simulated_rig gives Source',
        ),
        (lambda d: d.add(divide, d.add(add, 1), "2"), '"a" of "divide" takes int.*"b" of "divide" takes int'),
        (lambda d: d.add(add, d.add(od.read_waveform, d.add(od.open_simulated_rig))), r"gives Waveform \| None"),
        (lambda d: d.add(divide, 1), '"b" of "divide" is not wired'),
        (lambda d: d.add(od.open_simulated_rig, second=1), 'did you mean "seconds"'),
        (lambda d: d.add(add, 1, 2, 3), "too many positional"),
        (lambda d: d.add(add, d.loose_wire(float)), '"loose wire" is not wired'),
        (cycle, '"add" -> .* is a cycle'),
        (collected_inside, "is a cycle"),
        (inner_wire_outside, 'used outside "for"'),
        (one_reference_in_both_loops, "would wait for ever"),
        (register, "no next value"),
        (lambda d: register(d, 0.5), "takes int, and 0.5 gives float"),
        (lambda d: d.enqueue(d.queue(int, 1), "text"), 'nothing reads "queue".*"item" of "enqueue" takes int'),
        (lambda d: d.for_loop(1.5), "needs a count or a collection"),
        (case_without_a_result, "some do not.*selector is bool"),
        (lambda d: d.add(d), "contains itself"),
    ],
)
def test_a_broken_wire_is_reported_before_anything_runs(wiring, message):
    d, calls = od.Diagram(), itertools.count()
    d.add(next, calls)
    wiring(d)
    with pytest.raises(od.OrtdaqError, match=message):
        d()
    assert next(calls) == 0
    assert any(text.get("fill") == "#d01010" for text in ElementTree.fromstring(d.svg()).findall("{*}text"))


def test_mistakes_in_writing_are_named_at_once():
    d = od.Diagram()
    waveform = d.add(od.Waveform, [1.0])
    for mistake, message in [
        (lambda: waveform.smaples, 'did you mean "samples"'),
        (lambda: bool(waveform.samples > 1), "has no value until"),
        (lambda: od.Diagram().add(add, waveform), "another diagram"),
        (lambda: d.add(add(1)), "do not call it yourself"),
        (lambda: d(1), "too many"),
    ]:
        with pytest.raises(od.OrtdaqError, match=message):
            mistake()


class Settings(typing.TypedDict):
    gain: float


@pytest.mark.parametrize(
    ("given", "wanted", "fits"),
    [
        (od.Waveform | None, od.Waveform | od.Windows, True),
        (int | float | str, float, True),
        (float | None, str | None, False),
        (None, float, False),
        (np.bool_, bool, True),
        (np.ndarray, float | typing.Sequence[float], True),
        (np.ndarray, typing.Sequence[str], False),
        (dict, Settings, True),
        (list[str], list[float], False),
        (type(Path()), od.Waveform, False),
    ],
)
def test_a_wire_is_broken_only_if_it_cannot_be_right(given, wanted, fits):
    assert types.fits(given, wanted) == fits


def test_every_block_states_its_types_and_takes_a_wire_of_each():
    blocks = [block for name in od.__all__ if hasattr(block := getattr(od, name), "__wrapped__")]
    assert od.measure_spectrum in blocks
    for block in blocks:
        hints, d = types.hints_of(block), od.Diagram()
        assert set(hints) == set(block.__annotations__), block
        wires = {name: d.input(name, kind) for name, kind in hints.items() if name != "return"}
        d.output("result", d.add(block, **wires))
        d.check()
        ElementTree.fromstring(d.svg())


def test_a_block_that_is_read_in_a_while_loop_goes_straight_to_analysis():
    d = od.Diagram()
    rig = d.add(od.open_simulated_rig, paced=False)
    with d.while_loop() as loop:
        waveform = d.add(od.read_waveform, rig)
        d.add(od.measure_spectrum, waveform)
        loop.stop_if((loop.index % 3 == 2) & (np.float64(0) < waveform.samples))
    d.add(od.close, rig)
    d.output("turns", loop.index + 1)
    assert d() == 3


class Span(typing.NamedTuple):
    low: int
    high: float


def test_wires_go_into_nested_and_named_containers_and_come_out_of_named_ones():
    d = od.Diagram()
    n = d.input("n", int)
    low, high = d.add(Span, -n, abs(-n) ** 2)
    d.output("all", {"rows": [[low], (high,)], "span": Span(n // 2, 9)})
    assert d(3) == {"rows": [[-3], (9,)], "span": (1, 9)} and d(3)["span"].low == 1

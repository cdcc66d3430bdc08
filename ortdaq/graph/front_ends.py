"""The signal steps that work on whole windows, as small models that go in front of a network."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from ortdaq.analysis.measures import DB_FLOOR, taper_and_factors
from ortdaq.graph import protos
from ortdaq.wires.arrays import Shape

LEVELS = ("rms", "crest_factor", "kurtosis")

_AMPLITUDES = """
    tapered = Mul(window, taper)
    real = Unsqueeze(tapered, last)
    bins = DFT<axis=2, onesided=1>(real)
    magnitudes = ReduceL2<keepdims=0>(bins, last)
    amplitudes = Mul(magnitudes, factors)
"""
_IN_DECIBELS = "lifted = Add(amplitudes, floor)  logarithms = Log(lifted)  features = Mul(logarithms, decibels)"
_LEVELS = """
    squares = Mul(window, window)
    power = ReduceMean(squares, last)
    rms = Sqrt(power)
    sizes = Abs(window)
    peak = ReduceMax(sizes, last)
    some_rms = Max(rms, tiny)
    crest_factor = Div(peak, some_rms)

    lowest = ReduceMin(window, last)
    moved = Sub(window, lowest)
    mean = ReduceMean(moved, last)
    deviations = Sub(moved, mean)
    squared = Mul(deviations, deviations)
    variance = ReduceMean(squared, last)
    some_variance = Max(variance, tiny)
    shares = Div(squared, some_variance)
    fourth = Mul(shares, shares)
    kurtosis = ReduceMean(fourth, last)
    features = Concat<axis=2>(rms, crest_factor, kurtosis)
"""


def feature_count(step: Mapping[str, Any] | None, size: int) -> int:
    """How many values each channel of a window becomes."""
    return size if step is None else len(LEVELS) if step["step"] == "levels" else size // 2 + 1


def front_end(step: Mapping[str, Any], shape: Shape) -> onnx.ModelProto:
    """A model from "window" to "features" that gives what `measure_spectrum` or `measure_levels` does."""
    channels, size = shape
    constants: dict[str, Any] = {"last": np.array([-1], np.int64)}
    if step["step"] == "levels":
        body, constants["tiny"] = _LEVELS, np.float32(1e-36)
    else:
        constants["taper"], constants["factors"] = map(np.float32, taper_and_factors(size, step["taper"]))
        body = _AMPLITUDES + (_IN_DECIBELS if step["scale"] == "db" else "features = Identity(amplitudes)")
        constants |= {"floor": np.float32(DB_FLOOR), "decibels": np.float32(20 / math.log(10))}
    ends = f"(float[batch,{channels},{size}] window) => (float[batch,{channels},{feature_count(step, size)}] features)"
    graph = onnx.parser.parse_graph(f"front {ends} {{ {body} }}")
    for name, value in constants.items():
        graph.node.insert(0, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value))))
    return protos.make_model(graph, {"": protos.OPSET})

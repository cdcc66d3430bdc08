"""The recipe's network: an autoencoder whose few codes learn how good units differ from one another."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from ortdaq.graph import protos
from ortdaq.sessions.creating import create_training_session_from_file
from ortdaq.sessions.fit import fit
from ortdaq.sessions.inference import infer
from ortdaq.sessions.weights import get_weights
from ortdaq.wires.arrays import Array
from ortdaq.wires.clusters import Parameters, SessionParameters, TrainingParameters

ONE_THREAD = SessionParameters(intra_op_num_threads=1)
LEAST_SPREAD_DB = 0.5  # however alike the training units were, less than this is no difference
_FOLDS, _STEPS, _BATCH, _MOST_CODES = 4, 300, 32, 6

# The clip and the tanh keep it from following a fault, which then stays in the band that has it.
_AUTOENCODER = """
    lowest = Constant<value_float = -3.0>()
    highest = Constant<value_float = 3.0>()
    clipped = Clip(scaled, lowest, highest)
    mixed = Gemm(clipped, encoder, encoder_bias)
    code = Tanh(mixed)
    rebuilt = Gemm(code, decoder, decoder_bias)
"""
_SCORER = f"""
    centred = Sub(features, mean)
    scaled = Div(centred, scale)
    {_AUTOENCODER}
    missed = Sub(scaled, rebuilt)
    excess = Mul(missed, scale)
    rises = Div(excess, spread)
    falls = Mul(rises, fall_sign)
    deviations = Max(rises, falls)
    last = Constant<value_ints = [1]>()
    score = ReduceMax<keepdims = 0>(deviations, last)
"""


def _model(ends: str, body: str, weights: Mapping[str, Array]) -> onnx.ModelProto:
    graph = onnx.parser.parse_graph(f"recipe {ends} {{ {body} }}")
    graph.initializer.extend(numpy_helper.from_array(value.astype("f4"), name) for name, value in weights.items())
    return protos.make_model(graph, {"": protos.OPSET})


def _trained(examples: Array, others: Array, codes: int, seed: int) -> tuple[dict[str, Array], Array]:
    """The weights, and by how many dB they miss each of `others`."""
    width, random = examples.shape[1], np.random.default_rng(seed)
    mean, scale = examples.mean(0), np.hypot(examples.std(0), LEAST_SPREAD_DB)
    weights = {
        "encoder": random.normal(0, 0.1 / np.sqrt(width), (width, codes)),
        "encoder_bias": np.zeros(codes),
        "decoder": random.normal(0, 0.1, (codes, width)),
        "decoder_bias": np.zeros(width),
    }
    model = _model(f"(float[batch,{width}] scaled) => (float[batch,{width}] rebuilt)", _AUTOENCODER, weights)
    training = TrainingParameters(optimizer={"name": "adamw", "learning_rate": 0.005, "weight_decay": 0.1})
    scaled, unseen = (((rows - mean) / scale).astype(np.float32) for rows in (examples, others))
    parameters = Parameters(session=ONE_THREAD, training=training)
    with create_training_session_from_file(model.SerializeToString(), parameters, seed=seed) as session:
        fit(session, scaled, scaled, epochs=-(-_STEPS * _BATCH // len(scaled)), batch_size=_BATCH)
        missed = (unseen - infer(session, unseen)["rebuilt"]) * scale
        return get_weights(session) | {"mean": mean, "scale": scale}, missed


def train(examples: Array, units: Array, two_sided: Array, seed: int) -> tuple[onnx.ModelProto, Array]:
    """A model from "features" to their "excess" in dB, their "deviations" in spreads, and the largest as "score".

    `units` numbers each example's unit from 0. A band's spread is measured on units that a network did not learn from.
    Also gives each unit's largest deviation from the rest, by which a wrongly labelled one stands out.
    """
    count, width = int(units.max()) + 1, examples.shape[1]
    codes, missed = min(_MOST_CODES, max(1, count // 6)), np.empty(examples.shape)
    for fold in range(_FOLDS):
        held_out = units % _FOLDS == fold
        missed[held_out] = _trained(examples[~held_out], examples[held_out], codes, seed)[1]
    squares = np.array([(missed[units == unit] ** 2).mean(0) for unit in range(count)])
    weights = _trained(examples, examples[:1], codes, seed)[0]
    weights |= {"spread": np.sqrt(squares.mean(0) + LEAST_SPREAD_DB**2), "fall_sign": -1.0 * two_sided}
    rows = f"float[batch,{width}]"
    model = _model(f"({rows} features) => (float[batch] score, {rows} deviations, {rows} excess)", _SCORER, weights)
    of_the_rest = (squares.sum(0) - squares) / (count - 1) + LEAST_SPREAD_DB**2
    return model, np.sqrt(squares / of_the_rest).max(1)

"""The Parameters cluster, as the VI lays it out."""

from typing import Any

from ortdaq.graph.losses.names import LOSSES
from ortdaq.graph.optimizers import OPTIMIZERS
from ortdaq.labview.data_types import BOOLEAN, DBL, I32, STRING, array, cluster, enum
from ortdaq.labview.values import fields_of, json_object, listed, text
from ortdaq.wires import clusters
from ortdaq.wires.checks import choice
from ortdaq.wires.errors import SettingError
from ortdaq.wires.files import defined_in

_SPELLINGS = {"cpu": "CPU", "cuda": "CUDA", "webgpu": "WebGPU", "sgd": "SGD", "adamw": "AdamW", "rmsprop": "RMSprop"}
_SPELLINGS |= {name: name.upper() for name in ("cnn", "mae", "mse", "mape", "msle")} | {"kl_divergence": "KLDivergence"}
_LOSS_ITEMS, _OPTIMIZER_ITEMS = dict(enumerate(LOSSES)), dict(enumerate(["custom", *OPTIMIZERS]))


def items_of(names: dict[int, str]) -> dict[int, str]:
    """As the VI spells them."""
    return {number: _SPELLINGS.get(name, name.title().replace("_", "")) for number, name in names.items()}


DEVICE = enum("Device", items_of(clusters.DEVICES))
SESSION = cluster(
    "Session",
    intra_op_num_threads=I32,
    inter_op_num_threads=I32,
    execution_mode=enum("Execution mode", items_of(clusters.EXECUTION_MODES)),
    deterministic_compute=BOOLEAN,
    graph_optimization_level=enum("Optimization level", items_of(clusters.OPTIMIZATION_LEVELS)),
    optimized_model_file_path=STRING,
)
CUDA = cluster("CUDA", device_id=I32, algo=enum("Algo", items_of(clusters.CUDA_ALGOS)))
ASSIGNMENT = cluster("Assignment", index=I32, type=enum("Initializer type", items_of(clusters.INITIALIZER_TYPES)))
LOSS = cluster("Loss", type=enum("Loss type", items_of(_LOSS_ITEMS)), custom=STRING)
OPTIMIZER = cluster("Optimizer", type=enum("Optimizer type", items_of(_OPTIMIZER_ITEMS)), custom=STRING)
TRAINING = cluster("Training", initializer_assign=array(ASSIGNMENT), losses=array(LOSS), optimizer=OPTIMIZER)
PARAMETERS = cluster(
    "Parameters",
    max_norm=DBL,
    norm_type=enum("Norm type", items_of(clusters.NORM_TYPES) | {0: "Default"}),
    display_norm=BOOLEAN,
    keep_outputs=BOOLEAN,
    session=SESSION,
    cuda=CUDA,
    training=TRAINING,
)


def parameters_in(value: Any) -> clusters.Parameters:
    *own, session, cuda, training = fields_of(PARAMETERS, value)
    *settings, path = fields_of(SESSION, session)
    assignments, losses, optimizer = fields_of(TRAINING, training)
    pairs = [fields_of(ASSIGNMENT, pair) for pair in listed("initializer_assign", assignments)]
    return clusters.Parameters(  # type: ignore[misc]
        *_with_text(own),
        session=clusters.SessionParameters(*_with_text(settings), optimized_model_file_path=text("the path", path)),  # type: ignore[misc]
        cuda=clusters.CudaParameters(*_with_text(fields_of(CUDA, cuda))),
        training=clusters.TrainingParameters(
            dict(map(_with_text, pairs)),
            [_with_slot("loss", fields_of(LOSS, loss), _LOSS_ITEMS) for loss in listed("losses", losses)],
            _with_slot("optimizer", fields_of(OPTIMIZER, optimizer), _OPTIMIZER_ITEMS),
        ),
    )


def _with_text(values: Any) -> Any:
    return [text("a name", value) if isinstance(value, bytes) else value for value in values]


def _with_slot(what: str, pair: Any, items: dict[int, str]) -> Any:
    """The string beside a loss or an optimizer is empty, settings as JSON, an ONNX file, or file.py:Name."""
    kind, slot = _with_text(pair)
    name = choice(f"the {what}", kind, items, {"cross_entropy": "categorical_cross_entropy"} if what == "loss" else {})
    slot, is_custom = text(f"the {what}'s custom string", slot).strip(), name == items[0]
    if slot.startswith("{") or not (slot or is_custom):
        return {**json_object(f"the {what}'s custom string", slot), "name": name}
    path, _, member = slot.rpartition(":")
    if is_custom and path.casefold().endswith(".py"):
        return defined_in(path, member)
    if is_custom and what == "loss" and slot.casefold().endswith(".onnx"):
        return slot
    takes = (
        ("file.py:Name" + ", or an ONNX file" * (what == "loss")) if is_custom else "nothing, or its settings as JSON"
    )
    raise SettingError(f'the string beside the {what} {items_of({0: name})[0]} takes {takes}, and is "{slot:.80}"')

"""The block that writes a starter model."""

from ortdaq.graph.starters import STARTERS, starter_model
from ortdaq.sessions.weights import write_model
from ortdaq.wires import limits
from ortdaq.wires.block import block
from ortdaq.wires.checks import choice, whole
from ortdaq.wires.errors import SettingError
from ortdaq.wires.files import PathLike


@block
def create_starter_model(
    path: PathLike, kind: str | int, channels: int, window: int, outputs: int = 0, *, seed: int = 0
) -> None:
    """Writes an untrained model whose input "window" is batch x channels x window.

    `kind` is "dense", "cnn" (a WDCNN) or "autoencoder". The first two give batch x outputs, with no final
    activation. The autoencoder gives batch x outputs x window, and by default as many outputs as channels.

    Args:
        seed: The same seed gives the same weights.
    """
    kind = choice("kind", kind, STARTERS)
    channels = whole("channels", channels, 1, limits.CHANNELS)
    window = whole("window", window, 1, limits.WINDOW_SAMPLES)
    outputs = whole("outputs", outputs, 0, limits.CHANNELS)
    if not outputs and kind != "autoencoder":
        raise SettingError(f'a "{kind}" model needs outputs: the number of classes, or of values to predict')
    shape = (outputs or channels, window) if kind == "autoencoder" else (outputs,)
    write_model(starter_model(kind, channels, window, shape, whole("seed", seed)), path)

"""Small stations, the signals to feed them, and ways to look at what they wrote."""

import h5py
import numpy as np
import onnxruntime

import ortdaq as od
from ortdaq.log.reader import LogReader

RATE, WINDOW = 1000, 16
LEARNING = {"batch_size": 16, "warm_up_windows": 8, "final_steps": 60, "version_steps": 40}
FAST = od.Parameters(training=od.TrainingParameters(optimizer=od.Adam(learning_rate=0.01)))
LAYOUT = od.Waveform(np.empty((1, 0)), 1 / RATE, ["x"], ["V"])


def tone(kind, windows, seed=0):
    """One channel, with kind + 1 cycles in a window."""
    n = np.arange(windows * WINDOW)
    return np.sin(2 * np.pi * (kind + 1) * n / WINDOW) + np.random.default_rng([kind, seed]).normal(0, 0.1, len(n))


def windows_of(signal):
    return np.asarray(signal, np.float32).reshape(-1, 1, WINDOW)


def small_station(folder, source=LAYOUT, learning=None, **settings):
    usual = {"task": "classify", "model": "dense", "window": WINDOW, "parameters": FAST}
    if settings.get("task", "classify") == "classify" and not getattr(source, "labels", ()):
        usual["classes"] = ["a", "b"]
    return od.open_station(source, folder, learning=LEARNING | (learning or {}), **(usual | settings))


def teach(station, windows=40, kinds=(0, 1), offset=0.0):
    for kind in kinds:
        od.set_label(station, kind)
        od.process_waveform(station, tone(kind, windows) + offset)


def table(folder, name="results"):
    with LogReader(folder / "run.h5") as log:
        return log.read(name)


def events(folder, kind):
    with LogReader(folder / "run.h5") as log:
        return [(event.sample, event.text) for event in log.events() if event.kind == kind]


def raw(folder):
    """Channels by samples, from all parts, as plain h5py reads them."""
    parts = []
    for path in [folder / "run.h5", *sorted(folder.glob("run.0*.h5"))]:
        with h5py.File(path, "r", swmr=True, locking=False) as log:
            lengths = log["commits/lengths"]
            count = dict(zip(lengths.attrs["tables"], lengths[-1], strict=True))["sources/main/samples"]
            parts.append(log["sources/main/samples"][:count])
    return np.concatenate(parts).T


def weights(folder, row=-1):
    return {key[1]: rows[row] for key, rows in table(folder, "checkpoints").items() if key[0] == "weights"}


def plain_run(model, windows):
    """Each output of a model, given as a path or as bytes, in plain onnxruntime."""
    session = onnxruntime.InferenceSession(model)
    outputs = session.run(None, {"window": windows})
    return {port.name: value for port, value in zip(session.get_outputs(), outputs, strict=True)}


def accuracy(folder, kind, offset=0.0):
    found = plain_run(folder / "model.onnx", windows_of(tone(kind, 50, seed=9) + offset))["probabilities"]
    return (found.argmax(1) == kind).mean()


def watcher(folder, source=LAYOUT, alarm=None, learning=None, **settings):
    """An anomaly station that learns for 200 windows. With no other `alarm`, it then holds the score to 0.1."""
    learning = {"seconds": 200 * WINDOW / RATE, "final_steps": 150} | (learning or {})
    alarm = {"limit": 0.1} if alarm is None else alarm
    return small_station(folder, source, learning, **{"task": "anomaly", "alarm": alarm} | settings)


def verdicts(station, signal):
    """One letter for each window: error, pass, marginal, fail, outside, or - for undecided."""
    return "".join("epmfo-"[verdict] for verdict in od.process_waveform(station, signal).verdict)

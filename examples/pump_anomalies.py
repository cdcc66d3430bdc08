"""Finds faults in pump runs such as those of the Skoltech Anomaly Benchmark, by Katser and Kozitsin.

FOLDER and its sub-folders hold a CSV file for each run: a column for each sensor, and the labels in "anomaly".
A network learns each run's first 400 rows, and every later row is scored from that row and earlier ones.
The last line is the median of seeds 0, 1 and 2, unless --seed picks one. docs/pump-anomalies.md has the method.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import ortdaq as od

TRAINING = 400  # rows at the start of each run, taken as normal
HELD_OUT = 100  # the last of those, which stop the training and set the limit
HISTORY = 10  # rows from which the network forecasts the next
SMOOTHING = 20  # rows over which its errors are averaged
MOST_SLACK = 10  # how many times further than a steady sensor a drifting one may stray
MARGIN = 1.5  # the limit, in 99th percentiles of the held-out scores
TINY = 1e-9  # stands in for the spread of a constant sensor


def read_run(path):
    """The readings, as sensors by rows, and a label for each row."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*time steps are uneven", od.OrtdaqWarning)  # the clock is not used
        run = od.read_recording(path)
    names = [name.lower() for name in run.channels]
    if "anomaly" not in names:
        raise ValueError('it has no label column "anomaly"')
    if run.samples <= TRAINING:
        raise ValueError(f"it has {run.samples} rows, and the first {TRAINING} are only for training")
    data = np.where(np.isfinite(run.data), run.data, np.nan)
    sensors = data[[name not in ("anomaly", "changepoint") for name in names]]
    usable = ~np.isnan(sensors[:, :TRAINING]).all(axis=1)
    if not usable.any():
        raise ValueError(f"no sensor has a reading in the first {TRAINING} rows")
    if missing := np.isnan(sensors[usable]).sum() + sensors[~usable].size:
        print(f'"{path}": {missing} readings are missing or of an untrained sensor, and raise no alarm')
    return sensors[usable], data[names.index("anomaly")]


def spread(values):
    deviation = np.nanstd(values[:, :TRAINING], axis=1, keepdims=True)
    return np.where(deviation > 0, deviation, TINY)


def standardized(values):
    values = values - np.nanmedian(values[:, :TRAINING], axis=1, keepdims=True)  # a constant becomes exactly 0
    return (values - np.nanmean(values[:, :TRAINING], axis=1, keepdims=True)) / spread(values)


def smoothed(values):
    """The mean of each row and those just before it."""
    return lfilter(np.ones(SMOOTHING), SMOOTHING, np.nan_to_num(values))


def slack(readings):
    """1 / (1 - r), where r is a standardized sensor's correlation with its previous row. Drift brings r near 1."""
    r = np.nan_to_num(readings[:, 1:TRAINING] * readings[:, : TRAINING - 1]).mean(axis=1, keepdims=True)
    return 1 / (1 - r.clip(0, 1 - 1 / MOST_SLACK))


def forecast(readings, seed):
    """Trains a network on the first rows, and gives its forecast of every row from the rows before."""
    known = np.nan_to_num(readings)
    # Held to the range that it learned, the network can neither follow a fault nor pass one on to other sensors.
    low, high = known[:, :TRAINING].min(axis=1, keepdims=True), known[:, :TRAINING].max(axis=1, keepdims=True)
    earlier = np.pad(known.clip(low, high), [(0, 0), (HISTORY, 0)])[:, :-1]
    windows, _ = od.cut_windows(od.Waveform(earlier), HISTORY, hop=1)  # window i ends just before row i

    parameters = od.Parameters(
        session=od.SessionParameters(intra_op_num_threads=1),
        training=od.TrainingParameters(optimizer=od.AdamW(learning_rate=0.003, weight_decay=3)),
    )
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        od.create_starter_model(model, "dense", len(known), HISTORY, outputs=len(known), seed=seed)
        with od.create_training_session_from_file(model, parameters, seed=seed) as session:
            inputs, targets = windows.data[HISTORY:TRAINING], known.T[HISTORY:TRAINING]
            held_out = inputs[-HELD_OUT:], targets[-HELD_OUT:]
            od.fit(session, inputs[:-HELD_OUT], targets[:-HELD_OUT], epochs=60, validation=held_out, patience=5)
            return od.infer(session, windows.data)["output"].T.clip(low, high)


def limit(scores):
    """What 1% of the held-out rows exceed."""
    return max(np.quantile(scores[TRAINING - HELD_OUT : TRAINING], 0.99), TINY)


def score(sensors, seed=None):
    """A score for each row, which alarms above 1. With no seed, the training mean takes the network's place."""
    readings = standardized(sensors)
    errors = readings if seed is None else readings - forecast(readings, seed)
    # Each sensor is judged alone: has its level shifted, or has it become noisier?
    shift = abs(smoothed(errors)) / spread(smoothed(readings)[:, SMOOTHING:TRAINING]) / slack(readings)
    jitter = np.sqrt(smoothed(np.diff(errors, prepend=np.nan) ** 2))
    usual = jitter[:, SMOOTHING:TRAINING]
    noise = (jitter - usual.mean(axis=1, keepdims=True)) / spread(usual)
    worst = np.maximum(shift, noise).max(axis=0)
    return worst / (MARGIN * limit(worst))


def mahalanobis(sensors):
    """The classic baseline: each row's distance from the training rows, which alarms above 1."""
    readings = np.nan_to_num(standardized(sensors))
    learned = readings[:, : TRAINING - HELD_OUT]
    offsets = readings - learned.mean(axis=1, keepdims=True)
    distances = (offsets * (np.linalg.pinv(np.atleast_2d(np.cov(learned))) @ offsets)).sum(axis=0)
    return distances / limit(distances)


def judge(runs, scorer, *settings):
    """F1 and the share of normal rows that alarm, pooled over the runs. Only this looks at the labels."""
    alarms = np.concatenate([scorer(sensors, *settings)[TRAINING:] > 1 for sensors, _ in runs])
    labels = np.concatenate([labels[TRAINING:] for _, labels in runs])
    faulty, normal = alarms[labels > 0], alarms[labels == 0]
    f1 = 2 * faulty.sum() / max(faulty.sum() + len(faulty) + normal.sum(), 1)
    return f1, normal.sum() / max(len(normal), 1)


def in_words(figures):
    return "F1 {:.3f}, false alarms {:.1%}".format(*figures)


def main(folder, seeds=(0, 1, 2)):
    runs = []
    for path in sorted(Path(folder).rglob("*.[cC][sS][vV]")):
        try:
            runs.append(read_run(path))
        except (ValueError, od.OrtdaqError) as error:
            print(f'Skipped "{path}": {error}')
    if not runs:
        sys.exit(f'Error: there is no usable CSV file in "{folder}"')

    print(f"Runs: {len(runs)}, each trained on its first {TRAINING} rows")
    print("Always alarm:", in_words(judge(runs, lambda sensors: np.full(sensors.shape[1], np.inf))))
    print("Mahalanobis distance:", in_words(judge(runs, mahalanobis)))
    print("Training mean in place of the network:", in_words(judge(runs, score)))
    results = [judge(runs, score, seed) for seed in seeds]
    for seed, figures in zip(seeds, results, strict=True):
        print(f"Network, seed {seed}:", in_words(figures))
    print("Median of the seeds above, with settings tuned on the benchmark's 16 inlet-valve runs:")
    print(in_words(np.median(results, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--seed", type=int, help="train with this seed alone")
    arguments = parser.parse_args()
    try:
        main(arguments.folder, (0, 1, 2) if arguments.seed is None else [arguments.seed])
    except od.OrtdaqError as error:
        sys.exit(f"Error: {error}")

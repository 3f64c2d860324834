"""Accuracy on five real weather sensors, with no flags, over all ten choices of three known ones.

    python benchmarks/sensors.py [--method mtpl] [--plot PICTURE] [FOLDER]

Training gets the earlier half of the known sensors' files. A decision on any other file is right if it gives the
sensor's name, or unknown for one that was not trained on. A file with no decision counts as one wrong decision.
--plot draws the decisions of the first choice.
"""

import argparse
import csv
import itertools
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import radioprint as rp


def decide(files, known, method, steps=None):
    """For each sensor, the decisions on its files that were not trained on. None stands for a file with none."""
    training = [path for sensor in known for path in files[sensor][: len(files[sensor]) // 2]]
    with tempfile.TemporaryDirectory() as folder:
        with (manifest := Path(folder) / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "device"), *((path, path.parent.name) for path in training)])
        model = rp.train(manifest, method=method, steps=steps)
    return {
        sensor: [decision for path in paths if path not in training for decision in model.identify(path) or [None]]
        for sensor, paths in files.items()
    }


def accuracy(files, known, method, steps=None):
    """(share right, false rejects, false accepts)"""
    answers = [
        (sensor if sensor in known else None, decision.device if decision else "no decision")
        for sensor, decisions in decide(files, known, method, steps).items()
        for decision in decisions
    ]
    return (
        statistics.mean(truth == device for truth, device in answers),
        statistics.mean(device is None for truth, device in answers if truth),
        statistics.mean(device is not None for truth, device in answers if not truth),
    )


def plot(decided, known, path):
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    points = {"its own name": [], "unknown": [], "a wrong name": []}
    for row, (sensor, decisions) in enumerate(decided.items()):
        for decision in filter(None, decisions):
            answer = {sensor: "its own name", None: "unknown"}.get(decision.device, "a wrong name")
            points[answer].append((decision.score, row + rng.uniform(-0.2, 0.2)))
    for (answer, places), marker in zip(points.items(), "oxs", strict=True):
        axes.scatter(*np.reshape(places, (-1, 2)).T, s=22, marker=marker, label=f"{answer} ({len(places)})")
    axes.set_yticks(range(len(decided)), [f"{name}, {'known' if name in known else 'never seen'}" for name in decided])
    axes.invert_yaxis()
    axes.set_xlabel("Score of each transmission")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(title="The answer", loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", nargs="?", default=Path(os.environ.get("RADIOPRINT_TEST_DATA", "../shared/data")) / "sensors"
    )
    parser.add_argument("--method", default="auto")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--plot", type=Path, metavar="PICTURE")
    options = parser.parse_args()
    files = {folder.name: sorted(folder.iterdir()) for folder in sorted(Path(options.folder).resolve().iterdir())}
    if options.plot:
        plot(decide(files, known := list(files)[:3], options.method, options.steps), known, options.plot)
        return
    line, results = "right {:.3f}  false rejects {:.3f}  false accepts {:.3f}", []
    for known in itertools.combinations(files, 3):
        results.append(accuracy(files, known, options.method, options.steps))
        print(*known, line.format(*results[-1]), flush=True)
    print("mean", line.format(*map(statistics.mean, zip(*results, strict=True))))


if __name__ == "__main__":
    main()

"""Accuracy on five real weather sensors, with no flags, over all ten choices of three known ones.

    python benchmarks/sensors.py [--method mtpl] [FOLDER]

Training gets the earlier half of the known sensors' files. A decision on any other file is right if it gives the
sensor's name, or unknown for one that was not trained on. A file with no decision counts as one wrong decision.
"""

import argparse
import csv
import itertools
import os
import statistics
import tempfile
from pathlib import Path

import radioprint as rp


def accuracy(files, known, method, steps=None):
    """(share right, false rejects, false accepts)"""
    training = [path for sensor in known for path in files[sensor][: len(files[sensor]) // 2]]
    with tempfile.TemporaryDirectory() as folder:
        with (manifest := Path(folder) / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "device"), *((path, path.parent.name) for path in training)])
        model = rp.train(manifest, method=method, steps=steps)
    answers = [
        (sensor if sensor in known else None, device)
        for sensor, paths in files.items()
        for path in paths
        if path not in training
        for device in [decision.device for decision in model.identify(path)] or ["no decision"]
    ]
    return (
        statistics.mean(truth == device for truth, device in answers),
        statistics.mean(device is None for truth, device in answers if truth),
        statistics.mean(device is not None for truth, device in answers if not truth),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", nargs="?", default=Path(os.environ.get("RADIOPRINT_TEST_DATA", "../shared/data")) / "sensors"
    )
    parser.add_argument("--method", default="auto")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    files = {folder.name: sorted(folder.iterdir()) for folder in sorted(Path(options.folder).resolve().iterdir())}
    line, results = "right {:.3f}  false rejects {:.3f}  false accepts {:.3f}", []
    for known in itertools.combinations(files, 3):
        results.append(accuracy(files, known, options.method, options.steps))
        print(*known, line.format(*results[-1]), flush=True)
    print("mean", line.format(*map(statistics.mean, zip(*results, strict=True))))


if __name__ == "__main__":
    main()

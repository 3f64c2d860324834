"""Compares the exported graph with `identify`, in decisions and CPU time, on real recordings that `auto` has not seen.

    python benchmarks/export.py [FOLDER]

Sensors: trained on the earlier half of three sensors' files, and asked about all other files of all five.
Drones: trained on 12 drones in two places, and asked about all 19 in the third.
The first 50 windows or frames of each file are decided alone, and fused.
"""

import argparse
import csv
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import radioprint as rp
from radioprint.capture.opening import Hints, open_capture

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def compare(name, training, asked):
    """`training` has a path, a device and a session in each row."""
    with tempfile.TemporaryDirectory() as folder:
        with (manifest := Path(folder) / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "device", "session"), *training])
        model = rp.train(manifest)
        model.export(Path(folder) / "lab.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(Path(folder) / "lab.onnx", options)
    names, outputs = [*model.devices, None], ("device", "nearest", "p_value")
    alone, fused, seconds = [], [], np.zeros(2)
    for path in asked:
        if not (batches := list(model.pipeline.front_end.cut(open_capture(str(path), Hints())))):
            continue
        rows = np.concatenate([batch.values for batch in batches])[:50]
        pairs, start = rows.view(np.float32).reshape(len(rows), -1, 2), time.process_time()
        found = session.run([*outputs, *(f"fused_{output}" for output in outputs)], {"windows": pairs})
        middle, decisions = time.process_time(), model.identify(rows, fuse=1)
        seconds += middle - start, time.process_time() - middle
        alone += zip(decisions, *(column[found[1] >= 0] for column in found[:3]), strict=True)
        fused += [(decision, *found[3:]) for decision in model.identify(rows, fuse=len(rows))]
    for kind, answers in {"alone": alone, "fused": fused}.items():
        differ = sum((d.device, d.nearest) != (names[device], names[nearest]) for d, device, nearest, _ in answers)
        change = max(abs(d.p_value - p_value) for d, _, _, p_value in answers)
        print(f"{name}, {kind}: {differ} of {len(answers)} differ; p-values change by up to {change:.0e}")
    print(f"{name}: windows a CPU second, graph and identify:", *np.round(len(alone) / seconds).astype(int))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", default=os.environ.get("RADIOPRINT_TEST_DATA", "../shared/data"))
    data = Path(parser.parse_args().folder).resolve()
    logging.disable(logging.WARNING)
    sensors = [sorted(folder.iterdir()) for folder in sorted((data / "sensors").iterdir())]
    seen = [path for paths in sensors[:3] for path in paths[: len(paths) // 2]]
    unseen = [path for paths in sensors for path in paths if path not in seen]
    compare("sensors", [(path, path.parent.name, "day") for path in seen], unseen)
    drones = sorted((data / "drones").glob("*/*/*"))
    known = sorted({path.parent.name for path in drones})[:12]
    rows = [(path, path.parent.name, path.parents[1].name) for path in drones]
    training = [row for row in rows if row[1] in known and row[2] != "rooftop"]
    compare("drones", training, [path for path, _, place in rows if place == "rooftop"])


if __name__ == "__main__":
    main()

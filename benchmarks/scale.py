"""How time grows with the input, and the peak memory of training on more data than memory holds.

    python benchmarks/scale.py                  identify, evaluate and inspect, at the usual size and ten times it
    python benchmarks/scale.py --memory-gb 20   train auto, and a network with a cap on steps, on that much

Captures are simulated takes, repeated to length. The times are of the API: a command's start-up would hide growth.
The exit status is 1 if a ratio is over 12 or a peak over 4 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import radioprint as rp
from radioprint.simulate import simulate_csi, simulate_iq

MOST_RATIO, MOST_GB = 12, 4
USUAL_BYTES = {"iq": 8_000_000, "annotated": 8_000_000, "csi": 2_000_000}  # in each of eight files


def takes(kind, **counts):
    return list(simulate_csi(frames=500, **counts) if kind == "csi" else simulate_iq(packets=16, **counts))


def write(folder, take, name, kind, size):
    """A capture of about `size` bytes, whose length it returns."""
    path = folder / take.session / take.device / f"{take.take}-{name}_20Msps"
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "csi":
        np.savez(path, csi=np.tile(take.csi, (max(1, round(size / take.csi.nbytes)), 1)), subcarriers=take.subcarriers)
        return path.with_suffix(".npz").stat().st_size
    samples = take.samples
    if kind == "gapless":
        samples = np.concatenate([samples[start : start + count] for start, count in take.packets])
    values = np.rint(samples.view(np.float32) * 2**15).astype("<i2")
    repeats = max(1, round(size / values.nbytes))
    with path.with_suffix(".sigmf-data" if kind == "annotated" else ".cs16").open("wb") as file:
        for _ in range(repeats):
            file.write(values.data)
    if kind == "annotated":
        labels = [
            {"core:sample_start": turn * len(samples) + start, "core:sample_count": count, "core:label": take.device}
            for turn in range(repeats)
            for start, count in take.packets
        ]
        header = {"core:datatype": "ci16_le", "core:sample_rate": take.sample_rate}
        path.with_suffix(".sigmf-meta").write_text(json.dumps({"global": header, "annotations": labels}))
    return repeats * values.nbytes


def growth(root, kind, scale, repeats, clock):
    """Prints the least time of each job, in turn on the three inputs, and returns the worst ratio."""
    everything = takes(kind, radios=4, sessions=2, recordings=2)
    earlier, later = everything[:8], everything[8:]
    for take in earlier[:6]:
        write(root / "train", take, 0, kind, 0)
    model, inputs = rp.train(root / "train"), {"usual": (1, 1), "longer": (1, 10), "more": (10, 1)}
    for take in later:
        size = write(root / "usual", take, 0, kind, scale * USUAL_BYTES[kind])
        write(root / "longer", take, 0, kind, 10 * size)
        for copy in range(10):
            write(root / "more", take, copy, kind, size)
    jobs = {"identify": model.identify, "evaluate": lambda path: rp.evaluate(model, path).rows, "inspect": rp.inspect}
    worst = 0
    for name, job in jobs.items():
        seconds = dict.fromkeys(inputs, np.inf)
        job(root / "usual")  # loads the libraries
        for _ in range(repeats):
            for folder in inputs:
                began = clock()
                list(job(root / folder))
                seconds[folder] = min(seconds[folder], clock() - began)
        usual, longer, more = seconds.values()
        print(f"{kind:10} {name:9} {usual:7.2f} {longer / usual:13.1f} {more / usual:11.1f}", flush=True)
        worst = max(worst, longer / usual, more / usual)
    return worst


def peaks(root, options):
    """Prints the time and peak memory of each training, and returns the highest peak."""
    kind, network = ("csi", "c2t-openmax") if options.csi else ("gapless", "mtpl")
    chosen = takes(kind, radios=options.radios, sessions=2, recordings=options.recordings)
    written = sum(write(root / "data", take, 0, kind, options.memory_gb * 1e9 / len(chosen)) for take in chosen)
    print(f"{written / 1e9:.1f} GB in {len(chosen)} files of {options.radios} radios", flush=True)
    print("method       seconds  CPU seconds  peak GB")
    highest = 0
    for method in options.methods or ("auto", network):
        line = ["train", root / "data", "-o", root / "model.radioprint", "--method", method, "--steps", options.steps]
        line += ["--window", options.window] if options.window else []
        began = time.perf_counter()
        with (root / "messages").open("w") as messages:
            command = [sys.executable, "-m", "radioprint", *map(str, line)]
            child = subprocess.Popen(command, stdout=messages, stderr=messages)
            _, status, usage = os.wait4(child.pid, 0)  # a child's peak is never below what this process held
        if status:
            sys.exit((root / "messages").read_text() or f"{method} ended with status {status}")
        peak, spent = usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime  # KiB on Linux
        print(f"{method:12} {time.perf_counter() - began:7.0f} {spent:12.0f} {peak:8.2f}", flush=True)
        highest = max(highest, peak)
    return highest


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", default="/var/tmp", help="for the captures, which are removed afterwards")
    times = parser.add_argument_group("growth of time")
    times.add_argument("--kinds", nargs="+", choices=USUAL_BYTES, default=list(USUAL_BYTES))
    times.add_argument("--scale", type=float, default=1, help="multiplies the usual size")
    times.add_argument("--repeats", type=int, default=3)
    times.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    memory = parser.add_argument_group("peak memory")
    memory.add_argument("--memory-gb", type=float)
    memory.add_argument("--csi", action="store_true", help="CSI frames, in place of I/Q with no gaps")
    memory.add_argument("--methods", nargs="+")
    memory.add_argument("--radios", type=int, default=16)
    memory.add_argument("--recordings", type=int, default=4, help="of each radio in each of two sessions")
    memory.add_argument("--steps", type=int, default=5)
    memory.add_argument("--window", type=int)
    options = parser.parse_args()
    if options.memory_gb:
        with tempfile.TemporaryDirectory(dir=options.folder) as root:
            return peaks(Path(root), options) > MOST_GB
    print("input      job       usual s  longer files  more files")
    clock, worst = time.process_time if options.cpu_time else time.perf_counter, 0
    for kind in options.kinds:
        with tempfile.TemporaryDirectory(dir=options.folder) as root:
            worst = max(worst, growth(Path(root), kind, options.scale, options.repeats, clock))
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(int(main()))

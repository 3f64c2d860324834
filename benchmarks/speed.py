"""Times `identify` as a whole command and through the API, beside plain PyTorch on the same cores.

    python benchmarks/speed.py [--windows 20000] [--memory-gb 4]

The input is a simulated Wi-Fi stream with no gaps, so every sample is in a window.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from plain import WINDOW, plain_rate

import radioprint as rp
from radioprint.simulate import simulate_iq

# A child starts with its parent's peak memory, so a small process in between takes the measurement.
MEASURE = (
    "import resource, subprocess, sys, time; began = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
)


def command(*arguments):
    """(seconds, peak MB on Linux)"""
    line = [sys.executable, "-c", MEASURE, sys.executable, "-m", "radioprint", *map(str, arguments)]
    return tuple(map(float, subprocess.run(line, check=True, capture_output=True, text=True).stdout.split()))


def write_stream(path, samples, windows):
    values = np.rint(samples.view(np.float32) * 2**15).astype("<i2")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for start in range(0, 2 * windows * WINDOW, len(values)):
            values[: 2 * windows * WINDOW - start].tofile(file)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--windows", type=int, default=20_000)
    parser.add_argument("--memory-gb", type=float, default=0, help="also identify a recording of this size")
    parser.add_argument("--methods", nargs="+", default=["mtpl", "auto"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for take in simulate_iq(radios=3, sessions=1, recordings=2, packets=16):
            stream = np.concatenate([take.samples[start : start + count] for start, count in take.packets])
            write_stream(folder / "train" / take.device / f"{take.take}_20Msps.cs16", stream, 40)
        sizes = [20, options.windows] + [int(options.memory_gb * 1e9 / 4 / WINDOW)] * bool(options.memory_gb)
        files = {size: write_stream(folder / f"{size}_20Msps.cs16", stream, size) for size in sizes}
        models = {method: rp.train(folder / "train", method=method, steps=2) for method in options.methods}

        plain, batch_size = plain_rate()
        print(f"plain: {plain:.0f} windows a second at batch size {batch_size}")
        print("method  through   windows  seconds  windows/s   MS/s  x plain  peak MB")

        def report(method, through, size, seconds, peak=float("nan")):
            rate = size / seconds
            figures = f"{seconds:8.2f} {rate:10.0f} {rate * WINDOW / 1e6:6.1f} {rate / plain:8.2f} {peak:8.0f}"
            print(f"{method:7} {through:8} {size:8} {figures}", flush=True)

        for method, model in models.items():
            model.save(folder / "model.radioprint")
            for size, path in files.items():
                report(method, "command", size, *command("identify", folder / "model.radioprint", path, "--json"))
                if size <= options.windows:
                    began = time.perf_counter()
                    decided = sum(decision.count for decision in model.identify(path))
                    report(method, "API", decided // WINDOW, time.perf_counter() - began)


if __name__ == "__main__":
    main()

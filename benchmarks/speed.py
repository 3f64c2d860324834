"""Every speed ratio, beside plain PyTorch on the same hardware. It takes about eight minutes on two cores.

    python benchmarks/speed.py [--rows train mtpl ...] [--windows 20000] [--frames 500000] [--memory-gb 4]

A command's time includes start-up, reading and segmenting. I/Q input is a simulated Wi-Fi stream with no gaps, so every
sample is in a window. The models come from `radioprint train` with only a cap on steps, and each line names the form of
the network that it kept.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from plain import WINDOW, best_rate, plain_rate, plain_training_rate

import radioprint as rp
from radioprint.capture.opening import Hints
from radioprint.dataset.sources import find_sources
from radioprint.dataset.splits import validation_split
from radioprint.simulate import simulate_csi, simulate_iq, write_csi
from radioprint.training.checkpoint import Checkpoint
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.feed import Feed
from radioprint.training.fitting import load_dataset
from radioprint.training.methods import METHODS
from radioprint.training.networks import Networks
from radioprint.training.settings import Budget, make_recipe
from radioprint.training.team import Team

ROWS = ("start", "train", "mtpl", "student", "auto-iq", "auto-csi", "c2t", "gpu")
LINE = "{:24} {:14} {:>8} {:>8} {:>9} {:>6} {:>7} {:>8}  {}"
SMALL = 20
RADIOS, TAKES, WINDOWS_A_TAKE, BATCH = 4, 5, 32, 128  # so that an epoch is four whole batches

# A child starts with its parent's peak memory, so a small process in between takes the measurement.
MEASURE = (
    "import resource, subprocess, sys, time; began = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
)


def command(*arguments):
    """(seconds, peak MB on Linux)"""
    line = [sys.executable, "-c", MEASURE, sys.executable, "-m", "radioprint", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return tuple(map(float, result.stdout.split()))


def timed(work):
    """(what it returns, seconds)"""
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def write_stream(path, samples, windows):
    values = np.rint(samples.view(np.float32) * 2**15).astype("<i2")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for start in range(0, 2 * windows * WINDOW, len(values)):
            values[: 2 * windows * WINDOW - start].tofile(file)
    return path


def gapless(take):
    return np.concatenate([take.samples[start : start + count] for start, count in take.packets])


def report(work, through, count, seconds, peak=None, *, base=None, samples=False, target=""):
    rate = count / seconds
    figures = (
        count or "",
        f"{seconds:.2f}",
        f"{rate:.1f}" if count else "",
        f"{rate * WINDOW / 1e6:.1f}" if samples else "",
        f"{rate / base:.2f}" if base else "",
        f"{peak:.0f}" if peak else "",
    )
    print(LINE.format(work, through, *figures, target), flush=True)


@cache
def baseline(name, device="cpu"):
    """Windows or frames a second, in the network alone."""
    if name == "eager DeepCRF":
        with torch.inference_mode():
            rate, size = best_rate(DeepCrfEncoder(52).eval(), (52, 2), (32, 64, 128, 256, 512, 1024), 3)
    else:
        rate, size = {"plain": plain_rate, "plain training": plain_training_rate}[name](device=device)
    print(f"-- {name} on the {device}: {rate:.1f} a second, at batch size {size}", flush=True)
    return rate


class Bench:
    """Each public method is one of `ROWS`."""

    def __init__(self, folder, options):
        self._folder, self._options = folder, options

    def start(self):
        report("--help", "command", 0, *min(command("--help") for _ in range(3)), target="under 0.3 s")

    def train(self):
        steps, base = self._options.steps, baseline("plain training")
        target = "5x with bfloat16, else 1x"
        self._epochs("cpu", 4, base, target)
        (self._folder / "mtpl.radioprint").unlink(missing_ok=True)
        # These also read the data, make the slim network and calibrate, none of which plain does.
        report("train mtpl, whole", "command", steps * BATCH, *self._train("mtpl"), base=base)
        seconds = timed(lambda: rp.train(self._data("iq"), method="mtpl", steps=2, device="cpu"))[1]
        report("train mtpl, whole", "API", 2 * BATCH, seconds, base=base)

    def mtpl(self):
        self._identify("mtpl", baseline("plain"), "12x")

    def student(self):
        self._identify("student", baseline("plain"), "")
        windows, rates = self._windows(1000), {}
        for name in ("mtpl", "student"):
            encoder = rp.load(self._model(name)).pipeline.encoder
            encoder(windows[:8])
            rates[name] = len(windows) / timed(lambda encoder=encoder: encoder(windows))[1]
        smaller = self._model("mtpl").stat().st_size / self._model("student").stat().st_size
        faster = rates["student"] / rates["mtpl"]
        print(f"-- the student's file is {smaller:.1f}x smaller (10x), and its network {faster:.1f}x faster (5x)")

    def auto_iq(self):
        self._identify("auto-iq", baseline("plain"), "50x and 20 MS/s")

    def auto_csi(self):
        self._identify("auto-csi", None, "200,000 a second")

    def c2t(self):
        self._identify("c2t", baseline("eager DeepCRF"), "4x")

    def gpu(self):
        if not torch.cuda.is_available():
            print("-- gpu: skipped, since torch finds none")
            return
        self._epochs("cuda", 20_000, baseline("plain training", "cuda"), "8x")
        encoder, windows = rp.load(self._model("mtpl")).pipeline.encoder.on("cuda"), self._windows(20_000)
        base = baseline("plain", "cuda")
        encoder(windows)
        report("mtpl on the GPU", "network", len(windows), timed(lambda: encoder(windows))[1], base=base, target="10x")
        self._identify("mtpl", base, "", device="cuda")

    def _epochs(self, device, steps, base, target):
        """The training loop alone, with its validation after each epoch and any compiling."""
        dataset, team = (
            load_dataset(find_sources(str(self._data("iq")), Hints()), WINDOW, ""),
            Team(torch.device(device)),
        )
        feed = Feed(dataset, validation_split(dataset), team, augment=False, seed=0)
        recipe = make_recipe("iq", METHODS["mtpl"], METHODS["mtpl"].settings, Budget(steps=steps, epochs=steps))
        seconds = Networks(dataset, feed).train(recipe, Checkpoint(None, {}, team)).seconds
        report(f"train mtpl, {device}", "epochs", steps * BATCH, seconds, base=base, target=target)

    def _identify(self, name, base, target, device="cpu"):
        path, options = self._model(name), self._options
        model = rp.load(path)
        iq, form = model.pipeline.front_end.kind == "iq", model.training.get("network", {}).get("form")
        work = f"identify {name}" + f", {form}" * (form not in (None, name))
        large = options.windows if iq else options.frames
        for size in [SMALL, large] + [int(options.memory_gb * 1e9 / 4 / WINDOW)] * bool(iq and options.memory_gb):
            file = self._stream(size) if iq else self._frames(size)
            shown = {"base": base, "samples": iq, "target": target} if size > SMALL else {"target": "under 1 s"}
            runs = (command("identify", path, file, "--json", "--device", device) for _ in range(1 + (size == SMALL)))
            report(work, "command", size, *min(runs), **shown)
            if size <= large:
                decisions, seconds = timed(lambda file=file: model.identify(file, device=device))
                report(work, "API", sum(d.count for d in decisions) // (WINDOW if iq else 1), seconds, **shown)

    def _model(self, name):
        if not (path := self._folder / f"{name}.radioprint").exists():
            self._train(name)
        return path

    def _train(self, name):
        kind, *flags = {
            "mtpl": ("iq", "--method", "mtpl", "--steps", self._options.steps),
            "student": ("iq", "--steps", 1000, "--distil"),
            "auto-iq": ("iq",),
            "auto-csi": ("csi",),
            "c2t": ("csi", "--method", "c2t-openmax", "--steps", 300),
        }[name]
        flags += [self._model("mtpl")] if name == "student" else []
        return command("train", self._data(kind), "-o", self._folder / f"{name}.radioprint", "--device", "cpu", *flags)

    def _data(self, kind):
        folder = self._folder / kind
        if kind == "csi" and not folder.exists():
            write_csi(folder, radios=RADIOS, sessions=2)
        elif not folder.exists():
            packets = math.ceil(WINDOWS_A_TAKE * WINDOW / len(self._samples) * 64 * 1.2)
            for take in simulate_iq(radios=RADIOS, sessions=1, recordings=TAKES, packets=packets):
                write_stream(folder / take.device / f"{take.take}_20Msps.cs16", gapless(take), WINDOWS_A_TAKE)
        return folder

    @cached_property
    def _samples(self):
        return gapless(next(simulate_iq(packets=64)))

    def _windows(self, count):
        return np.resize(self._samples / self._samples.std(), (count, WINDOW))

    def _stream(self, size):
        path = self._folder / f"{size}_20Msps.cs16"
        return path if path.exists() else write_stream(path, self._samples, size)

    def _frames(self, size):
        if not (path := self._folder / f"{size}.npz").exists():
            capture = next(simulate_csi(frames=2000))
            np.savez(path, csi=np.resize(capture.csi, (size, 52)), subcarriers=capture.subcarriers)
        return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--windows", type=int, default=20_000, help="in the large I/Q input")
    parser.add_argument("--frames", type=int, default=500_000, help="in the large CSI input")
    parser.add_argument("--steps", type=int, default=24, help="of mtpl's training")
    parser.add_argument("--memory-gb", type=float, default=0, help="also identify a recording of this size")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the inputs and models, which are then reused")
    options = parser.parse_args()
    print(LINE.format("work", "through", "count", "seconds", "a second", "MS/s", "ratio", "peak MB", "target"))
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(folder, options)
        for row in options.rows:
            getattr(bench, row.replace("-", "_"))()


if __name__ == "__main__":
    main()

"""Accuracy, size and speed of one trained network in its three forms: full, slim, and the slim one's student.

    python benchmarks/forms.py TRAINING HELD_OUT... [--method mtpl] [--steps N] [--window N] [--fuse 1 8]

HELD_OUT is labelled data with known and unknown radios, which no form sees before it is finished.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import radioprint as rp


def microseconds(model, count=2000):
    """Of processor time, for one window in the network alone."""
    pipeline = model.pipeline
    windows = np.random.default_rng(0).standard_normal((count, 2 * pipeline.front_end.width), np.float32)
    pipeline.encoder(windows.view(np.complex64)[:32])
    began = time.process_time()
    pipeline.encoder(windows.view(np.complex64))
    return (time.process_time() - began) / count * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("training")
    parser.add_argument("held_out", nargs="+")
    parser.add_argument("--method", default="mtpl")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--window", type=int)
    parser.add_argument("--fuse", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the models, and to resume from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        shared = {"method": options.method, "steps": options.steps, "window": options.window}
        shared["checkpoint"] = folder / "checkpoint"  # so that the network is trained once
        makers = {
            "full": lambda: rp.train(options.training, slim=False, **shared),
            "default": lambda: rp.train(options.training, **shared),
            "student": lambda: rp.train(options.training, distil=folder / "default.radioprint"),
        }
        for name, make in makers.items():
            try:
                model = make()
            except rp.RadioprintError as error:
                print(f"{name}: {error}")
                continue
            model.save(path := folder / f"{name}.radioprint")
            size = f"{path.stat().st_size / 1e3:.0f} kB, network {len(model.pipeline.encoder.graph) / 1e3:.0f} kB"
            print(f"{name}: {size}, {microseconds(model):.1f} µs a window; {model.training['network']}")
            for data in options.held_out:
                for fuse in options.fuse:
                    found = rp.evaluate(model, data, fuse=fuse).overall[model.method]
                    figures = (f"{key} {found[key]:.4f}" for key in ("closed_accuracy", "auroc", "oscr"))
                    print(f"  {data}, fuse {fuse}:", *figures, flush=True)


if __name__ == "__main__":
    main()

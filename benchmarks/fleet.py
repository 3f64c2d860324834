"""`auto` on simulated radios and on labelled captures: waveforms, equal offsets, fleet size and enrolment.

python benchmarks/fleet.py waveforms
python benchmarks/fleet.py size
python benchmarks/fleet.py enrolment DATA --known 12
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np

import radioprint as rp
from radioprint.capture.opening import Hints
from radioprint.dataset.sources import find_sources
from radioprint.simulate import write_iq
from radioprint.simulate.radio import POPULATION

SHOWN = ("closed_accuracy", "auroc", "oscr", "false_rejects", "false_accepts")


def study(folder: str, **options: object) -> dict[str, float]:
    report = rp.compare(folder, methods=["auto"], test_sessions=["day4"], **options)
    return report.overall["auto"]


def waveforms(arguments: argparse.Namespace) -> None:
    """10 known and 6 unknown, trained on three days and tested on the fourth; a packet in each decision."""
    print("waveform, offsets, features", *SHOWN, sep=", ")
    for waveform in ("wifi", "5g", "lora"):
        for offsets, change in {"own": {}, "equal": {"oscillator_ppm": (5.0, 0.01)}}.items():
            found = defaultdict(list)
            for seed in range(3):
                with tempfile.TemporaryDirectory() as folder, patch.dict(POPULATION, change):
                    write_iq(folder, waveform=waveform, radios=16, sessions=4, recordings=2, packets=5, seed=seed)
                    for equalise in (1,) if waveform == "lora" else (1, 0):
                        row = study(folder, known=10, draws=1, seed=seed, settings={"equalise": equalise})
                        found["default" if equalise else "no equaliser"].append([row[name] for name in SHOWN])
            for features, rows in found.items():
                print(waveform, offsets, features, *np.mean(rows, 0).round(3), sep=", ", flush=True)


def size(arguments: argparse.Namespace) -> None:
    """Simulated Wi-Fi, with 40 strangers."""
    print("radios, seconds to train", *SHOWN, sep=", ")
    with tempfile.TemporaryDirectory() as folder:
        write_iq(folder, radios=240, sessions=4, recordings=1, packets=5)
        captures = [(s.capture.name, s.devices[0], s.session) for s in find_sources(folder, Hints())]
        devices = sorted({device for _, device, _ in captures})
        for count in (10, 25, 50, 100, 200):
            known = manifest(folder, [c for c in captures if c[1] in devices[:count] and c[2] != "day4"])
            began = time.perf_counter()
            model = rp.train(known)
            seconds = time.perf_counter() - began
            tested = [c for c in captures if c[1] in devices[:count] + devices[200:] and c[2] == "day4"]
            row = rp.evaluate(model, manifest(folder, tested)).overall["auto"]
            print(count, f"{seconds:.1f}", *(f"{row[name]:.3f}" for name in SHOWN), sep=", ", flush=True)


def enrolment(arguments: argparse.Namespace) -> None:
    """One radio is heard in one session only: either it is trained with the others, or it is enrolled afterwards."""
    captures = [(s.capture.name, s.devices[0], s.session) for s in find_sources(arguments.data, Hints())]
    devices, sessions = (sorted({capture[column] for capture in captures}) for column in (1, 2))
    shares, refused = defaultdict(list), 0
    with tempfile.TemporaryDirectory() as folder:
        for turn, newcomer in enumerate(devices):
            tested, first = sessions[turn % len(sessions)], sessions[(turn + 1) % len(sessions)]
            others = np.random.default_rng(turn).permutation([d for d in devices if d != newcomer])
            others = others[: arguments.known - 1].tolist()
            fleet = [c for c in captures if c[1] in others and c[2] != tested]
            own = [c for c in captures if c[1:] == (newcomer, first)]

            def right(model: rp.Model, names: list[str], answer: bool = True, session: str = tested) -> float:
                """The share of these radios' decisions that get their own name, or with `answer` off, no name."""
                found = defaultdict(list)
                for path, device, _ in (c for c in captures if c[1] in names and c[2] == session):
                    decisions = model.identify(path, fuse=arguments.fuse)
                    found[device] += [d.device == (device if answer else None) for d in decisions]
                return float(np.mean([np.mean(flags) for flags in found.values()]))

            model, trained = rp.train(manifest(folder, fleet)), rp.train(manifest(folder, fleet + own))
            before = right(model, others)
            try:
                model.enroll(newcomer, *(path for path, _, _ in own))
            except rp.RadioprintError:
                refused += 1
                continue
            shares["newcomer, trained"].append(right(trained, [newcomer]))
            shares["newcomer, enrolled"].append(right(model, [newcomer]))
            shares["others, before"].append(before)
            shares["others, after"].append(right(model, others))
            shares["newcomer, revoked: unknown"].append(right(model.revoke(newcomer), [newcomer], answer=False))
    for name, values in shares.items():
        print(f"{name}: {np.mean(values):.1%}")
    print(f"refused as another radio: {refused} of {len(devices)}")


def manifest(folder: str, captures: list[tuple[str, str, str]]) -> Path:
    with (path := Path(folder) / "captures.csv").open("w", newline="") as file:
        rows = [(Path(name).resolve(), *labels) for name, *labels in captures]
        csv.writer(file).writerows([("path", "device", "session"), *rows])
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["waveforms", "size", "enrolment"])
    parser.add_argument("data", nargs="?", help="for enrolment: labelled captures in several sessions")
    parser.add_argument("--known", type=int, default=10)
    parser.add_argument("--fuse", type=int)
    chosen = parser.parse_args()
    {"waveforms": waveforms, "size": size, "enrolment": enrolment}[chosen.what](chosen)

"""Simulate radios, train on some, and identify all of them in a session that training did not see."""

import csv
import logging
from dataclasses import dataclass
from pathlib import Path

from radioprint import simulate
from radioprint.evaluation.evaluate import evaluate
from radioprint.model.decision import Decision
from radioprint.model.model import load
from radioprint.training.train import train

log = logging.getLogger(__name__)

KNOWN, STRANGERS = 6, 3


@dataclass(frozen=True)
class Demo:
    folder: Path
    model: Path
    report: Path
    session: str
    known: tuple[str, ...]
    decisions: dict[str, list[Decision]]
    """By the radio that really sent them."""

    def right(self, radio: str) -> int:
        return sum(decision.device == (radio if radio in self.known else None) for decision in self.decisions[radio])


def run_demo(folder: Path, *, csi: bool = False, seed: int = 0) -> Demo:
    """Write the captures, two manifests, the model and a report under `folder`, which must be new or empty."""
    radios = KNOWN + STRANGERS
    log.info("Simulating %d radios in %s", radios, folder)
    if csi:
        paths = simulate.write_csi(folder, radios=radios, seed=seed)
    else:
        paths = simulate.write_iq(folder, waveform="lora", radios=radios, sessions=4, recordings=2, seed=seed)
    rows = [(path.relative_to(folder).as_posix(), path.parent.name, path.parent.parent.name) for path in paths]
    known, last = sorted({radio for _, radio, _ in rows})[:KNOWN], rows[-1][2]
    parts = {
        "train.csv": [row for row in rows if row[1] in known and row[2] != last],
        "test.csv": [row for row in rows if row[2] == last],
    }
    for name, part in parts.items():
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "device", "session"), *part])

    path = folder / "demo.radioprint"
    train(folder / "train.csv", seed=seed).save(path)
    model = load(path)
    decisions = {radio: model.identify(folder / last / radio) for radio in sorted({row[1] for row in rows})}
    evaluate(model, folder / "test.csv", folder / "report")
    return Demo(folder, path, folder / "report" / "report.html", last, model.devices, decisions)

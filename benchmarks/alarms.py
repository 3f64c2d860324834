"""Replays real drones past the monitor's alarms, with a model that has not seen their place.

    python benchmarks/alarms.py [--draws 3] [--choose] [FOLDER]

For each place and draw, `auto` is trained with no flags on 12 of the 19 drones in the other two places. Each known
drone has an enrolled address. The held-out place's recordings are then replayed in order, 50 frames to a decision:

- the 12 known drones in turn, each under its own address: every alarm is false;
- the same, with the 7 strangers among them under addresses of their own;
- each stranger alone, and each known drone alone, under the address of each (other) known drone.

--choose also chooses the rule's constants anew for each place from the other two alone, training in one of them and
replaying the other, and then tests that rule. The product's rule is the one chosen without the rooftop.
"""

import argparse
import csv
import itertools
import logging
import os
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import radioprint as rp
from radioprint.capture.opening import Hints, open_capture
from radioprint.capture.recording import BLOCK_SIZE
from radioprint.model.pipeline import DEFAULT_FRAMES
from radioprint.monitor.alarms import Alarms, Rule
from radioprint.scoring.strangers import Strangers

KNOWN = 12
AIM = 1.0  # false alarms per 1,000 decisions
# A clear stranger must take at least three decisions and at most six, and a clear spoof at most twenty.
CHOICES = {
    "threshold": [2.5, 3.5, 4.5, 5.5],
    "sure": [1e-2, 1e-3, 1e-4, 1e-6, 1e-9],
    "least": [0.05, 0.2],
    "mistaken": [0.3, 0.45, 0.7],
    "relief": [0.1, 0.3],
}


@dataclass
class Replay:
    """Each drone's decisions in one place. Strangers are tagged as they would be in each of the replays."""

    known: list
    air: list
    """(drone, decision) of the known drones in turn"""
    crowded: list
    """The same with the strangers."""
    alone: dict


@dataclass
class Tally:
    decisions: int = 0
    false_alarms: int = 0
    delays: dict = field(default_factory=lambda: defaultdict(list))
    """For each kind of intruder, how many of its decisions it took to catch each; None where it was not."""

    @property
    def false_rate(self):
        return 1000 * self.false_alarms / self.decisions

    @property
    def caught(self):
        return statistics.mean(statistics.mean(map(bool, delays)) for delays in self.delays.values())

    def __str__(self):
        parts = [f"{self.false_alarms} false alarms in {self.decisions} decisions ({self.false_rate:.1f} per 1,000)"]
        for kind, delays in self.delays.items():
            caught = list(filter(None, delays))
            soon = f", after a median of {statistics.median(caught):g} decisions" if caught else ""
            parts.append(f"{kind}: {len(caught)} of {len(delays)} caught{soon}")
        return "\n    ".join(parts)


def replay(folder, training, place, draw):
    drones = sorted(path.name for path in (folder / place).iterdir())
    known = sorted(np.random.default_rng(draw).permutation(drones)[:KNOWN].tolist())
    with tempfile.TemporaryDirectory() as name:
        with (manifest := Path(name) / "train.csv").open("w", newline="") as file:
            rows = [(path, d, s) for s in training for d in known for path in sorted((folder / s / d).glob("*.npz"))]
            csv.writer(file).writerows([("path", "device", "session"), *rows])
        model = rp.train(manifest)
    judged = {
        drone: [
            batch
            for path in sorted((folder / place / drone).glob("*.npz"))
            for batch in one_by_one(model, open_capture(str(path), Hints()))
        ]
        for drone in drones
    }

    def in_turn(names):
        strangers = Strangers()
        return [
            (drone, decision)
            for batches in itertools.zip_longest(*(judged[drone] for drone in names))
            for drone, batch in zip(names, batches, strict=True)
            if batch
            for decision in model.decisions(None, batch, strangers)
        ]

    return Replay(known, in_turn(known), in_turn(drones), {d: [pair[1] for pair in in_turn([d])] for d in drones})


def one_by_one(model, capture):
    """Each decision as a batch of its own, so that the drones can take turns."""
    for batch in model.pipeline.run(capture, fuse=None, false_reject=None, block_size=BLOCK_SIZE):
        for row in range(len(batch.score)):
            yield model.pipeline.judge(type(batch.fused)(*(column[row : row + 1] for column in batch.fused)), None)


def alarms(rule, known, sent):
    """The places in `sent`, a list of (address, decision), of the alarms. An address is named after its drone."""
    watcher = Alarms(rule)
    for number, (address, decision) in enumerate(sent):
        owners = [address] if address in known else []
        decision = decision._replace(claimed=address, spoofed=bool(owners) and decision.device != address)
        if watcher.add(decision, owners, decision.count / DEFAULT_FRAMES, now=0.0):
            yield number


def measure(rule, replays, most_victims=KNOWN):
    tally = Tally()
    for played in replays:
        known = played.known
        tally.decisions += len(played.air)
        tally.false_alarms += len(list(alarms(rule, known, played.air)))
        senders, caught = [drone for drone, _ in played.crowded], {}
        for number in alarms(rule, known, played.crowded):
            caught.setdefault(senders[number], senders[: number + 1].count(senders[number]))
        tally.delays["strangers"] += [caught.get(drone) for drone in played.alone if drone not in known]
        for drone, decisions in played.alone.items():
            for victim in [victim for victim in known if victim != drone][:most_victims]:
                first = next(alarms(rule, known, ((victim, decision) for decision in decisions)), None)
                kind = "spoofs by known drones" if drone in known else "spoofs by strangers"
                tally.delays[kind].append(None if first is None else first + 1)
    return tally


def choose(replays):
    """The rule that catches most, and then soonest, among those that meet the aim or else come nearest to it."""

    def cost(rule):
        tally = measure(rule, replays, most_victims=1)
        delay = statistics.mean(filter(None, itertools.chain(*tally.delays.values(), [1])))
        return max(tally.false_rate, AIM), -round(tally.caught, 2), delay

    rules = (Rule(**dict(zip(CHOICES, values, strict=True))) for values in itertools.product(*CHOICES.values()))
    return min(rules, key=cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = Path(os.environ.get("RADIOPRINT_TEST_DATA", "../shared/data")) / "drones"
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--places", nargs="+", help="those to hold out; default: each")
    parser.add_argument("--choose", action="store_true")
    options = parser.parse_args()
    logging.disable()
    folder, draws = options.folder.resolve(), range(options.draws)
    places = sorted(path.name for path in folder.iterdir() if path.is_dir())
    for place in options.places or places:
        others = [other for other in places if other != place]
        replays = [replay(folder, others, place, draw) for draw in draws]
        print(f"{place}, with the product's rule\n    {measure(Rule(), replays)}", flush=True)
        if options.choose:
            pairs = itertools.permutations(others, 2)
            rule = choose([replay(folder, [trained], other, draw) for trained, other in pairs for draw in draws])
            print(f"{place}, with {rule}\n    {measure(rule, replays)}", flush=True)


if __name__ == "__main__":
    main()

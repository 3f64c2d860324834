"""Replays real drones past the monitor's alarms, with a model that has not seen their place.

    python benchmarks/alarms.py [--draws 3] [--false-reject P] [--choose] [FOLDER]

For each place and draw, `auto` is trained with no flags on 12 of the 19 drones in the other two places. Each known
drone has an enrolled address. The held-out place's recordings are then replayed in order, 50 frames to a decision:

- the 12 known drones in turn, each under its own address, and again with none: every alarm is false;
- the first again, with the 7 strangers among them under addresses of their own;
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
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

import radioprint as rp
from radioprint.capture.frames import format_address
from radioprint.capture.opening import Hints, open_capture
from radioprint.capture.recording import BLOCK_SIZE
from radioprint.model.pipeline import DEFAULT_FRAMES
from radioprint.monitor.alarms import Alarms, Rule
from radioprint.scoring.fusion import Fused
from radioprint.scoring.strangers import Strangers

KNOWN = 12
AIM = 1.0  # false alarms per 1,000 decisions
# Silence would meet the aim, so there are bounds: a stranger at a p-value of 1e-4 takes three to six decisions, and a
# known drone under another's address at most twenty, on a frequency at which the owner was enrolled.
CHOICES = {
    "threshold": [2.5, 3.5, 4.5, 5.5],
    "sure": [1e-2, 1e-3, 1e-4],
    "least": [0.05, 0.2],
    "mistaken": [0.3, 0.45, 0.7],
    "doubt": [0.1, 0.3, 1],
    "relief": [0.1, 0.3],
}


@dataclass
class Replay:
    """The decisions that the monitor makes in one place."""

    owners: dict
    air: list
    """Of the known drones in turn."""
    crowded: list
    """Of all drones in turn."""
    strangers: list
    """Their addresses."""
    spoofs: list
    """(kind, decisions) for each drone and victim."""
    false_reject: float | None


@dataclass
class Tally:
    decisions: int = 0
    false_alarms: int = 0
    false_strangers: int = 0
    """The false alarms when frames carry no address."""
    delays: dict = field(default_factory=lambda: defaultdict(list))
    """For each kind of intruder, how many of its decisions it took to catch each; None where it was not."""

    @property
    def false_rate(self):
        return 1000 * (self.false_alarms + self.false_strangers) / 2 / self.decisions

    @property
    def caught(self):
        return statistics.mean(statistics.mean(map(bool, delays)) for delays in self.delays.values())

    def __str__(self):
        parts = [
            f"{how}: {count} false alarms in {self.decisions} decisions ({1000 * count / self.decisions:.1f} per 1,000)"
            for how, count in (("with addresses", self.false_alarms), ("without", self.false_strangers))
        ]
        for kind, delays in self.delays.items():
            caught = list(filter(None, delays))
            soon = f", after a median of {statistics.median(caught):g} decisions" if caught else ""
            parts.append(f"{kind}: {len(caught)} of {len(delays)} caught{soon}")
        return "\n    ".join(parts)


def replay(folder, training, place, draw, false_reject, most_victims=KNOWN):
    drones = sorted(path.name for path in (folder / place).iterdir())
    order = np.random.default_rng(draw).permutation(len(drones)).tolist()  # a drone's number is its address
    known, unknown = order[:KNOWN], order[KNOWN:]
    with tempfile.TemporaryDirectory() as name:
        with (manifest := Path(name) / "train.csv").open("w", newline="") as file:
            rows = [
                (p, drones[n], s) for s in training for n in sorted(known) for p in captures(folder / s / drones[n])
            ]
            csv.writer(file).writerows([("path", "device", "session"), *rows])
        model = replace(rp.train(manifest), addresses={format_address(n): [drones[n]] for n in known})
    heard = [fused_frames(model, folder / place / drone) for drone in drones]

    def in_turn(senders):
        """The decisions on some (drone, address)."""
        fused = joined([heard[drone]._replace(group=np.full_like(heard[drone].group, to)) for drone, to in senders])
        turns = np.argsort(np.concatenate([np.arange(len(heard[drone].group)) for drone, _ in senders]), kind="stable")
        judged = model.pipeline.judge(Fused(*(column[turns] for column in fused)), false_reject)
        return list(model.decisions(None, judged, Strangers()))

    spoofs = [
        ("spoofs by known drones" if drone in known else "spoofs by strangers", in_turn([(drone, victim)]))
        for drone in order
        for victim in [victim for victim in np.roll(known, drone).tolist() if victim != drone][:most_victims]
    ]
    air, crowded = (in_turn([(drone, drone) for drone in sorted(sending)]) for sending in (known, order))
    return Replay(model.addresses, air, crowded, list(map(format_address, unknown)), spoofs, false_reject)


def captures(folder):
    return sorted(folder.glob("*.npz"))


def fused_frames(model, folder):
    options = {"fuse": None, "false_reject": None, "block_size": BLOCK_SIZE}
    opened = (open_capture(str(path), Hints()) for path in captures(folder))
    return joined([judged.fused for capture in opened for judged in model.pipeline.run(capture, **options)])


def joined(parts):
    return Fused(*map(np.concatenate, zip(*parts, strict=True)))


def alarms(rule, false_reject, owners, decisions):
    """For each alarm, the address that raised it and how many decisions that had had by then."""
    watcher, counts = Alarms(rule, false_reject), Counter()
    for decision in decisions:
        counts[decision.claimed] += 1
        if watcher.add(decision, owners.get(decision.claimed, ()), decision.count / DEFAULT_FRAMES, now=0.0):
            yield decision.claimed, counts[decision.claimed]


def measure(rule, replays):
    tally = Tally()
    for played in replays:
        raised = partial(alarms, rule, played.false_reject)
        tally.decisions += len(played.air)
        tally.false_alarms += len(list(raised(played.owners, played.air)))
        nameless = (d._replace(claimed=None, spoofed=False, unenrolled_frequency=None) for d in played.air)
        tally.false_strangers += len(list(raised({}, nameless)))
        first = dict(reversed(list(raised(played.owners, played.crowded))))
        tally.delays["strangers"] += map(first.get, played.strangers)
        for kind, decisions in played.spoofs:
            tally.delays[kind].append(next(raised(played.owners, decisions), (None, None))[1])
    return tally


def choose(replays):
    """The rule that catches most, and then soonest, among those that meet the aim or else come nearest to it."""

    def cost(rule):
        tally = measure(rule, replays)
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
    parser.add_argument("--false-reject", type=float)
    parser.add_argument("--choose", action="store_true")
    options = parser.parse_args()
    logging.disable()
    folder, draws = options.folder.resolve(), range(options.draws)
    places = sorted(path.name for path in folder.iterdir() if path.is_dir())
    for place in options.places or places:
        others = [other for other in places if other != place]
        replays = [replay(folder, others, place, draw, options.false_reject) for draw in draws]
        print(f"{place}, with the product's rule\n    {measure(Rule(), replays)}", flush=True)
        if options.choose:
            pairs = itertools.permutations(others, 2)
            rule = choose(
                [
                    replay(folder, [trained], other, draw, options.false_reject, 2)
                    for trained, other in pairs
                    for draw in draws
                ]
            )
            print(f"{place}, with {rule}\n    {measure(rule, replays)}", flush=True)


if __name__ == "__main__":
    main()

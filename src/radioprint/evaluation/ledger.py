"""The runs that a study is to make, and those that are finished."""

import hashlib
import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from radioprint.evaluation.protocol import Draw
from radioprint.evaluation.runs import Run, load_run, save_run
from radioprint.training.methods import Method, Settings
from radioprint.training.settings import Budget

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    row: Method
    settings: Settings
    storable: bool = True
    """A researcher's own code may have changed since a run was stored."""


class Options(NamedTuple):
    """What every run of a study has in common."""

    budget: Budget
    window: int | None
    device: str | None
    fuse: int | None
    false_reject: float | None


class Order(NamedTuple):
    """A run that is to be made, and where it is to be stored."""

    number: int
    draw: Draw
    label: str
    entry: Entry
    path: Path | None


def key_of(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]


class Ledger:
    """The runs of a study that are finished: found in its folder, or stored there as they come."""

    def __init__(self, orders: Sequence[Order]) -> None:
        self._orders = {(order.number, order.label): order for order in orders}
        self.runs: dict[tuple[int, str], Run] = {}
        for (number, label), order in self._orders.items():
            if order.path and (run := load_run(order.path)):
                self.runs[number, label] = run
                log.info("Run %d of %d: %s, draw %d, stored earlier", len(self.runs), len(orders), label, number + 1)
        self._stored, self._began = len(self.runs), time.monotonic()

    def missing(self) -> list[Order]:
        return [order for key, order in self._orders.items() if key not in self.runs]

    def add(self, run: Run) -> None:
        self.runs[run.draw, run.method] = run
        store(run, self._orders[run.draw, run.method])

    def announce(self, number: int, label: str, *, done: bool = False) -> None:
        made, total = len(self.runs) - self._stored, len(self._orders)
        left = timedelta(seconds=round((time.monotonic() - self._began) / max(1, made) * (total - len(self.runs))))
        status = ", done" * done + f", about {left} left" * bool(made and left)
        log.info("Run %d of %d: %s, draw %d%s", len(self.runs) + (not done), total, label, number + 1, status)


def store(run: Run, order: Order) -> None:
    if order.path and run.error is None:
        save_run(run, order.path)

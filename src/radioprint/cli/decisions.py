"""Decisions as a table, printed row by row, and the strangers that came back."""

import logging
import sys
from collections import Counter

from radioprint.cli.output import cell, print_row
from radioprint.model.decision import Decision
from radioprint.model.model import Model

log = logging.getLogger(__name__)

_UNKNOWN = "unknown"
_MOST_LISTED = 10


class DecisionTable:
    def __init__(self, model: Model) -> None:
        self._model, self._started = model, False
        self._csi = model.pipeline.front_end.kind == "csi"
        name = max(len(_UNKNOWN) + 4, *(len(cell(device)) for device in model.devices))
        self._widths = [10, 8, name, name, 10, 8, *[17] * self._csi, 0, 0]

    def print(self, decision: Decision) -> None:
        if not self._started:
            self._started = True
            print_row(
                ["start", "count", "device", "nearest", "score", "p", *["claimed"] * self._csi, "file"], self._widths
            )
        alarm = ""
        if decision.spoofed and decision.claimed:
            alarm = f"SPOOF of {' or '.join(self._model.addresses[decision.claimed])}"
            if decision.unenrolled_frequency:
                alarm += f", which was never enrolled on {decision.unenrolled_frequency / 1e6:g} MHz"
        cells = [
            decision.start,
            decision.count,
            decision.stranger if decision.device is None else _quoted(decision.device),
            _quoted(decision.nearest),
            f"{decision.score:.4g}",
            f"{decision.p_value:.2g}",
            *[decision.claimed or "-"] * self._csi,
            decision.file,
            alarm,
        ]
        print_row(cells, self._widths)


class Visits:
    """Counts how often each stranger is heard."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, decision: Decision) -> None:
        if decision.stranger:
            self._counts[decision.stranger] += 1

    def report(self) -> None:
        back = [(tag, count - 1) for tag, count in self._counts.most_common() if count > 1]
        sys.stdout.flush()
        for tag, count in back[:_MOST_LISTED]:
            log.info("%s came back %s", tag, "once" if count == 1 else f"{count} times")
        if len(back) > _MOST_LISTED:
            log.info("%d more strangers came back", len(back) - _MOST_LISTED)


def _quoted(device: str) -> str:
    """A radio may really be called "unknown" or "unknown-1"."""
    return f'"{device}"' if device.lower().startswith(_UNKNOWN) else device

"""Decisions as a table, printed row by row."""

from radioprint.cli.output import cell, print_row
from radioprint.model.decision import Decision
from radioprint.model.model import Model

_UNKNOWN = "unknown"


class DecisionTable:
    def __init__(self, model: Model) -> None:
        self._model, self._started = model, False
        self._csi = model.pipeline.front_end.kind == "csi"
        name = max(len(_UNKNOWN) + 2, *(len(cell(device)) for device in model.devices))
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
        cells = [
            decision.start,
            decision.count,
            _UNKNOWN if decision.device is None else _quoted(decision.device),
            _quoted(decision.nearest),
            f"{decision.score:.4g}",
            f"{decision.p_value:.2g}",
            *[decision.claimed or "-"] * self._csi,
            decision.file,
            alarm,
        ]
        print_row(cells, self._widths)


def _quoted(device: str) -> str:
    """A radio may really be called "unknown"."""
    return f'"{device}"' if device.lower() == _UNKNOWN else device

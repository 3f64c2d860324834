"""Results go to standard output and messages to standard error. Names from files stay plain text in both."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def cell(text: object) -> str:
    return plain(text).replace("\n", "\\n")


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("radioprint.signal"):  # a study reads each capture many times
            if record.getMessage() in self._warned:
                return
            self._warned.add(record.getMessage())
        print(plain(record.getMessage()), file=sys.stderr)  # looked up each time: a progress bar redirects it


def show_messages() -> None:
    logger = logging.getLogger("radioprint")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)


def complain(error: object) -> None:
    sys.stdout.flush()
    print(f"error: {plain(error)}", file=sys.stderr)


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value) + "\n")


def print_row(cells: Sequence[object], widths: Iterable[int]) -> None:
    print("  ".join(cell(text).ljust(width) for text, width in zip(cells, widths, strict=False)).rstrip())


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(cell(text)) for text in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print_row(row, widths)


def spoken(value: Any) -> str:
    """A value of a summary, for people."""
    match value:
        case None | [] | "":
            return "-"
        case float():
            return f"{value:.12g}" if value.is_integer() else f"{value:.4g}"
        case [int(first), *_, int(last)] if len(value) > 8:
            return f"{len(value)} from {first} to {last}"
        case [[real, imaginary], *_]:
            return f"{complex(real, imaginary):.4g}, ..."
        case [dict(), *_]:
            return "; ".join(map(spoken, value))
        case list() | tuple():
            return ", ".join(map(spoken, value))
        case dict():
            return ", ".join(f"{key} {spoken(item)}" for key, item in value.items() if item is not None) or "-"
    return str(value)

"""The monitor's events for people: a live table in a terminal, and plain rows elsewhere."""

import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from radioprint.cli.output import cell, print_row
from radioprint.monitor import Alarm, Event, Status, Watch

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

_MOST_STRANGERS = 200
_RECENT = 15  # decisions whose median p-value is shown
_RATE_SECONDS = 3.0
_ALARM = "bold white on red"


def print_rows(events: Iterable[Event]) -> None:
    for event in events:
        if isinstance(event, Alarm):
            print(_alarm_line(event))
        else:
            heard = event.decision
            cells = [_clock(event.time), heard.device or heard.stranger, f"p {heard.p_value:.2g}"]
            cells += [f"nearest {heard.nearest}"] * (heard.device is None)
            cells += [f"as {heard.claimed}" + ", not its own" * heard.spoofed] * (heard.claimed is not None)
            print_row(cells, [0, 17, 10, 0, 0])
        sys.stdout.flush()


def show_table(events: Watch, devices: Iterable[str], source: str) -> None:
    """Alarms and messages scroll by above the table, so that they stay in the terminal's history."""
    from rich.live import Live
    from rich.text import Text

    board = _Board(devices, source, events.status)
    with Live(board, refresh_per_second=2) as live:
        for event in events:
            board.add(event)
            if isinstance(event, Alarm):
                live.console.print(Text(_alarm_line(event), _ALARM))


@dataclass
class _Row:
    p_values: deque[float]
    count: int = 0
    first: float = 0.0
    last: float = 0.0
    note: str = ""
    alarm: str = ""


class _Board:
    """One row for each radio. Rich draws it from another thread."""

    def __init__(self, devices: Iterable[str], source: str, status: Status) -> None:
        self._source, self._status, self._lock = source, status, threading.Lock()
        self._known = {device: _Row(deque(maxlen=_RECENT)) for device in devices}
        self._strangers: OrderedDict[str, _Row] = OrderedDict()
        self._received = deque([(time.monotonic(), 0)])

    def add(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Alarm):
                if event.kind != "silent":
                    what = f"SPOOF of {' or '.join(event.owners or ())}" if event.kind == "spoof" else "STRANGER"
                    self._row(event.device, event.stranger).alarm = what
                return
            heard = event.decision
            row = self._row(heard.device, heard.stranger)
            row.count, row.first, row.last = row.count + 1, row.first or event.time, event.time
            row.p_values.append(heard.p_value)
            notes = [heard.device is None and f"nearest {heard.nearest}", heard.claimed and f"as {heard.claimed}"]
            row.note = ", ".join(note for note in notes if note and note != f"as {heard.device}")

    def _row(self, device: str | None, stranger: str | None) -> _Row:
        if device is not None:
            return self._known.setdefault(device, _Row(deque(maxlen=_RECENT)))
        row = self._strangers.setdefault(str(stranger), _Row(deque(maxlen=_RECENT)))
        self._strangers.move_to_end(str(stranger))
        if len(self._strangers) > _MOST_STRANGERS:  # the one heard longest ago goes; one with an alarm goes last
            del self._strangers[min(list(self._strangers)[:-1], key=lambda tag: bool(self._strangers[tag].alarm))]
        return row

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> "RenderResult":
        from rich.table import Column, Table
        from rich.text import Text

        figures = [Column(name, justify="right", no_wrap=True) for name in ("heard", "times", "a minute", "p")]
        table = Table(Column("radio", no_wrap=True), *figures, Column(""), box=None, pad_edge=False)
        with self._lock:
            rows = [(name, row, "") for name, row in self._known.items()]
            rows += [(name, row, "yellow") for name, row in reversed(self._strangers.items())]
            rows.sort(key=lambda entry: (not entry[1].alarm, not entry[1].count))
            room = max(1, console.height - 6)
            for name, row, style in rows[:room]:
                cells = [Text(cell(text), no_wrap=True, overflow="ellipsis") for text in (name, *_figures(row))]
                table.add_row(*cells, style=_ALARM if row.alarm else style if row.count else "dim")
        yield table
        if len(rows) > room:
            yield Text(f"and {len(rows) - room} more", "dim")
        status = self._status
        state = "SILENT" if status.silent else self._rate() if status.connected else "not connected"
        dropped = f"{status.dropped:,} samples dropped" if status.dropped else "no drops"
        line = f"{cell(self._source)}: {state}, {status.received:,} {status.unit}, {dropped}"
        yield Text(line, _ALARM if status.silent else "yellow" if status.dropped else "")

    def _rate(self) -> str:
        now, received = time.monotonic(), self._status.received
        while len(self._received) > 1 and now - self._received[1][0] > _RATE_SECONDS:
            self._received.popleft()
        then, before = self._received[0]
        self._received.append((now, received))
        rate = (received - before) / max(now - then, 1e-3)
        if self._status.unit == "frames":
            return f"{rate:.0f} frames/s"
        return f"{rate / 1e6:.2f} MS/s" if rate >= 1e6 else f"{rate / 1e3:.0f} kS/s"


def _figures(row: _Row) -> list[str]:
    if not row.count:
        return ["never", "0", "", "", ""]
    now = time.time()
    often = f"{60 * row.count / max(60.0, now - row.first):.1f}"
    median = sorted(row.p_values)[len(row.p_values) // 2]
    return [
        _ago(now - row.last),
        str(row.count),
        often,
        f"{median:.2g}",
        "  ".join(filter(None, [row.alarm, row.note])),
    ]


def _ago(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit} ago"
    return f"{max(0.0, seconds):.0f} s ago"


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _alarm_line(alarm: Alarm) -> str:
    kept = f" (kept in {alarm.evidence})" if alarm.evidence else ""
    return cell(f"{_clock(alarm.time)}  ALARM {alarm.kind}: {alarm.message}{kept}")

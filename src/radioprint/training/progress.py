"""Progress and time left on standard error: a bar in a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(title: str, total: int, first: int = 0) -> Iterator[Callable[[str], None]]:
    """Yields a function to call after each step, with a status. It is silent unless INFO messages are shown."""
    console = Console(stderr=True)
    drawn = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = (
        TextColumn(title),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    done, began = first, time.monotonic()
    due = began + 2

    with Progress(*columns, console=console, disable=not drawn, transient=True) as bar:
        task = bar.add_task("", total=total, completed=first)

        def advance(status: str) -> None:
            nonlocal done, due
            done, now = done + 1, time.monotonic()
            bar.update(task, completed=done, description=status)
            if not drawn and (now >= due or done == total):
                left = timedelta(seconds=round((now - began) / (done - first) * (total - done)))
                log.info("%s: step %d of %d, %s left, %s", title, done, total, left, status)
                due = now + _SECONDS_BETWEEN_LINES

        yield advance

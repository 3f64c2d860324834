"""Windows: the unit that encoders take, and how they are cut from an I/Q recording."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Recording, Samples
from radioprint.signal.bursts import SPAN, find_bursts

log = logging.getLogger(__name__)

MIN_WINDOW = 32
DEFAULT_WINDOW = 4800
MAX_WINDOW = 1 << 16
LONGEST_ROW = 1 << 14
"""A longer row of an array is a recording in which bursts are sought, not a piece of signal."""
_BATCH_SAMPLES = 1 << 20  # smaller batches leave the threads waiting for the interpreter lock
_ENDED_WAIT = 0.02  # seconds of stream for which the end of a transmission may wait for a batch to fill
_WINDOW_WAIT = 0.1  # and for which a window may

Embeddings = NDArray[np.float64]
"""What an encoder makes of windows: one row for each."""


@dataclass(frozen=True)
class Windows:
    """A batch of I/Q windows or CSI rows from one capture, in order."""

    values: Samples
    """(windows, samples or subcarriers)"""
    start: NDArray[np.int64]
    """The first sample, or the frame, of each."""
    group: NDArray[np.int64]
    """The transmission, or the sender, of each. Only windows of one group are ever fused."""
    open: frozenset[int] | None = None
    """The groups that may go on in a later batch; None for all."""
    frequency: NDArray[np.float64] | None = None
    """The centre frequency in Hz of each CSI row, where the capture says."""
    lasted: NDArray[np.int64] | None = None
    """For I/Q that was found in a stream: for how many samples each one's burst was known to last."""

    @classmethod
    def empty(cls, width: int, still_open: frozenset[int] | None = None) -> "Windows":
        return cls(np.empty((0, width), np.complex64), np.empty(0, np.int64), np.empty(0, np.int64), still_open)

    def __len__(self) -> int:
        return len(self.values)

    def select(self, chosen: NDArray[np.bool_]) -> "Windows":
        if chosen.all():
            return self
        rows: dict[str, Any] = {
            name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **rows)

    def frequencies(self) -> NDArray[np.int64]:
        """Each one's centre frequency in whole Hz, or 0 where there is none."""
        if self.frequency is None:
            return np.zeros(len(self), np.int64)
        return np.where((self.frequency > 0) & (self.frequency < 1e15), self.frequency, 0).round().astype(np.int64)


class _Gathered:
    """Windows that wait for their batch. Their samples are copied once, when it is made."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._pieces: list[Samples] = []
        self._runs: list[tuple[int, int, int, int]] = []  # start, windows, transmission, length of the burst
        self.samples = 0

    def add(self, pieces: list[Samples], start: int, length: int, transmission: int, lasted: int) -> None:
        self._pieces += pieces
        self._runs.append((start, length // self._window, transmission, lasted))
        self.samples += length

    def take(self, still_open: frozenset[int]) -> Windows:
        start, count, group, lasted = np.array(self._runs, np.int64).reshape(-1, 4).T
        place = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
        values = np.concatenate(self._pieces or [np.empty(0, np.complex64)]).reshape(-1, self._window)
        self._pieces, self._runs, self.samples = [], [], 0
        start = np.repeat(start, count) + self._window * place
        return Windows(values, start, np.repeat(group, count), still_open, lasted=np.repeat(lasted, count))


def cut_stream(name: str, blocks: Iterable[Samples], sample_rate: float, window: int) -> Iterator[Windows]:
    """Cut each burst into whole windows from its start. What is left at its end is not used.

    A batch is passed on when it is full, or soon after a transmission ends, even if it is then empty.
    An empty block, which is a pause, always gives a batch.
    """
    gathered = _Gathered(window)
    rest: Samples = np.empty(0, np.complex64)
    rest_of = (-1, -1)  # the transmission that `rest` belongs to, and where it ends
    signal = missed = 0  # samples in all bursts, and in those that gave no window
    unused = 0  # the length of the current burst, while it has given none
    lasted = 0  # the length of the current burst
    going: set[int] = set()  # the transmissions with windows whose end has not been passed on
    position, due = 0, math.inf
    for found in find_bursts(blocks, sample_rate):
        for start, samples, transmission in found.bursts:
            signal += len(samples)
            if not (continued := rest_of == (transmission, start)):
                missed, rest, lasted = missed + unused, rest[:0], 0
            lasted += len(samples)
            length, rest_of = len(rest) + len(samples), (transmission, start + len(samples))
            used = length // window * window
            unused = length if not used and (unused or not continued) else 0
            if used:
                gathered.add([rest, samples[: used - len(rest)]], start - len(rest), used, transmission, lasted)
                going.add(transmission)
                rest = samples[used - len(rest) :]
            else:
                rest = np.concatenate([rest, samples]) if len(rest) else samples
        position += 0 if found.paused else SPAN
        ended = not going <= found.open
        if ended or gathered.samples:
            due = min(due, position + (_ENDED_WAIT if ended else _WINDOW_WAIT) * sample_rate)
        if gathered.samples >= _BATCH_SAMPLES or position + SPAN > due or (found.paused and ended):
            yield gathered.take(found.open)
            going, due = going & found.open, math.inf
        elif found.paused:
            yield Windows.empty(window)
    if gathered.samples:
        yield gathered.take(frozenset())
    if 4 * (missed := missed + unused) > signal > window:
        share = round(100 * missed / signal)
        log.warning("%s: %d%% of the signal is in bursts shorter than a window (%d samples)", name, share, window)


def cut_long_rows(recording: Recording, sample_rate: float, window: int) -> Iterator[Windows]:
    """Cut rows that are whole recordings, each as a stream of its own."""
    for number, row in enumerate(recording.read(1)):
        for batch in cut_stream(recording.name, [row], sample_rate, window):
            offset = number * len(row)  # also keeps the rows' transmissions apart
            still_open = frozenset(group + offset for group in batch.open or ())
            yield replace(batch, start=batch.start + offset, group=batch.group + offset, open=still_open)


def cut_rows(recording: Recording, block_size: int, window: int) -> Iterator[Windows]:
    """Cut rows that are already separate. They form one group, or one for each labelled stretch."""
    length, offset = recording.row_length or window, 0
    per_row, borders = length // window, np.array([label.start for label in recording.labels], np.int64)
    for block in recording.read(block_size):
        rows = block.reshape(-1, length)
        start = (offset + length * np.arange(len(rows))[:, None] + window * np.arange(per_row)).ravel()
        yield Windows(rows[:, : per_row * window].reshape(-1, window), start, np.searchsorted(borders, start, "right"))
        offset += len(block)


def choose_window(lengths: Iterable[int]) -> int | None:
    """The longest window, up to the default, that fits the bursts which hold four fifths of the signal."""
    ordered = np.sort([length for length in lengths if length >= MIN_WINDOW])
    if not len(ordered):
        return None
    typical = int(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 5)])
    return min(DEFAULT_WINDOW, max(MIN_WINDOW, int(0.9 * typical) // 16 * 16))

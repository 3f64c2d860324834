"""From a stream of samples to bursts, grouped into transmissions.

The stream is examined in spans on a fixed grid, so the result does not depend on how it was split into blocks.
An empty block marks a pause in a live stream, and is passed on so that nothing waits for more input.
"""

import cmath
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.signal.activity import Detector

SPAN = 1 << 15
MAX_PULSE_SECONDS = 0.005
MAX_GAP_SECONDS = 0.02
_MAX_GAP_IN_PULSES = 40
_MAX_MODULATED_PULSE = 1024  # samples; anything longer that is not a plain carrier is a packet


class Burst(NamedTuple):
    """An unbroken stretch of signal. A long one comes in consecutive pieces."""

    start: int
    samples: Samples
    transmission: int


class Found(NamedTuple):
    """The bursts of one span, and the transmissions that may go on after it."""

    bursts: list[Burst]
    open: frozenset[int]
    paused: bool = False
    """There was no span, only a pause."""


@dataclass
class _Train:
    """A transmission made of pulses."""

    transmission: int
    deadline: float
    power: float
    carrier: complex | None

    def takes(self, start: int, power: float, carrier: complex | None) -> bool:
        same_carrier = not (carrier and self.carrier) or abs(cmath.phase(carrier / self.carrier)) < 0.15
        return start <= self.deadline and 1 / 4 < power / self.power < 4 and same_carrier


class _Grouper:
    """Numbers transmissions. A packet is one of its own; pulses that are close and alike share one."""

    def __init__(self, sample_rate: float) -> None:
        self.longest_pulse = min(MAX_PULSE_SECONDS * sample_rate, 4 * SPAN)
        self._longest_gap = MAX_GAP_SECONDS * sample_rate
        self._numbers = itertools.count()
        self._trains: list[_Train] = []

    def number(self, start: int, samples: Samples) -> int:
        length = len(samples)
        if length > self.longest_pulse:
            return next(self._numbers)
        # This runs for every pulse, so it uses the calls with the least overhead.
        energy = complex(np.vdot(samples, samples)).real
        if not 1e-30 < energy < 1e37:
            return next(self._numbers)
        squares = np.square(samples * energy**-0.5)
        if complex(np.vdot(squares, squares)).real * length - 1 >= 0.5:  # the envelope's spread
            return next(self._numbers)
        turn = complex(np.vdot(samples[:-1], samples[1:]))
        far = complex(np.vdot(samples[: length - length // 16], samples[length // 16 :]))
        plain = min(abs(turn), abs(far)) > 0.6 * energy
        if not plain and length > _MAX_MODULATED_PULSE:
            return next(self._numbers)
        power, carrier = energy / length, turn if plain else None
        deadline = start + length + min(self._longest_gap, _MAX_GAP_IN_PULSES * length)
        for train in self._trains:
            if train.takes(start, power, carrier):
                train.deadline = max(train.deadline, deadline)
                return train.transmission
        self._trains.append(_Train(next(self._numbers), deadline, power, carrier))
        return self._trains[-1].transmission

    def open_at(self, position: int) -> set[int]:
        self._trains = [train for train in self._trains if train.deadline >= position]
        return {train.transmission for train in self._trains}


def find_bursts(blocks: Iterable[Samples], sample_rate: float) -> Iterator[Found]:
    """Find what was sent in a stream."""
    grouper = _Grouper(sample_rate)
    held: Samples = np.empty(0, np.complex64)  # the start of a burst that may yet turn out to be a pulse
    running: int | None = None  # the transmission that was on at the end of the last span
    still_open: frozenset[int] = frozenset()
    for activity in _activity(blocks):
        if activity is None:
            yield Found([], still_open, paused=True)
            continue
        offset, span, runs, last = activity
        if len(held) and not (runs and runs[0][0] == 0):
            runs.insert(0, [0, 0])
        bursts, continued, running = [], running, None
        for start, end in runs:
            samples, goes_on = span[start:end], end == len(span) and not last
            transmission = continued if start == 0 else None
            if len(held):
                samples, start, held = np.concatenate([held, samples]), -len(held), held[:0]
            if transmission is None and goes_on and len(samples) <= grouper.longest_pulse:
                held = samples
                break
            if transmission is None:
                transmission = grouper.number(offset + start, samples)
            bursts.append(Burst(offset + start, samples, transmission))
            running = transmission if goes_on else None
        trains = grouper.open_at(offset + len(span) - len(held))
        still_open = frozenset(trains if running is None else trains | {running})
        yield Found(bursts, still_open)


def whole_bursts(
    blocks: Iterable[Samples], sample_rate: float, longest: float = np.inf
) -> Iterator[tuple[int, int, int]]:
    """The (start, length, transmission) of each burst. One that passes `longest` is reported in parts."""
    first = end = 0
    current: int | None = None
    for found in find_bursts(blocks, sample_rate):
        for start, samples, transmission in found.bursts:
            if (current, end) != (transmission, start) or end - first >= longest:
                if current is not None:
                    yield first, end - first, current
                first, current = start, transmission
            end = start + len(samples)
    if current is not None:
        yield first, end - first, current


def _activity(blocks: Iterable[Samples]) -> Iterator[tuple[int, Samples, list[list[int]], bool] | None]:
    """Yield (offset, span, runs within it, whether it is the last), and None for a pause."""
    detector, offset = Detector(), 0
    previous: Samples = np.empty(0, np.complex64)
    waiting, count = [previous], 0
    for block in blocks:
        if not len(block):
            yield None
        while count + len(block) >= SPAN:
            previous = np.concatenate([*waiting, block[: SPAN - count]]) if count else block[:SPAN]
            block, waiting, count = block[SPAN - count :], waiting[:1], 0
            yield offset, previous, detector.runs(previous).tolist(), False
            offset += SPAN
        if len(block):
            waiting.append(block)
            count += len(block)
    # The rest is too short to judge alone, so it is seen together with what came before it.
    rest, context = np.concatenate(waiting), previous[count:]
    runs = (detector.runs(np.concatenate([context, rest])) - len(context)).clip(0).tolist() if count else []
    yield offset, rest, [run for run in runs if run[1]], True

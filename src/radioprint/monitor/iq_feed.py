"""From a live stream of samples to windows."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from radioprint.capture.iq.raw import to_samples
from radioprint.capture.recording import BLOCK_SIZE, Recording, Samples
from radioprint.monitor.receiver import TICK, Receiver
from radioprint.monitor.sources import Tuning
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.windows import Windows

_BLOCKS_BETWEEN_PAUSES = 4  # so that results come out while there is a backlog too
_PAUSE: Samples = np.empty(0, np.complex64)


class IqFeed:
    """Cuts each unbroken stretch as a recording of its own, so that no window or decision spans a gap."""

    def __init__(
        self, receiver: Receiver, front_end: IqFrontEnd, tuning: Tuning, tap: Callable[[int, Samples], None] | None
    ) -> None:
        self._receiver, self._front_end, self._value_type, self._tap = receiver, front_end, tuning.value_type, tap
        self.idle = receiver.idle
        self.capture = Recording(
            name=receiver.source.name,
            format="live",
            length=0,
            read=lambda _: iter(()),
            sample_rate=tuning.sample_rate,
            frequency=tuning.frequency,
        )
        front_end.cut(self.capture)  # refuses another rate or frequency

    def batches(self) -> Iterator[Windows]:
        """There is one at least every tick, if only an empty one."""
        while not self._receiver.finished:
            if first := self._receiver.read(BLOCK_SIZE):
                yield from self._stretch(first, self._receiver.position)
            yield Windows.empty(self._front_end.width, frozenset())
            if first is None:
                time.sleep(TICK)

    def _stretch(self, first: bytes, offset: int) -> Iterator[Windows]:
        for batch in self._front_end.cut(replace(self.capture, read=lambda _: self._blocks(first))):
            yield replace(batch, start=batch.start + offset)

    def _blocks(self, data: bytes | None) -> Iterator[Samples]:
        receiver = self._receiver
        for number in itertools.count(1):
            if data == b"" or receiver.status.silent:
                return
            if data:
                samples = to_samples(np.frombuffer(data, self._value_type), copy=False)
                receiver.status.received += len(samples)
                if self._tap:
                    self._tap(receiver.position, samples)
                yield samples
            if receiver.idle() or number % _BLOCKS_BETWEEN_PAUSES == 0:
                yield _PAUSE
            if receiver.idle():
                time.sleep(TICK)
            data = receiver.read(BLOCK_SIZE)

"""Takes bytes from a source in a thread of its own, so that a busy model never holds the source up."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from radioprint.errors import RadioprintError
from radioprint.monitor.events import Status

log = logging.getLogger(__name__)

TICK = 0.01
"""Seconds between two looks at an empty buffer."""
READ_BYTES = 1 << 20
LOSSY_BYTES = 128 << 20
_PATIENT_BYTES = 4 << 20
_BLOCK_OVERHEAD = 128  # bytes that Python adds to each
_RETRY, _SLOW_RETRY = 0.1, 1.0  # seconds between attempts in the first minute without input, and after it
_GRACE = 2.0  # seconds for which buffered input is still used after a stop
_DROP_REPORTS = 60.0


class Gap(NamedTuple):
    """What follows does not continue what came before."""

    lost: int = 0
    """Samples, where the source can tell."""


Blocks = Generator[bytes | Gap, None, None]


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    connect: Callable[[], Blocks]
    """Yields one connection's bytes, and raises OSError if it is lost. It yields no bytes while it waits."""
    lossy: bool = False
    """It cannot be asked to wait, so blocks are dropped when the buffer is full."""
    reconnects: bool = True


class Receiver:
    """Buffers a source as unbroken stretches of whole units: samples, or for CSI bytes.

    Each counter is written by one thread only, and nothing takes a lock, so a signal handler may call `stop`.
    """

    def __init__(self, source: Source, unit: int, silence: float, status: Status) -> None:
        self.source, self.status, self._unit, self._silence = source, status, unit, silence
        self.position = 0
        """Where the bytes that `read` last gave begin, in units. It counts dropped ones too."""
        self.finished = False
        self.error: Exception | None = None
        self._blocks: deque[tuple[int, bytes]] = deque()  # with their positions; an empty one ends a stretch
        self._added = self._taken = self._next_position = 0
        self._arrival, self._deadline, self._reported = 0.0, math.inf, -math.inf
        self._broken, self._ended = True, False

    def start(self) -> None:
        self._arrival = time.monotonic()
        threading.Thread(target=self._pump, name="radioprint source", daemon=True).start()

    def stop(self, grace: float = _GRACE) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)

    @property
    def stopping(self) -> bool:
        return self._deadline < math.inf

    def idle(self) -> bool:
        return not self._blocks

    def read(self, units: int) -> bytes | None:
        """About this many units, or fewer. No bytes at the end of a stretch, and None if there is nothing yet."""
        over, now = self._ended or self.stopping, time.monotonic()
        if now > self._deadline or (over and not self._blocks):
            self.finished = True
            return b""
        if not self._blocks:
            self.status.silent = now - self._arrival > self._silence
            return None
        self.position, first = self._blocks.popleft()
        parts, size = [first], len(first)
        while first and size < units * self._unit and self._blocks and self._blocks[0][1]:
            parts.append(self._blocks.popleft()[1])
            size += len(parts[-1])
        if first:
            self._taken += size + _BLOCK_OVERHEAD * len(parts)
            self.status.silent = False
        return b"".join(parts)

    def _pump(self) -> None:
        try:
            self._stay_connected()
        except Exception as error:  # raised again by the thread that reads, after the pending decisions
            self.error = error
        self.status.connected, self._ended = False, True

    def _stay_connected(self) -> None:
        name, complained = self.source.name, False
        while not self.stopping:
            try:
                with closing(self.source.connect()) as blocks:
                    self._receive(blocks, complained)
                return
            except OSError as error:
                reason = error.strerror or error
                if not self.source.reconnects:
                    raise RadioprintError(f"{name}: cannot be read ({reason}). Check what feeds it.") from error
                if self.status.connected or not complained:
                    what = "lost" if self.status.connected else "cannot connect"
                    log.warning("%s: %s (%s); reconnecting until it works", name, what, reason)
                self.status.connected, complained = False, True
                self._break()
                time.sleep(_RETRY if time.monotonic() - self._arrival < 60 else _SLOW_RETRY)

    def _receive(self, blocks: Blocks, complained: bool) -> None:
        spare = b""  # the start of a sample
        for block in blocks:
            if self.stopping:
                return
            if isinstance(block, Gap):
                spare = b""
                self._drop(block.lost, "the sender left them out")
            elif block:
                if complained and not self.status.connected:
                    log.info("%s: connected", self.source.name)
                self.status.connected, self._arrival = True, time.monotonic()
                block = spare + block
                whole = len(block) - len(block) % self._unit
                spare = block[whole:]
                if whole:
                    self._add(block[:whole])
        if spare:
            log.warning("%s: ended in the middle of a sample. Check --format.", self.source.name)

    def _add(self, block: bytes) -> None:
        if self.source.lossy:
            # Dropping until half is free leaves stretches that are long enough to use.
            if self._added - self._taken > LOSSY_BYTES // (2 if self._broken else 1):
                self._drop(len(block) // self._unit, "they come faster than the model takes them")
                return
        else:
            while self._added - self._taken > _PATIENT_BYTES and not self.stopping:
                time.sleep(TICK)
            self._arrival = time.monotonic()
        self._added += len(block) + _BLOCK_OVERHEAD
        self._blocks.append((self._next_position, block))
        self._next_position += len(block) // self._unit
        self._broken = False

    def _drop(self, count: int, reason: str) -> None:
        self._break()
        if count:
            self._next_position += count
            self.status.dropped += count
            self.status.dropped_blocks += 1
            if time.monotonic() - self._reported > _DROP_REPORTS:
                self._reported = time.monotonic()
                log.warning("%s: dropped %d samples so far: %s", self.source.name, self.status.dropped, reason)

    def _break(self) -> None:
        if not self._broken:
            self._blocks.append((self._next_position, b""))
        self._broken = True

"""From a live CSI capture to rows, and to which senders have stopped."""

import io
import logging
import queue
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import replace

from radioprint.capture.csi.formats import HEAD_BYTES, STREAM_FORMATS, StreamFormat, stream_format
from radioprint.capture.csi.records import read_block
from radioprint.capture.frames import CsiCapture
from radioprint.errors import RadioprintError
from radioprint.monitor.receiver import TICK, Receiver
from radioprint.signal.front_end import CsiFrontEnd, other_layouts, report_skipped
from radioprint.signal.windows import Windows

log = logging.getLogger(__name__)

MOST_SENDERS = 4096
"""With more than this under way, the one heard longest ago is decided."""
_BLOCK_BYTES = 1 << 18
_BACKLOG_BYTES = 1 << 15
_SETTLED = 0.015  # seconds after which a record that nothing follows is taken to be whole


class _Stretch(io.BufferedIOBase):
    """One stretch of a receiver, as the stream that the parsers read. It calls `waiting` at each tick."""

    def __init__(self, receiver: Receiver, waiting: Callable[[], None]) -> None:
        self._receiver, self._waiting = receiver, waiting
        self.unread = b""
        self.clock = 0.0
        """Seconds that stand still while there is a backlog, so a file that is piped in has no pauses."""
        self._looked, self._behind, self._over = time.monotonic(), False, False
        self._settled: float | None = None

    def read1(self, size: int | None = -1, /) -> bytes:
        """Raises BlockingIOError once in each pause."""
        data, self.unread = self.unread, b""
        while not (data or self._over):
            if self._receiver.idle():
                self._waiting()
                time.sleep(TICK)
            block, now = self._receiver.read(_BLOCK_BYTES), time.monotonic()
            was_behind, self._behind = self._behind, len(block or b"") >= _BACKLOG_BYTES
            self.clock += 0 if was_behind or self._behind else now - self._looked
            self._looked, self._over, data = now, block == b"", block or b""
            if data:
                self._settled = now + _SETTLED
            elif block is None and self._settled and now > self._settled:
                self._settled = None
                raise BlockingIOError
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        data = b""
        while len(data) < (size or 0) and (more := read_block(self)) != b"":
            data += more or b""
        data, self.unread = data[:size], data[size:]
        return data


class CsiFeed:
    """Parses in a thread of its own, since the parsers wait for their input."""

    def __init__(self, receiver: Receiver, front_end: CsiFrontEnd, pause: float) -> None:
        self._receiver, self._front_end, self._pause = receiver, front_end, pause
        self.capture = CsiCapture(name=receiver.source.name, format="live", read=lambda _: iter(()))
        self._batches: queue.Queue[Windows | None] = queue.Queue(4)
        self.idle = self._batches.empty
        self._senders: OrderedDict[int, float] = OrderedDict()  # when each was last heard
        self._skipped: Counter[str] = Counter()
        self._others: Counter[CsiFrontEnd] = Counter()
        self._reasons: set[str] = set()

    def batches(self) -> Iterator[Windows]:
        """There is one at least every tick, if only an empty one."""
        threading.Thread(target=self._parse, name="radioprint parser", daemon=True).start()
        batch = None
        try:
            while (batch := self._batches.get()) is not None:
                yield batch
        finally:
            self._receiver.stop(0)
            while batch is not None:
                batch = self._batches.get()
            report_skipped(self.capture.name, self._skipped + other_layouts(self._others))

    def _parse(self) -> None:
        try:
            while not self._receiver.finished:
                self._parse_stretch()
        except Exception as error:  # raised again after the pending decisions
            self._receiver.error = error
        self._batches.put(None)

    def _parse_stretch(self) -> None:
        status, nothing = self._receiver.status, Windows.empty(self._front_end.width)
        stream: _Stretch = _Stretch(self._receiver, lambda: self._pass_on(nothing, stream.clock))
        offset = status.received
        if format := self._recognise(stream):
            for frames in format.read(stream, self._skipped):
                status.received = max(status.received, offset + int(frames.index[-1]) + 1)
                batch = self._front_end.rows(frames, self._skipped, self._others) or nothing
                self._pass_on(replace(batch, start=batch.start + offset), stream.clock)
            if status.received == offset and not self._receiver.stopping:
                log.warning("%s: held no readable %s frames. %s", self.capture.name, format.name, format.remedy)
        self._senders.clear()
        self._pass_on(nothing, stream.clock)

    def _recognise(self, stream: _Stretch) -> StreamFormat | None:
        head = b""
        while len(head) < HEAD_BYTES and (more := read_block(stream)) != b"":
            head += more or b""
            if more and (format := stream_format(self.capture.name, head)):
                stream.unread = head
                return format
        # A source that came back for only a moment is no mistake of the user's.
        if len(head) >= HEAD_BYTES or (head and self._receiver.finished and not self._receiver.stopping):
            names = ", ".join(dict.fromkeys(format.name for format in STREAM_FORMATS))
            raise RadioprintError(
                f"{self.capture.name}: is not CSI that can be read live, and the model takes CSI. Give one of {names}."
            )
        return None

    def _pass_on(self, batch: Windows, now: float) -> None:
        senders = self._senders
        for sender in dict.fromkeys(batch.group.tolist()):
            senders[sender] = now
            senders.move_to_end(sender)
        while len(senders) > MOST_SENDERS or (senders and now - next(iter(senders.values())) > self._pause):
            senders.popitem(last=False)
        self._batches.put(replace(batch, open=frozenset(senders)))
        if len(self._skipped) + len(self._others) > len(self._reasons):
            for reason in (self._skipped + other_layouts(self._others)).keys() - self._reasons:
                log.warning("%s: skipping frames: %s", self.capture.name, reason)
                self._reasons.add(reason)

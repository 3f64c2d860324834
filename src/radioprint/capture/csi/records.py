"""Cutting a binary stream into length-prefixed records, finding the next one after damage, and reading their fields."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from radioprint.capture.csi.batch import skip

BLOCK_BYTES = 1 << 20
_SEARCHED_BYTES = 1 << 14
_STREAK = 8


@dataclass(frozen=True, kw_only=True)
class Framing:
    """How a format delimits its records."""

    header: int
    """Bytes that `size` needs."""
    size: Callable[[bytes, int], int]
    """The whole size of the record at an offset, or 0 if no sound record starts there."""
    checked: tuple[int, ...]
    """Offsets of the bytes that `size` depends on: records that agree in these need no second look."""
    marker: re.Pattern[bytes]
    """Matches `marker_offset` bytes into each record that holds CSI."""
    marker_offset: int

    @property
    def reach(self) -> int:
        """Bytes from a record's start that `find` needs."""
        return max(self.header + 1, self.marker_offset + 16)

    def find(self, data: bytes, start: int, stop: int) -> int | None:
        """Where the first sound record with CSI starts in `start:stop`."""
        end = min(len(data), stop + self.reach)
        while match := self.marker.search(data, start + self.marker_offset, end):
            start = match.start() - self.marker_offset
            if start >= stop or start + self.header > len(data):
                break
            if self.size(data, start):
                return start
            start += 1
        return None

    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with `head` is in this format, even if its first record is damaged."""
        return self.find(head, 0, _SEARCHED_BYTES) is not None


@dataclass(frozen=True)
class Records:
    """Whole records in a buffer."""

    data: bytes
    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]
    following: int | None
    """Where the next block's first record starts in `data`."""

    def values(self, offsets: NDArray[np.int64], dtype: DTypeLike) -> NDArray[Any]:
        """The value at each offset; an arbitrary one for an offset past the end."""
        count = len(self.data) - np.dtype(dtype).itemsize + 1
        return np.ndarray(count, dtype, self.data, strides=(1,))[np.minimum(offsets, count - 1)]

    def integers(self, offsets: NDArray[np.int64], dtype: DTypeLike) -> NDArray[np.int64]:
        """`values`, widened so that arithmetic on them is safe."""
        return self.values(offsets, dtype).astype(np.int64)

    def table(self, offsets: NDArray[np.int64], width: int) -> NDArray[np.uint8]:
        """(offsets, width) bytes."""
        return np.ndarray((len(self.data) - width + 1, width), np.uint8, self.data, strides=(1, 1))[offsets]

    def addresses(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """The 48-bit address at each offset."""
        return self.integers(offsets, ">u2") << 32 | self.integers(offsets + 2, ">u4")

    def senders(self, offsets: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        """The transmitter address of the 802.11 frame at each offset, or -1."""
        return np.where(sizes >= 16, named_senders(self.integers(offsets, "u1"), self.addresses(offsets + 10)), -1)


def named_senders(frame_control: NDArray[np.int64], address: NDArray[np.int64]) -> NDArray[np.int64]:
    """ACK and CTS frames name no sender, and other control frames may borrow the address's group bit."""
    address = np.where(frame_control & 0x0F == 0x04, address & ~(1 << 40), address)
    return np.where(frame_control & 0xEF == 0xC4, -1, address)


class Clock:
    """Seconds from a 32-bit microsecond counter, which starts again every 72 minutes."""

    def __init__(self) -> None:
        self._last: int | None = None

    def seconds(self, counter: NDArray[np.int64]) -> NDArray[np.float64]:
        """Continue the clock with the next readings."""
        if not len(counter):
            return np.empty(0)
        last = int(counter[0]) if self._last is None else self._last
        ticks = last + np.cumsum((np.diff(counter, prepend=last) + 2**31) % 2**32 - 2**31)
        self._last = int(ticks[-1])
        return ticks / 1e6


def read_block(stream: BufferedIOBase) -> bytes | None:
    """The next bytes; none at the end, and None where a live stream pauses."""
    try:
        return stream.read1(BLOCK_BYTES)
    except BlockingIOError:
        return None


def read_records(stream: BufferedIOBase, framing: Framing, skipped: Counter[str]) -> Iterator[Records]:
    """The stream's records, block by block.

    The newest record is held back until the next begins, as only that shows that it was not cut short,
    or until the stream pauses exactly at its end.
    """
    data, lost, ended = b"", False, False  # `lost`: between damage and the next sound record
    while not ended:
        more = read_block(stream)
        data, ended = data + (more or b""), more == b""
        runs: list[list[int]] = []  # first start, size, count
        position = 0
        while position + framing.header <= len(data):
            if lost:
                found = framing.find(data, position, len(data))
                if found is None:
                    position = max(position, len(data) - framing.reach)
                    break
                position = found
                skip(skipped, "damaged")
                lost = False
            if size := framing.size(data, position):
                if position + size > len(data):
                    if not ended or framing.find(data, position + 1, len(data)) is None:
                        break
                    position, lost = position + 1, True  # its length is wrong: more records follow
                else:
                    position = _extend(runs, data, position, size, framing)
            elif position + framing.reach > len(data) and not ended:
                break
            elif runs and (inside := framing.find(data, position - runs[-1][1] + 1, position)) is not None:
                runs[-1][2] -= 1
                skip(skipped, "cut off")
                position = inside
            elif position + framing.header < len(data) and framing.size(data, position + 1):
                position += 1  # a lone byte, such as the Atheros tool's byte-order flag
            else:
                position, lost = position + 1, True
        first, size_of, count = np.array(runs, np.int64).reshape(-1, 3).T
        sizes = np.repeat(size_of, count)
        starts = np.repeat(first, count) + sizes * (np.arange(len(sizes)) - np.repeat(np.cumsum(count) - count, count))
        following = None
        if ended:
            skip(skipped, "damaged" if lost else "cut off", position < len(data))
        elif len(starts) and starts[-1] + sizes[-1] == position and (more or position < len(data)):
            following = position = int(starts[-1])
            starts, sizes = starts[:-1], sizes[:-1]
        if len(starts):
            yield Records(data, starts, sizes, following)
        data = data[position:]


def _extend(runs: list[list[int]], data: bytes, position: int, size: int, framing: Framing) -> int:
    """Add the record at `position` to `runs`, with as many more of its shape as can be checked at once."""
    run = runs[-1] if runs else None
    if run is None or run[1] != size or run[0] + size * run[2] != position:
        runs.append([position, size, 1])
        return position + size
    count = 1
    if run[2] >= _STREAK:
        count = min(32 * run[2], (len(data) - position - framing.header) // size + 1, (len(data) - position) // size)
        shapes = np.ndarray((count, framing.header), np.uint8, data, position, (size, 1))[:, framing.checked]
        count = int((shapes != shapes[0]).any(axis=1).argmax()) or count
    run[2] += count
    return position + size * count

"""FeitCSI files: the firmware's own header for each frame, then 16-bit (real, imaginary) pairs."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from radioprint.capture.csi import intel_ax
from radioprint.capture.csi.batch import Batch, from_pairs, groups, skip
from radioprint.capture.csi.records import Clock, Framing, read_records
from radioprint.capture.csi.tones import PLANS

_HEADER = struct.Struct("<I42x2B4xI")
_VALUES_AT = 272
_KINDS = {1: "legacy", 2: "HT", 3: "VHT", 4: "HE"}


def _size(data: bytes, start: int) -> int:
    size, receivers, streams, tones = _HEADER.unpack_from(data, start)
    sound = 0 < receivers < 5 and 0 < streams < 5 and 48 <= tones <= 4096 and size == 4 * receivers * streams * tones
    return _VALUES_AT + size if sound else 0


_FRAMING = Framing(
    header=_HEADER.size,
    size=_size,
    checked=(0, 1, 2, 3, 46, 47, 52, 53, 54, 55),
    marker=re.compile(rb"[\x01-\x04]{2}.{6}\0\0", re.DOTALL),
    marker_offset=46,
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts with `head` is FeitCSI's.

    The header has no magic number and faint I/Q can imitate one, so it must open the file or be followed by another.
    """
    start = _FRAMING.find(head, 0, 1 << 15)
    if start is None:
        return False
    following = start + _size(head, start)
    return _FRAMING.find(head, following, following + 1) is not None or (start == 0 and len(head) < 2 * following)


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's frames, block by block."""
    clock = Clock()
    for records in read_records(stream, _FRAMING, skipped):
        starts = records.starts
        sender, time = records.addresses(starts + 68), clock.seconds(records.integers(starts + 88, "<u4"))
        shape = records.values(starts + 46, "u1"), records.values(starts + 47, "u1"), records.values(starts + 52, "<u4")
        block = []
        for (receivers, streams, tones, modulation), rows in groups(*shape, records.values(starts + 93, "u1") & 7):
            kind = _KINDS.get(modulation)
            if kind is None or (bandwidth := intel_ax.bandwidth_of(kind, tones)) is None:
                skip(skipped, "unsupported frame format", len(rows))
                continue
            pairs = records.table(starts[rows] + _VALUES_AT, 4 * receivers * streams * tones).view("<i2")
            csi = intel_ax.arrange(from_pairs(pairs).reshape(len(rows), -1, tones), kind, bandwidth)
            block.append(
                Batch(
                    csi=csi,
                    subcarriers=PLANS[kind, bandwidth],
                    position=rows,
                    chains=np.repeat(np.arange(receivers), streams),
                    bandwidth=bandwidth,
                    kind=kind,
                    sender=sender[rows],
                    time=time[rows],
                )
            )
        yield block

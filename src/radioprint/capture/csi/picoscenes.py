"""PicoScenes files: for each frame, named and versioned segments, then the 802.11 frame itself."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import Batch, groups, skip
from radioprint.capture.csi.picoscenes_cards import Shape, decode
from radioprint.capture.csi.records import Framing, Records, read_records
from radioprint.capture.csi.tones import SPACING

_HEADER = struct.Struct("<2I")
_MAGIC = 0x20150315
_KINDS = {0: "legacy", 1: "HT", 2: "VHT", 3: "HE", 4: "HE"}
_CSI_VERSIONS = {  # offsets in the CSI segment: frame format, antenna order, subcarrier offset, values
    1: (2, 30, None, 35),
    2: (2, 30, 31, 37),
    3: (2, 32, 33, 39),
    4: (3, 33, 34, 40),
}


def _size(data: bytes, start: int) -> int:
    size, magic = _HEADER.unpack_from(data, start)
    return 4 + size if magic == _MAGIC and 16 <= size < 1 << 26 else 0


_FRAMING = Framing(
    header=_HEADER.size,
    size=_size,
    checked=tuple(range(_HEADER.size)),
    marker=re.compile(re.escape(struct.pack("<I", _MAGIC)) + rb"(?=[\x01-\x09]\0[^\0])"),
    marker_offset=4,
)


def recognises(head: bytes) -> bool:
    """Whether a file that starts with `head` is PicoScenes'."""
    return _FRAMING.recognises(head) and b"RxSBasic" in head


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's frames, block by block."""
    for records in read_records(stream, _FRAMING, skipped):
        yield list(_batches(records, skipped))


def _segments(records: Records, names: list[bytes]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(names, 3, frames) the version, start and size of each named segment's body, 0 where a frame lacks it;
    and where each frame's segments end, past its own end if they are damaged."""
    ends, count = records.starts + records.sizes, records.integers(records.starts + 10, "u1")
    position = records.starts + np.where(records.values(records.starts + 8, "<u2") == 1, 11, 13)
    found = np.zeros((len(names), 3, len(ends)), np.int64)
    for number in range(count.max()):
        rows = np.flatnonzero((count > number) & (position <= ends))
        start = position[rows]
        body = start + 7 + records.integers(start + 4, "u1")
        end = start + 4 + records.integers(start, "<u4")
        position[rows] = np.where(body <= end, end, ends[rows] + 1)
        for name, slot in zip(names, found, strict=True):
            match = (records.values(start + 5, f"S{len(name)}") == name) & (body - start - 7 <= len(name) + 1)
            slot[:, rows[match]] = records.integers(body[match] - 2, "<u2"), body[match], (end - body)[match]
    return found, position


def _batches(records: Records, skipped: Counter[str]) -> Iterator[Batch]:
    ((versions, bodies, sizes), (basic_version, basic, _)), packet = _segments(records, [b"CSI", b"RxSBasic"])
    ends = records.starts + records.sizes
    damaged = (packet > ends) | (basic == 0) | ((bodies > 0) & (sizes < 40))
    packet += 4 * (
        records.values(records.starts + 8, "<u2") > 1
    )  # later frames hold several packets, each after its size
    sender = records.senders(packet, ends - packet)
    current = basic_version >= 4  # which added the system's clock
    time = np.where(current, records.values(basic + 10, "<u8") / 1e9, records.values(basic + 2, "<u8") / 1e6)
    tuned = 1e6 * records.values(basic + np.where(current, 18, 10), "<u2")
    for (version, broken), frames in groups(versions, damaged):
        if broken or version not in _CSI_VERSIONS:
            reason = "damaged" if broken else f"unknown CSI segment version {version}" if version else "no CSI"
            skip(skipped, reason, len(frames))
            continue
        format_at, antennas_at, offset_at, values_at = _CSI_VERSIONS[version]
        body = bodies[frames]
        card = records.values(body, "<u2")
        carrier = records.values(body + format_at + 3, "<u8").astype(np.float64)
        offset = np.zeros(len(body)) if offset_at is None else records.values(body + offset_at, "<i2")
        columns = (
            records.values(body + format_at, "u1"),
            np.where(card, card, records.values(basic[frames], "<u2")),
            records.values(body + format_at + 1, "<u2"),
            records.values(body + format_at + 23, "<u2"),
            *(records.values(body + at, "u1") for at in (format_at + 25, format_at + 26, antennas_at)),
            sizes[frames] - values_at,
        )
        for (frame_format, *numbers), rows in groups(*columns):
            kind, shape, chosen = _KINDS.get(frame_format), Shape(*numbers), frames[rows]
            spacing = SPACING / 4 if kind == "HE" else SPACING
            frequency = np.where(carrier[rows], carrier[rows], tuned[chosen]) + spacing * offset[rows]
            unread = len(rows)
            for part in decode(records.table(body[rows] + values_at, shape.size), kind, shape) if kind else ():
                unread -= len(part.position)
                at = part.position
                yield replace(
                    part, position=chosen[at], sender=sender[chosen[at]], time=time[chosen[at]], frequency=frequency[at]
                )
            skip(skipped, "unsupported card or frame format", unread)

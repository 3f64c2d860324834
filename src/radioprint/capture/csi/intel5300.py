"""Logs of the Linux 802.11n CSI Tool, for the Intel 5300."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import Batch, from_pairs, groups
from radioprint.capture.csi.records import Clock, Framing, Records, read_records
from radioprint.capture.csi.tones import GROUPED

_CSI, _RADIO_STATUS, _PACKET = 0xBB, 0xC0, 0xC1
_HEADER = struct.Struct("<3B8x2B6xH")
_VALUES_AT = 23
_WIDE = 0x800


def packed_size(chains: int) -> int:
    """Bytes of CSI for so many pairs of receive chain and transmit stream."""
    return 60 * chains + 12


def unpack(
    packed: NDArray[np.uint8], receivers: int, streams: int, antennas: int
) -> tuple[NDArray[np.complex64], NDArray[np.int64]]:
    """(frames, chains, 30) CSI in antenna order, and each chain's antenna.

    Each subcarrier has three spare bits and then 8-bit (real, imaginary) pairs, strongest receiver first.
    `antennas` gives each receiver's antenna in two bits.
    """
    antenna = antennas >> 2 * np.arange(receivers) & 3
    if len(set(antenna)) < receivers or antenna.max() > 2:
        antenna = np.arange(receivers)
    chain = (np.argsort(antenna)[:, None] * streams + np.arange(streams)).ravel()
    bit = (16 * chain[:, None, None] + np.arange(30)[:, None] * (3 + 16 * len(chain)) + (3, 11)).reshape(len(chain), -1)
    byte = np.ascontiguousarray(packed.T)  # whole rows are far quicker to gather than single bytes
    shift = (bit & 7).astype(np.uint8)[..., None]
    values = (byte[bit >> 3] >> shift | byte[(bit >> 3) + 1] * (np.uint8(128) >> shift) * np.uint8(2)).view(np.int8)
    return from_pairs(values.transpose(2, 0, 1)), np.repeat(np.sort(antenna), streams)


def _size(data: bytes, start: int) -> int:
    high, low, code, receivers, streams, packed = _HEADER.unpack_from(data, start)
    size = 2 + (high << 8 | low)
    if code == _CSI:
        sound = (
            0 < receivers < 4 and 0 < streams < 4 and packed == packed_size(receivers * streams) == size - _VALUES_AT
        )
        return size if sound else 0
    return size if code in (_RADIO_STATUS, _PACKET) and 3 < size < 8192 else 0


_FRAMING = Framing(
    header=_HEADER.size,
    size=_size,
    checked=(0, 1, 2, 11, 12, 19, 20),
    marker=re.compile(rb"\xbb.{8}[\x01-\x03]{2}", re.DOTALL),
    marker_offset=2,
)
recognises = _FRAMING.recognises


class _Senders:
    """Finds each CSI record's sender in the packet logged next to it, on the side that the log's start shows."""

    def __init__(self) -> None:
        self._packet_first: bool | None = None
        self._previous = -1

    def of(self, records: Records) -> NDArray[np.int64]:
        starts = records.starts if records.following is None else np.append(records.starts, records.following)
        code = records.integers(starts + 2, "u1")
        if self._packet_first is None:
            self._packet_first = bool(code[0] != _CSI)
        named = np.full(len(records.starts) + 2, -1)
        packets = np.flatnonzero(code == _PACKET)
        named[0] = self._previous
        if len(packets):
            named[1 + packets] = records.senders(starts[packets] + 3, records.integers(starts[packets], ">u2") - 1)
        self._previous = int(named[-2])
        return named[:-2] if self._packet_first else named[2:]


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's frames, block by block."""
    clock, senders = Clock(), _Senders()
    for records in read_records(stream, _FRAMING, skipped):
        with_csi = records.integers(records.starts + 2, "u1") == _CSI
        starts, sender = records.starts[with_csi], senders.of(records)[with_csi]
        time = clock.seconds(records.integers(starts + 3, "<u4"))
        shape = [records.integers(starts + offset, "u1") for offset in (11, 12, 18)]
        block = []
        for (receivers, streams, antennas, wide), rows in groups(*shape, records.integers(starts + 21, "<u2") & _WIDE):
            packed = records.table(starts[rows] + _VALUES_AT, packed_size(receivers * streams))
            csi, chains = unpack(packed, receivers, streams, antennas)
            bandwidth = 40 if wide else 20
            block.append(
                Batch(
                    csi=csi,
                    subcarriers=GROUPED[bandwidth],
                    position=rows,
                    chains=chains,
                    bandwidth=bandwidth,
                    kind="HT",
                    sender=sender[rows],
                    time=time[rows],
                )
            )
        yield block

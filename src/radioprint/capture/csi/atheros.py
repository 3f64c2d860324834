"""Logs of the Atheros CSI Tool, in the byte order of the machine that wrote them."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import Batch, from_pairs, groups, skip
from radioprint.capture.csi.records import Clock, Framing, read_records
from radioprint.capture.csi.tones import PLANS

BANDWIDTHS = {56: 20, 114: 40}
"""MHz by the number of subcarriers."""

_HEADER_SIZE = 27


def packed_size(tones: int, chains: int) -> int:
    """Bytes of CSI for so many subcarriers, and pairs of receive chain and transmit stream."""
    return tones * chains * 20 // 8


def unpack(
    packed: NDArray[np.uint8], tones: int, receivers: int, streams: int
) -> tuple[NDArray[np.complex64], NDArray[np.int64]]:
    """(frames, chains, tones) CSI, and each chain's receiver.

    Values are 10-bit (imaginary, real) pairs, by subcarrier, then stream, then receiver.
    """
    value = np.arange(tones * streams * receivers).reshape(tones, streams, receivers).T
    bit = (20 * value[..., None] + (10, 0)).reshape(receivers * streams, -1)
    byte = np.ascontiguousarray(packed.T)  # whole rows are far quicker to gather than single bytes
    word = byte[1:] * np.uint16(256) + byte[:-1]
    values = (word[bit >> 3] * (64 >> (bit & 7)).astype(np.uint16)[..., None]).view(np.int16) >> 6
    return from_pairs(values.transpose(2, 0, 1)), np.repeat(np.arange(receivers), streams)


class Atheros:
    """The format in one byte order: "<" or ">"."""

    def __init__(self, order: str) -> None:
        self._order = order
        self._header = struct.Struct(order + "H8xH6x3B4xH")
        self._framing = Framing(
            header=_HEADER_SIZE,
            size=self._size,
            checked=(0, 1, 10, 11, 18, 19, 20, 25, 26),
            marker=re.compile(rb"[\x38\x72][\x01-\x03]{2}"),
            marker_offset=18,
        )
        self.recognises = self._framing.recognises

    def _size(self, data: bytes, start: int) -> int:
        size, packed, tones, receivers, streams, payload = self._header.unpack_from(data, start)
        if size + 2 != _HEADER_SIZE + packed + payload:
            return 0
        if tones in BANDWIDTHS and 0 < receivers < 4 and 0 < streams < 4:
            sound = not packed or 0 <= packed - packed_size(tones, receivers * streams) < 4
        else:
            sound = not packed
        return size + 2 if sound else 0

    def parse(self, stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
        """The stream's frames, block by block."""
        clock, u16 = Clock(), self._order + "u2"
        for records in read_records(stream, self._framing, skipped):
            packed = records.integers(records.starts + 10, u16)
            skip(skipped, "no CSI", (packed == 0).sum())
            starts, packed = records.starts[packed > 0], packed[packed > 0]
            time = clock.seconds(records.integers(starts + 2, self._order + "u8") & 0xFFFFFFFF)
            frequency = records.values(starts + 12, u16).astype(np.float64) * 1e6
            sender = records.senders(starts + _HEADER_SIZE + packed, records.integers(starts + 25, u16))
            block = []
            for (tones, receivers, streams), rows in groups(
                *(records.values(starts + at, "u1") for at in (18, 19, 20))
            ):
                values = records.table(starts[rows] + _HEADER_SIZE, packed_size(tones, receivers * streams))
                csi, chains = unpack(values, tones, receivers, streams)
                block.append(
                    Batch(
                        csi=csi,
                        subcarriers=PLANS["HT", BANDWIDTHS[tones]],
                        position=rows,
                        chains=chains,
                        bandwidth=BANDWIDTHS[tones],
                        kind="HT",
                        sender=sender[rows],
                        time=time[rows],
                        frequency=frequency[rows],
                    )
                )
            yield block

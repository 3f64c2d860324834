"""Nexmon CSI: UDP packets in a pcap file, one for each frame, core and stream."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import Batch, from_pairs, groups, skip
from radioprint.capture.csi.nexmon_layout import Layouts
from radioprint.capture.csi.records import Framing, Records, named_senders, read_records
from radioprint.capture.csi.tones import PLANS, SPACING, channel_frequency, interpolate, pilot_columns

_PCAP = {  # magic number: byte order, clock ticks a second
    b"\xd4\xc3\xb2\xa1": ("<", 1e6),
    b"\xa1\xb2\xc3\xd4": (">", 1e6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e9),
    b"\xa1\xb2\x3c\x4d": (">", 1e9),
}
_LINK_HEADERS = {1: 14, 101: 0, 113: 16, 228: 0, 276: 20}  # Ethernet, raw IP, and tcpdump's "any" interface
_RECORD_HEADER, _IP_AND_UDP, _NEXMON_HEADER = 16, 28, 18
_UDP = 17
_CACHED_PACKETS = 256  # few enough for many passes over them to stay in the processor's cache
_INTEGER_CHIPS = (1, 101)  # BCM4339, BCM43455c0
_FLOAT_CHIPS = {3: (9, 5), 0xDEAD: (9, 5), 103: (12, 6), 106: (12, 6), 0xE834: (12, 6)}
"""Bits of mantissa and exponent by the chip numbers of the BCM4358 and BCM4366c0."""


def recognises(head: bytes) -> bool:
    """Whether `head` starts a pcap file."""
    return head[:4] in _PCAP


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's packets, block by block. Other traffic in the file is passed over."""
    header = stream.read(24)
    if len(header) < 24 or not recognises(header):
        return
    order, ticks = _PCAP[header[:4]]
    link = _LINK_HEADERS.get(struct.unpack_from(order + "I", header, 20)[0] & 0xFFFF)
    if link is None:
        return
    payload_at = _RECORD_HEADER + link + _IP_AND_UDP
    layouts = Layouts()
    for records in read_records(stream, _framing(order, payload_at), skipped):
        starts, sizes = records.starts, records.sizes
        ours = (sizes >= payload_at + 2) & (records.values(starts + payload_at, "<u2") == 0x1111)
        named = records.values(starts + _RECORD_HEADER + 6, "S6") == b"NEXMON"
        ours &= named | (records.values(starts + _RECORD_HEADER + link + 9, "u1") == _UDP)
        whole = records.integers(starts + 12, order + "u4") <= sizes - _RECORD_HEADER
        skip(skipped, "cut off by tcpdump's snapshot length", (ours & ~whole).sum())
        starts, sizes = starts[ours & whole], sizes[ours & whole]
        time = records.values(starts, order + "u4") + records.values(starts + 4, order + "u4") / ticks
        bins = (sizes - payload_at - _NEXMON_HEADER) // 32 * 8  # some drivers append a few bytes
        yield list(_batches(records, starts + payload_at, bins, time, layouts, skipped))


def _framing(order: str, payload_at: int) -> Framing:
    lengths = struct.Struct(order + "8x2I")

    def size(data: bytes, start: int) -> int:
        kept, sent = lengths.unpack_from(data, start)
        return _RECORD_HEADER + kept if 14 <= kept <= sent <= 1 << 18 and (kept == sent or kept <= 1518) else 0

    return Framing(
        header=_RECORD_HEADER,
        size=size,
        checked=tuple(range(8, 16)),
        marker=re.compile(rb"\x11\x11"),
        marker_offset=payload_at,
    )


def _batches(
    records: Records,
    payloads: NDArray[np.int64],
    counts: NDArray[np.int64],
    time: NDArray[np.float64],
    layouts: Layouts,
    skipped: Counter[str],
) -> Iterator[Batch]:
    sender = named_senders(records.integers(payloads + 3, "u1"), records.addresses(payloads + 4))
    selection = records.integers(payloads + 12, "<u2")
    core = (selection | selection >> 8) & 7  # firmware versions differ in which byte they use
    frequency = channel_frequency(records.integers(payloads + 14, "u1"))
    for (count, chip), packets in groups(counts, records.values(payloads + 16, "<u2")):
        if count not in (64, 128, 256, 512):
            skip(skipped, "damaged", len(packets))
            continue
        words = np.roll(records.table(payloads[packets] + _NEXMON_HEADER, 4 * count).view("<i4"), count // 2, axis=1)
        if chip not in _FLOAT_CHIPS and chip not in _INTEGER_CHIPS:  # builds for a Raspberry Pi vary in this number
            fourteen_bits = (np.abs(words.view("<i2").astype(np.int32)) <= 1 << 13).mean(axis=1) > 0.85
            skip(skipped, "unknown chip", (~fourteen_bits).sum())
            packets, words = packets[fourteen_bits], words[fourteen_bits]
        bins = _unpack_floats(words, *_FLOAT_CHIPS[chip]) if chip in _FLOAT_CHIPS else from_pairs(words.view("<i2"))
        for kind, bandwidth, centre, rows in layouts.split(bins, sender[packets]):
            tones, chosen = PLANS[kind, bandwidth], packets[rows]
            csi = (bins if len(rows) == len(bins) else bins[rows]).take(centre + tones, axis=1)
            if kind == "VHT":  # its pilots are not trained for each stream, so their estimates are junk
                pilots = pilot_columns(kind, bandwidth)
                csi[:, pilots] = interpolate(csi, tones, pilots)
            yield Batch(
                csi=csi[:, None],
                subcarriers=tones,
                position=chosen,
                chains=core[chosen, None],
                bandwidth=bandwidth,
                tuned=count * 20 // 64,
                kind=kind,
                sender=sender[chosen],
                time=time[chosen],
                frequency=frequency[chosen] + SPACING * (centre - count // 2),
            )


def _unpack_floats(words: NDArray[np.int32], mantissa: int, exponent: int) -> NDArray[np.complex64]:
    """Two sign-and-magnitude parts with a shared exponent, scaled as Nexmon's tools do: to integers of 11 bits."""
    values = np.empty(words.shape, np.complex64)
    for start in range(0, len(words), _CACHED_PACKETS):
        packed, out = words[start : start + _CACHED_PACKETS], values[start : start + _CACHED_PACKETS].view(np.int32)
        # 2 ** exponent, up to a constant factor, written straight into the bits of a float
        scale = ((packed + (1 << exponent - 1) & (1 << exponent) - 1) + 96 << 23).view(np.float32)
        real, imaginary = (
            (packed >> shift & (1 << mantissa - 1) - 1).astype(np.float32) * scale
            for shift in (exponent + mantissa, exponent)
        )
        largest = np.maximum(real, imaginary).view(np.int32).max(axis=1, keepdims=True).view(np.float32)
        gain = np.ldexp(np.float32(1), 11 - np.frexp(largest)[1])
        for number, part in enumerate((real, imaginary)):
            sign = packed << 32 - exponent - (2 - number) * mantissa & np.int32(-(2**31))
            part *= gain
            np.bitwise_or(np.floor(part, out=part).view(np.int32), sign, out=out[:, number::2])
    return values

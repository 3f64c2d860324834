"""Serial logs and CSV files from an ESP32: `CSI_DATA`, some columns, then a list of (imaginary, real) integers."""

import re
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi import records
from radioprint.capture.csi.batch import Batch, groups, skip, to_complex
from radioprint.capture.csi.esp32_layout import UNSAID, fields
from radioprint.capture.csi.tones import channel_frequency, interpolate

_ADDRESS = rb"(?:[0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}"
_START = re.compile(rb'CSI_DATA"? *[,;\t]')
_SIGN = re.compile(_START.pattern + rb"[^\r\n]{0,300}?(?:\[|" + _ADDRESS + rb")")
_HEADER = re.compile(rb'mac"? *[,;\t] *"?(rssi\b[^\[]*)', re.IGNORECASE)
_LINE = re.compile(rb"[^\[]*?(" + _ADDRESS + rb')"? *[,;\t]([^\[]*)\[([-0-9 ,]*)\]')
_TO_COMMAS = bytes.maketrans(b";\t", b",,")
_LONGEST_LINE = 1 << 16
_DIGITS = 5

_WANTED = (b"sig_mode", b"bandwidth", b"secondary_channel", b"channel", b"local_timestamp", b"first_word")
_OLDER = (
    b"rssi rate sig_mode mcs bandwidth smoothing not_sounding aggregation stbc fec_coding sgi noise_floor ampdu_cnt "
    b"channel secondary_channel local_timestamp ant sig_len rx_state "
)
_COLUMN_SETS = (  # what follows the address
    _OLDER + b"real_time_set real_timestamp len",  # ESP32-CSI-Tool
    _OLDER + b"len first_word",  # esp-csi
    _OLDER + b"agc_gain fft_gain len first_word",
    b"rssi rate noise_floor fft_gain agc_gain channel local_timestamp sig_len rx_state len first_word",  # C5, C6
)
_KINDS = {0: "legacy", 1: "HT", 3: "VHT"}


def recognises(head: bytes) -> bool:
    """Whether `head` holds a CSI line, or the header of a log that has none yet."""
    return bool(_SIGN.search(head)) or (head.startswith(b"type,") and b",mac,rssi," in head[:100])


class _Columns:
    """Reads a line's columns by the log's header, or else as the known set with that many."""

    def __init__(self) -> None:
        self._places: dict[int, list[int | None]] = {}
        self._familiar = False
        for names in _COLUMN_SETS:
            self._learn(names.split())

    def _learn(self, names: list[bytes]) -> None:
        self._places[len(names)] = [names.index(name) if name in names else None for name in _WANTED]

    def header(self, text: bytes) -> None:
        names = _cells(text.lower().replace(b"first_word_invalid", b"first_word"))
        last = next((place for place, name in enumerate(names) if name in (b"data", b"csi_data", b"csi")), None)
        if last is not None:
            self._learn(names[:last])
            self._familiar = True

    def read(self, text: bytes) -> list[int] | None:
        """The `_WANTED` values; None if the line is broken."""
        cells = _cells(text)[:-1]
        places = self._places.get(len(cells))
        if places is None:  # someone's own firmware, unless other lines show that this one lost a part
            return None if self._familiar else [UNSAID] * len(_WANTED)
        self._familiar = True
        try:
            return [UNSAID if place is None else int(cells[place]) & 0xFFFFFFFF for place in places]
        except ValueError:
            return None


def _cells(text: bytes) -> list[bytes]:
    return text.translate(_TO_COMMAS, b'" ').split(b",")


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's frames, block by block. Lines without `CSI_DATA` are passed over."""
    columns, clock = _Columns(), records.Clock()
    for lines in _lines(stream):
        rows, lists = [], []
        for line in lines:
            before, *pieces = _START.split(line)  # a lost line end joins two
            if not pieces or b"rssi" in before.lower():
                if header := _HEADER.search(line):
                    columns.header(header[1])
                    continue
                skip(skipped, "broken line", not pieces and line.rstrip(b'" ').endswith(b"]") and _is_tail(line))
            for piece in pieces:
                if (match := _LINE.match(piece)) and (cells := columns.read(match[2])) is not None:
                    rows.append([int(match[1].translate(None, b":-"), 16), *cells])
                    lists.append(match[3])
                else:
                    skip(skipped, "broken line")
        if rows:
            yield list(_batches(np.array(rows, np.int64), lists, clock, skipped))


def _is_tail(line: bytes) -> bool:
    """Whether a line without `CSI_DATA` still has a whole list, and so was a frame."""
    return b"[" in line and len(_integers([line.rpartition(b"[")[2]])[0]) >= 100


def _lines(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    rest = b""
    while more := stream.read1(records.BLOCK_BYTES):
        data = rest + more
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE:
            end = max(data.rfind(b"CSI_DATA"), len(data) - _LONGEST_LINE)
        rest = data[end:]
        yield data[:end].splitlines()
    yield [rest]


def _integers(lists: list[bytes]) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.bool_]]:
    """All the lists' integers in a row, how many each list has, and whether each is well formed."""
    text = np.frombuffer(b" " * (_DIGITS + 1) + b" ".join(lists) + b" ", np.uint8)
    bounds = _DIGITS + 1 + np.cumsum([len(item) + 1 for item in lists])
    digit, minus = text - np.uint8(ord("0")), text == ord("-")
    numeric = digit < 10
    edges = np.flatnonzero(numeric[1:] != numeric[:-1])
    before, last = edges[::2], edges[1::2]
    length = last - before
    values = digit[last].astype(np.int32)
    for place in range(1, min(_DIGITS, length.max(initial=0))):
        values += (digit[last - place] * (length > place)).astype(np.int32) * 10**place
    values *= 1 - 2 * minus[before].astype(np.int32)
    stray = 1 + np.flatnonzero(minus[1:-1] & (numeric[:-2] | ~numeric[2:]))
    sound = np.ones(len(lists), bool)
    sound[np.searchsorted(bounds, np.r_[stray, last[length > _DIGITS]], side="right")] = False
    return values, np.diff(np.searchsorted(last, bounds), prepend=0), sound


def _batches(
    table: NDArray[np.int64], lists: list[bytes], clock: records.Clock, skipped: Counter[str]
) -> Iterator[Batch]:
    sender, mode, wide, secondary, channel, ticks, first_word = table.T
    integers, counts, sound = _integers(lists)
    firsts = np.cumsum(counts) - counts
    time = np.zeros(len(table))
    time[ticks != UNSAID] = clock.seconds(ticks[ticks != UNSAID])
    bandwidths = np.select([wide == UNSAID, wide == 0], [UNSAID, 20], 40)
    shapes = counts * sound * (counts % 2 == 0), mode, bandwidths, secondary, channel == UNSAID, ticks == UNSAID
    for (count, sig_mode, bandwidth, side, no_channel, no_time), lines in groups(*shapes):
        pairs = integers[firsts[lines, None] + np.arange(count)]
        values = to_complex(pairs[:, 1::2], pairs[:, ::2])
        found = list(fields(values, bandwidth, side))
        skip(skipped, "broken line", 0 if found else len(lines))
        for field, rows in found:
            chosen, csi = lines[rows], values[rows][:, field.columns]
            if field.zero == 0:  # the first four bytes, which can be junk, hold subcarriers 0 and 1
                junk = np.where(first_word[chosen] == UNSAID, values[rows, 0] != 0, first_word[chosen] != 0)
                column = np.flatnonzero(field.tones == 1)
                csi[np.ix_(junk, column)] = interpolate(csi[junk], field.tones, column)
            shift = {1: 10e6, 2: -10e6}.get(side, 0) if field.bandwidth == 40 else 0
            yield Batch(
                csi=csi[:, None],
                subcarriers=field.tones,
                position=chosen,
                bandwidth=field.bandwidth if bandwidth == UNSAID else bandwidth,
                kind=_KINDS.get(sig_mode, field.kind),
                sender=sender[chosen],
                time=None if no_time else time[chosen],
                frequency=None if no_channel else channel_frequency(channel[chosen]) + shift,
            )

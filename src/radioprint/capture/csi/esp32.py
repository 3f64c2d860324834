"""Serial logs and CSV files from an ESP32: `CSI_DATA`, some columns, then a list of (imaginary, real) integers."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from operator import itemgetter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from radioprint.capture.csi import records
from radioprint.capture.csi.batch import Batch, groups, skip, to_complex
from radioprint.capture.csi.esp32_layout import UNSAID, fields
from radioprint.capture.csi.tones import channel_frequency, interpolate

_ADDRESS = rb"(?:[0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}"
_START = re.compile(rb'CSI_DATA"? *[,;\t]')
_SIGN = re.compile(_START.pattern + rb"[^\r\n]{0,300}?(?:\[|" + _ADDRESS + rb")")
_HEADER = re.compile(rb'mac"? *([,;\t])( *"?rssi\b[^\[]*)', re.IGNORECASE)
_FROM_ADDRESS = re.compile(rb"(" + _ADDRESS + rb')"? *([,;\t])')
_QUOTED = re.compile(rb'"[^"]*"')
_GROUPED = re.compile(rb"-?\d{1,3}(?:(?:\.|\xc2\xa0|\xe2\x80\xaf)\d{3})+")  # thousands, as a spreadsheet shows them
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as PowerShell saves; all that is read is ASCII with zeros between
_LONGEST_LINE = 1 << 16
_LONGEST_COLUMNS = 300
_DIGITS = 5

_WANTED = (b"sigmode", b"bandwidth", b"secondarychannel", b"channel", b"localtimestamp", b"firstword")
_TICKS = _WANTED.index(b"localtimestamp")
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
    if head.startswith(_UTF16):
        head = head[2:].replace(b"\0", b"")
    return bool(_SIGN.search(head)) or (
        head.removeprefix(codecs.BOM_UTF8).startswith(b"type,") and b",mac,rssi," in head[:100]
    )


class _Columns:
    """Reads a line's columns by the log's header, or else as the known set with that many."""

    def __init__(self) -> None:
        self._pickers: dict[int, Callable[[list[bytes]], tuple[bytes, ...]]] = {}
        self._familiar = False
        for names in _COLUMN_SETS:
            self._learn(names.split())

    def _learn(self, names: list[bytes]) -> None:
        names = [name.replace(b"_", b"") for name in names]
        self._pickers[len(names)] = itemgetter(*(names.index(name) if name in names else -1 for name in _WANTED))

    def header(self, separator: bytes, text: bytes) -> None:
        names = _cells(text.lower().replace(b"first_word_invalid", b"first_word"), separator)
        last = next(
            (place for place, name in enumerate(names) if name in (b"data", b"csi_data", b"csidata", b"csi")), None
        )
        if last is not None:
            self._learn(names[:last])
            self._familiar = True

    def read(self, separator: bytes, text: bytes) -> list[float] | None:
        """The `_WANTED` values; None if the line is broken."""
        cells = _cells(text, separator)
        pick = self._pickers.get(len(cells) - 1)
        if pick is None:  # someone's own firmware, unless other lines show that this one lost a part
            return None if self._familiar else [float(UNSAID)] * len(_WANTED)
        self._familiar = True
        cells[-1] = b"-1"  # UNSAID, in the empty cell that the list starts in
        wanted = list(pick(cells))
        if not wanted[_TICKS].isdigit() and _GROUPED.fullmatch(wanted[_TICKS]):
            wanted[_TICKS] = re.sub(rb"[^-\d]", b"", wanted[_TICKS])
        try:
            return list(map(float, wanted))
        except ValueError:
            return None


def _cells(text: bytes, separator: bytes) -> list[bytes]:
    """A comma inside a cell, which a spreadsheet puts in numbers, becomes a point."""
    if separator != b",":
        text = text.replace(b",", b".")
    elif text.count(b'"') > 1:
        text = _QUOTED.sub(lambda cell: cell[0].replace(b",", b"."), text)
    return text.translate(None, b'" ').split(separator)


def parse(stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[list[Batch]]:
    """The stream's frames, block by block. Lines without `CSI_DATA` are passed over."""
    columns, clock = _Columns(), records.Clock()
    for lines in _lines(stream):
        rows, lists = [], []
        for line in lines:
            before, *pieces = _START.split(line)  # a lost line end joins two
            if before or not pieces:
                if header := _HEADER.search(line, 0, len(before) + 9):
                    columns.header(header[1], header[2])
                    continue
                skip(skipped, "broken line", not pieces and line.rstrip(b'" ').endswith(b"]") and _is_tail(line))
            for piece in pieces:
                opening, closing = piece.find(b"[", 0, _LONGEST_COLUMNS), piece.find(b"]")
                address = _FROM_ADDRESS.search(piece, 0, opening) if 0 < opening < closing else None
                if address and (cells := columns.read(address[2], piece[address.end() : opening])) is not None:
                    rows.append([int(address[1].translate(None, b":-"), 16), *cells])
                    lists.append(piece[opening + 1 : closing])
                else:
                    skip(skipped, "broken line")
        if rows:
            table = (
                np.nan_to_num(rows, nan=UNSAID).clip(-(2**48), 2**48).astype(np.int64)
            )  # garbled numbers can be huge
            yield list(_batches(table, lists, clock, skipped))


def _is_tail(line: bytes) -> bool:
    """Whether a line without `CSI_DATA` still has a whole list, and so was a frame."""
    return b"[" in line and len(_integers([line.rpartition(b"[")[2]])[0]) >= 100


def _lines(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    rest = stream.read(2)
    padding = b"\0" * (rest in _UTF16)
    while (more := records.read_block(stream)) != b"":
        data = rest + (more or b"").translate(None, padding)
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
    values = digit.take(last).astype(np.int32)
    for place in range(1, min(_DIGITS, length.max(initial=0))):
        values += (digit.take(last - place) * (length > place)).astype(np.int32) * 10**place
    values *= 1 - 2 * minus.take(before).astype(np.int32)
    allowed = numeric | (text == ord(" ")) | (text == ord(","))
    stray = 1 + np.flatnonzero(~(allowed[1:-1] | (minus[1:-1] & ~numeric[:-2] & numeric[2:])))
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
    time[ticks != UNSAID] = clock.seconds(ticks[ticks != UNSAID] % 2**32)  # some firmware prints it signed
    bandwidths = np.select([wide == UNSAID, wide == 0], [UNSAID, 20], 40)
    shapes = counts * sound * (counts % 2 == 0), mode, bandwidths, secondary, channel == UNSAID, ticks == UNSAID
    for (count, sig_mode, bandwidth, side, no_channel, no_time), lines in groups(*shapes):
        pairs = sliding_window_view(integers, count)[firsts[lines]]
        # Early versions of ESP32-CSI-Tool print the signed bytes as 0 to 255.
        unsigned = (pairs.min(axis=1, initial=0) == 0) & (pairs.max(axis=1, initial=0) < 256)
        pairs[unsigned] = pairs[unsigned].astype(np.int8)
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

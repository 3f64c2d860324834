"""The values of a PicoScenes CSI segment, which are in each card's own format."""

import struct
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi import atheros, intel5300, intel_ax
from radioprint.capture.csi.batch import Batch, to_complex
from radioprint.capture.csi.tones import GROUPED, PLANS


class Shape(NamedTuple):
    """What the segment's header says of its values."""

    card: int
    bandwidth: int
    tones: int
    streams: int
    receivers: int
    antennas: int
    size: int


def decode(values: NDArray[np.uint8], kind: str, shape: Shape) -> Iterator[Batch]:
    """The CSI in (frames, bytes), leaving out frames whose bytes do not fit their header or whose card is unknown."""
    if 0 < shape.receivers <= 8 and shape.card in _CARDS:
        yield from _CARDS[shape.card](values, kind, shape)


def _intel_ax(values: NDArray[np.uint8], kind: str, shape: Shape) -> Iterator[Batch]:
    bandwidth = intel_ax.bandwidth_of(kind, shape.tones)
    if bandwidth and 0 < shape.size == 4 * shape.tones * shape.streams * shape.receivers:
        pairs = values.view("<i2").reshape(len(values), -1, shape.tones, 2)
        yield Batch(
            csi=intel_ax.arrange(to_complex(pairs[..., 1], pairs[..., 0]), kind, bandwidth),
            subcarriers=PLANS[kind, bandwidth],
            position=np.arange(len(values)),
            chains=np.repeat(np.arange(shape.receivers), shape.streams),
            bandwidth=bandwidth,
            kind=kind,
        )


def _intel5300(values: NDArray[np.uint8], kind: str, shape: Shape) -> Iterator[Batch]:
    streams = shape.size // 60 // shape.receivers  # the header's count leaves out extra sounding streams
    if (
        shape.bandwidth in GROUPED
        and 0 < streams < 5
        and shape.size >= intel5300.packed_size(shape.receivers * streams)
    ):
        csi, chains = intel5300.unpack(values, shape.receivers, streams, shape.antennas)
        yield Batch(
            csi=csi,
            subcarriers=GROUPED[shape.bandwidth],
            position=np.arange(len(values)),
            chains=chains,
            bandwidth=shape.bandwidth,
            kind="HT",
        )


def _qca9300(values: NDArray[np.uint8], kind: str, shape: Shape) -> Iterator[Batch]:
    bandwidth = atheros.BANDWIDTHS.get(shape.tones)
    if bandwidth and 0 < (streams := shape.size // atheros.packed_size(shape.tones, shape.receivers)) < 5:
        csi, chains = atheros.unpack(values, shape.tones, shape.receivers, streams)
        yield Batch(
            csi=csi,
            subcarriers=PLANS["HT", bandwidth],
            position=np.arange(len(values)),
            chains=chains,
            bandwidth=bandwidth,
            kind="HT",
        )


def _sdr(values: NDArray[np.uint8], kind: str, shape: Shape) -> Iterator[Batch]:
    """Subcarrier numbers, then a matrix of subcarriers × streams × receivers × estimates with its own header."""
    matrix = 2 * shape.tones
    alike: dict[bytes, list[int]] = {}
    for row, frame in enumerate(values if 0 < matrix < shape.size - 5 else ()):
        header = matrix + 9 + int(frame[matrix + 4]) * (8 if frame[matrix + 3] == ord("2") else 4)
        alike.setdefault(frame[:header].tobytes(), []).append(row)
    for head, rows in alike.items():
        axes = head[matrix + 4]
        dtype = {b"CD": "<c16", b"CF": "<c8"}.get(head[-4:-2])
        if dtype is None or len(head) >= shape.size or not 0 < axes <= 4:
            continue
        sizes = struct.unpack_from(f"<{axes}{'Q' if head[matrix + 3] == ord('2') else 'I'}", head, matrix + 5)
        numbers = np.frombuffer(head, "<i2", shape.tones).astype(np.int64)
        if sizes[0] != shape.tones or prod(sizes) * np.dtype(dtype).itemsize != shape.size - len(head):
            continue
        numbers -= (numbers[0] + numbers[-1]) // 2
        if (np.diff(numbers) <= 0).any() or len(numbers) < 2:
            continue
        cells = np.arange(prod(sizes)).reshape((*sizes, 1, 1, 1)[:4], order="C" if head[-1:] == b"R" else "F")
        cells = cells[numbers != 0, :, :, 0].T  # receivers × streams × subcarriers
        with np.errstate(over="ignore", invalid="ignore"):
            csi = values[rows, len(head) :].view(dtype)[:, cells.reshape(-1, cells.shape[2])].astype(np.complex64)
        yield Batch(
            csi=csi,
            subcarriers=numbers[numbers != 0],
            position=np.array(rows),
            chains=np.repeat(np.arange(len(cells)), cells.shape[1]),
            bandwidth=shape.bandwidth,
            kind=kind,
        )


_CARDS = {0x2000: _intel_ax, 0x2100: _intel_ax, 0x5300: _intel5300, 0x9300: _qca9300, 0x1234: _sdr, 0x1000: _sdr}

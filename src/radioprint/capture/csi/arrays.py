"""CSI that is already an array."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radioprint.capture.csi.batch import Batch, assemble
from radioprint.capture.csi.tones import GROUPED, PLANS, Tones, mirrored
from radioprint.capture.frames import CsiCapture, Frames
from radioprint.errors import RadioprintError

BLOCK_VALUES = 1 << 18
_LARGEST_FRAME = 1 << 20
_FRAMES_JUDGED = 256
_FFT_PLANS = {64: ("HT", 20), 128: ("HT", 40), 256: ("VHT", 80), 512: ("VHT", 160), 1024: ("HE", 80), 2048: ("HE", 160)}
_STANDARD = [*((width, plan) for (_, width), plan in PLANS.items()), *GROUPED.items()]

Slices = Callable[[int], Generator[NDArray[Any], None, None]]
"""Yields an array from its start, the given number of frames at a time."""


def from_array(
    csi: ArrayLike, *, subcarriers: ArrayLike | None = None, frequency: ArrayLike | None = None, name: str = "array"
) -> CsiCapture:
    """Wrap a complex array of frames × subcarriers, or frames × chains × subcarriers.

    Without `subcarriers`, the usual counts (52, 56, 114, 242, ...) get their standard numbers, a whole FFT (64, 128,
    ...) loses its guard and DC bins, and any other count is numbered outwards from the centre, leaving out 0.
    `frequency` is in Hz: one value, or one for each frame.

    >>> next(from_array(np.ones((3, 52), complex)).read(Counter())).subcarriers[[0, -1]]
    array([-26,  26])
    """
    values = np.asarray(csi)

    def slices(step: int) -> Generator[NDArray[Any], None, None]:
        return (values[start : start + step] for start in range(0, len(values), step))

    shape, dtype = values.shape, values.dtype
    return array_capture(name, "CSI array", shape, dtype, slices, subcarriers=subcarriers, frequency=frequency)


def array_capture(
    name: str,
    format: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    slices: Slices,
    *,
    subcarriers: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    bandwidth: int | None = None,
) -> CsiCapture:
    """A capture over an array that can be fetched in slices, wherever it is stored."""
    if dtype.kind != "c":
        raise RadioprintError(f"{name}: the CSI is {dtype}, not complex. Give real + 1j * imaginary, not amplitudes.")
    chains_last = len(shape) == 3 and shape[1] > max(16, shape[2])
    if (
        len(shape) not in (2, 3)
        or chains_last
        or shape[-1] < 2
        or min(shape) < 0
        or not 0 < prod(shape[1:]) <= _LARGEST_FRAME
    ):
        raise RadioprintError(
            f"{name}: the CSI has shape {shape}. Give frames × subcarriers, or frames × chains × subcarriers."
        )
    step = max(1, BLOCK_VALUES // prod(shape[1:]))
    hertz = None if frequency is None else _frequencies(name, frequency, shape[0])

    def first_frames() -> NDArray[Any]:
        with closing(slices(max(1, min(_FRAMES_JUDGED, _LARGEST_FRAME // prod(shape[1:]))))) as source:
            return next(source, np.ones(shape[1:])).reshape(-1, shape[-1])

    columns, tones = _layout(name, shape[-1], subcarriers, bandwidth, first_frames)
    fitting = sorted({width for width, plan in _STANDARD if np.array_equal(plan, tones)})
    if bandwidth is not None and fitting and bandwidth not in fitting:
        raise RadioprintError(
            f"{name}: {len(tones)} subcarriers mean {' or '.join(map(str, fitting))} MHz, not {bandwidth} MHz. "
            "Leave out --bandwidth."
        )

    def blocks() -> Iterator[list[Batch]]:
        for number, values in enumerate(slices(step)):
            position = number * step + np.arange(len(values))
            with np.errstate(over="ignore", invalid="ignore"):
                csi = values.take(columns, axis=-1).astype(np.complex64, copy=False)
            yield [
                Batch(
                    csi=csi.reshape(len(values), -1, len(tones)),
                    subcarriers=tones,
                    position=position,
                    bandwidth=bandwidth,
                    frequency=None if hertz is None else hertz[position],
                )
            ]

    def read(skipped: Counter[str]) -> Iterator[Frames]:
        return assemble(blocks(), skipped, all_count=True)

    return CsiCapture(name=name, format=format, read=read)


def _frequencies(name: str, frequency: ArrayLike, frames: int) -> NDArray[np.float64]:
    values = np.asarray(frequency).ravel()
    if values.dtype.kind not in "iuf" or len(values) not in (1, frames):
        raise RadioprintError(f"{name}: `frequency` must be one number in Hz, or one for each of the {frames} frames.")
    return np.broadcast_to(values.astype(np.float64), frames)


def _layout(
    name: str,
    count: int,
    subcarriers: ArrayLike | None,
    bandwidth: int | None,
    first_frames: Callable[[], NDArray[Any]],
) -> tuple[NDArray[np.int64], Tones]:
    """The columns to keep, and their ascending subcarrier numbers."""
    numbers = _usual_numbers(count, bandwidth) if subcarriers is None else _given_numbers(name, subcarriers, count)
    keep = numbers != 0
    if count in _FFT_PLANS and (subcarriers is None or np.array_equal(np.sort(numbers), np.arange(count) - count // 2)):
        with np.errstate(over="ignore", invalid="ignore"):
            level = np.median(np.nan_to_num(np.abs(first_frames())).astype(np.float64), axis=0)
            plan = PLANS[_FFT_PLANS[count]]
            if subcarriers is None:
                numbers = np.arange(count) - count // 2
                if np.median(level[np.abs(numbers) <= 4]) < 0.25 * np.median(level):  # the guard band is in the middle
                    numbers = np.fft.ifftshift(numbers)
            if count == 64 and np.median(level[np.isin(np.abs(numbers), (27, 28))]) < 0.25 * np.median(level):
                plan = PLANS["legacy", 20]
        keep = np.isin(numbers, plan)
    columns = np.flatnonzero(keep)
    columns = columns[np.argsort(numbers[columns])]
    return columns, numbers[columns]


def _usual_numbers(count: int, bandwidth: int | None) -> Tones:
    fitting = [(width, plan) for width, plan in _STANDARD if len(plan) == count]
    if fitting:
        return min(fitting, key=lambda found: found[0] != bandwidth)[1]
    return mirrored((1, (count + 1) // 2))[-count:]


def _given_numbers(name: str, subcarriers: ArrayLike, count: int) -> Tones:
    values = np.asarray(subcarriers).ravel()
    whole = values.dtype.kind in "iuf" and (np.abs(values) < _LARGEST_FRAME).all() and (values % 1 == 0).all()
    if not whole or len(values) != count or len(np.unique(values)) != count:
        raise RadioprintError(
            f"{name}: `subcarriers` must be {count} different whole numbers, one for each column of the CSI, "
            f"but it has {len(values)} values. Correct it or leave it out."
        )
    return values.astype(np.int64)

"""I/Q in arrays, whether in memory or in a file: which array holds it, and how it is laid out."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Recording, Samples
from radioprint.errors import RadioprintError

MAX_ROW_LENGTH = 1 << 22
_SHAPES = "complex (n,) or (windows, n), or real (n, 2), (windows, n, 2) or (windows, 2, n)"
_SAMPLE_NAMES = {"iq", "samples", "data", "rxdata", "x"}
_RATE_NAMES = ("samplerate", "samplingrate", "samprate", "fs", "rate")
_FREQUENCY_NAMES = ("frequency", "centerfrequency", "centrefrequency", "centerfreq", "cntrfreq", "fc")


@dataclass(frozen=True)
class Variable:
    """An array that can be read a few items of its first axis at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int], Iterator[NDArray[Any]]]

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Variable":
        array = np.atleast_1d(array)
        return cls(array.shape, array.dtype, lambda n: (array[i : i + n] for i in range(0, len(array), n)))

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def holds_iq(self) -> bool:
        if self.dtype.kind == "c":
            return len(self.shape) in (1, 2)
        return self.dtype.kind in "fi" and len(self.shape) in (2, 3) and 2 in self.shape[1:]


def from_variable(variable: Variable, name: str, format: str) -> Recording:
    """A recording of one stream, or of one window in each row."""
    shape, is_complex = variable.shape, variable.dtype.kind == "c"
    if not variable.holds_iq:
        remedy = "Make it signed: subtract the middle of its range" if variable.dtype.kind == "u" else f"Give {_SHAPES}"
        raise RadioprintError(f"{name}: a {variable.dtype} array of shape {shape} is not I/Q. {remedy}.")
    per_item = math.prod(shape[1:]) // (1 if is_complex else 2)
    if per_item > MAX_ROW_LENGTH:
        raise RadioprintError(f"{name}: has rows of over {MAX_ROW_LENGTH} samples. Save each as an array of its own.")

    def read(block_size: int) -> Iterator[Samples]:
        for block in variable.read(max(1, block_size // per_item)):
            pairs = block if is_complex or shape[-1] == 2 else block.swapaxes(1, 2)
            with np.errstate(over="ignore", invalid="ignore"):
                samples = np.ascontiguousarray(pairs, np.complex64 if is_complex else np.float32)
            yield samples.view(np.complex64).ravel()

    rows = per_item if per_item > 1 else None
    return Recording(name=name, format=format, length=shape[0] * per_item, read=read, row_length=rows)


def pick_samples(variables: Mapping[str, Variable], name: str) -> Variable:
    """The one variable that holds the samples."""
    found = {key: value for key, value in variables.items() if value.holds_iq and math.prod(value.shape) > 2}
    found = {key: value for key, value in found.items() if value.dtype.kind == "c"} or found
    found = {key: value for key, value in found.items() if _plain(key) in _SAMPLE_NAMES} or found
    if len(found) > 1:
        raise RadioprintError(f"{name}: several arrays could be the samples ({', '.join(found)}). Name one 'iq'.")
    if not found:
        held = ", ".join(f"{key} {value.dtype}{list(value.shape)}" for key, value in variables.items())
        raise RadioprintError(f"{name}: holds no I/Q array (it has {held or 'nothing'}). Save {_SHAPES}.")
    return next(iter(found.values()))


def tuning_in_variables(variables: Mapping[str, Variable]) -> tuple[float | None, float | None]:
    """The (frequency, sample rate) saved beside the samples under one of their usual names."""
    scalars = {_plain(k): v for k, v in variables.items() if math.prod(v.shape) == 1 and v.dtype.kind in "fiu"}

    def first(names: tuple[str, ...]) -> float | None:
        return next((float(next(scalars[name].read(1)).item()) for name in names if name in scalars), None)

    return first(_FREQUENCY_NAMES), first(_RATE_NAMES)


def _plain(key: str) -> str:
    return re.sub(r"^.*/|[_ ]", "", key.lower())

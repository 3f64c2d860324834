"""What every I/Q reader yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.complex64]

BLOCK_SIZE = 1 << 18


class Label(NamedTuple):
    """A stretch of a recording that names its sender."""

    start: int
    end: int
    device: str


class Plain(NamedTuple):
    """A file that holds nothing but interleaved I and Q values."""

    path: Path
    value_type: np.dtype[Any]


@dataclass(frozen=True, kw_only=True)
class Recording:
    """An opened I/Q recording. Its samples stay on disk until they are read."""

    name: str
    """The path as the user gave it."""
    format: str
    length: int
    """The number of complex samples."""
    read: Callable[[int], Iterator[Samples]]
    """Yields the samples in order, about this many at a time. Rows are never split."""
    sample_rate: float | None = None
    frequency: float | None = None
    """The receiver's centre frequency in Hz."""
    row_length: int | None = None
    """Set where the samples are separate windows of this length, not one stream."""
    labels: tuple[Label, ...] = ()
    device: str | None = None
    """Labels that a public data set puts in the file's name."""
    session: str | None = None
    plain: Plain | None = None
    """Set where the samples are such a file."""
    parts: tuple["Recording", ...] = ()
    """The separate recordings, each with its device and session, of a file that holds a whole data set."""

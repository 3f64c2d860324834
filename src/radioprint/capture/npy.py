"""The header of a NumPy array, in a file of its own or in an archive."""

import io
import math
import warnings
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from radioprint.capture.limits import BY_ROWS, check_whole
from radioprint.errors import RadioprintError

_LONGEST_HEADER = 10_012  # NumPy's own limit, which it applies only after reading all that a header claims


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        """Bytes of values."""
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(name: str, file: IO[bytes], size: int) -> Header:
    """Leaves the file, which has `size` bytes, at the first value."""
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    read = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # of headers that Python 2 wrote
        header = Header(*read(head))
    file.seek(head.tell())
    if min(header.shape, default=0) < 0 or header.dtype.subdtype:
        raise ValueError(f"no array has the shape {header.shape} and the type {header.dtype}")
    if not header.dtype.hasobject and size < head.tell() + header.size:
        raise RadioprintError(
            f"{name}: is cut off: it is too short for its array of shape {header.shape}. Copy it again."
        )
    if header.by_columns:
        check_whole(name, size, "an array in Fortran order", BY_ROWS)
    return header

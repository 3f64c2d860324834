"""Pickles of lists and arrays, read without letting them call anything.

Not even NumPy: it trusts the state in a pickle, so a damaged one can crash it. Stand-ins take the state instead.
"""

import pickle
import pickletools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.limits import check_count

MOST_ITEMS = 1 << 22


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        if not (isinstance(code, str) and re.fullmatch(r"[biufcU][0-9]{1,4}", code)):
            raise pickle.UnpicklingError("it has an array that is not of numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")


class Array:
    """Stands where the pickle has an array."""

    values: NDArray[Any] = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_columns, content = state
        self.values = np.frombuffer(content, kind.dtype).reshape(shape, order="F" if by_columns else "C")


def _from_buffer(content: bytes, kind: _Type, shape: tuple[int, ...], order: str) -> Array:
    array = Array()
    array.__setstate__((1, shape, kind, order == "F", content))
    return array


_STAND_INS: dict[tuple[str, str], Callable[..., object]] = {
    ("numpy", "ndarray"): Array,
    ("numpy", "dtype"): _Type,
    ("numpy._core.multiarray", "_reconstruct"): lambda *_: Array(),
    ("numpy._core.multiarray", "scalar"): lambda kind, content: np.frombuffer(content, kind.dtype).item(),
    ("numpy._core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # how protocol 2 holds bytes
    ("__builtin__", "bytes"): lambda: b"",
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy.core", "numpy._core"), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only lists and arrays are allowed")
        return lambda *arguments: stand_in(*arguments)  # a pickle can set attributes on what it is given


def load(name: str) -> object:
    """Raises UnpicklingError or ValueError for a file that is something else."""
    size = Path(name).stat().st_size
    with Path(name).open("rb") as file:
        # The unpickler claims the memory that a length or an index asks for, and only then looks at the file.
        for count, (code, argument, _) in enumerate(pickletools.genops(file), 1):
            check_count(name, count, MOST_ITEMS, "items", "Save its arrays as .npy files.")
            most = {"PUT": count, "LONG_BINPUT": count, "FRAME": size}.get(code.name)
            if most is not None and int(argument or 0) > most:
                raise pickle.UnpicklingError("it refers to more than it holds")
        file.seek(0)
        return _ArraysOnly(file).load()

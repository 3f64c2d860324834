"""An array without values: NumPy code that is run on it is recorded as ONNX nodes.

Shapes are fixed, and no value can steer the code. So traced code keeps to these rules, and breaking any but the last
is a TypeError:

- A mask that depends on the data selects every row, and `mask.any()` is true. Assigning through the mask then changes
  only its rows. So a shortcut for rows that need no work costs time in the graph, but gives the same result.
- An array that will hold such data, or be indexed by it, is made with `like=`, `empty_like` or `structure.pick`.
  A list of arrays is stacked before it is passed on.
- Changing an array in place does not change its views, nor what it is a view of.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper

from radioprint.training.edge.tape import Tape

RULES: dict[Any, Callable[..., Any]] = {}
"""How each NumPy function, ufunc or (ufunc, method) is recorded. `elementwise` and `functions` fill it."""

_MAKERS: dict[Any, Any] = {
    np.asarray: np.asarray,
    np.empty: np.zeros,
    np.empty_like: np.zeros_like,
    np.ones_like: np.ones_like,
}
_METHODS = {"all", "any", "argmax", "clip", "conj", "max", "mean", "sum"}


@dataclass(eq=False)
class Traced(NDArrayOperatorsMixin):
    tape: Tape
    names: tuple[str, ...]
    """One value on the tape, or for a complex array its real and imaginary parts."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device = "cpu"

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a traced array has no values")

    __bool__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
        return _recorded(ufunc if method == "__call__" else (ufunc, method), *inputs, out=out[0], **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _MAKERS:
            return lifted(self.tape, _MAKERS[function](*map(blank, arguments), **options))
        return _recorded(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            raise AttributeError(f"a traced array has no {name}")
        return partial(getattr(np, name), self)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(index, Traced) for index in keys):
            return rearranged(lambda places: places[key], self)
        if isinstance(key, Traced) and key.dtype == bool:
            return self.copy()
        # Whole numbers from 0, for the first axes.
        flat, rest = keys[0], self.shape[len(keys) :]
        for index, length in zip(keys[1:], self.shape[1:], strict=False):
            flat = flat * length + index
        names = tuple(self.tape.op("Gather", name, *flat.names) for name in self.reshape(-1, *rest).names)
        return replace(self, names=names, shape=flat.shape + rest)

    def __setitem__(self, key: Any, value: Any) -> None:
        def assigned(places: Any, new: Any) -> Any:
            places[key] = new
            return places

        changed: Any = np.where(key, value, self) if isinstance(key, Traced) else rearranged(assigned, self, value)
        self.names = changed.astype(self.dtype).names

    @property
    def real(self) -> Any:
        return replace(self, names=self.names[:1], dtype=blank(self).real.dtype)

    @real.setter
    def real(self, value: "Traced") -> None:
        self.names = joined(value, self.imag).astype(self.dtype).names

    @property
    def imag(self) -> Any:
        return replace(self.real, names=self.names[1:]) if self.dtype.kind == "c" else blank(self)

    @imag.setter
    def imag(self, value: "Traced") -> None:
        self.names = joined(self.real, value).astype(self.dtype).names

    @property
    def T(self) -> Any:
        return rearranged(np.transpose, self)

    def copy(self) -> "Traced":
        return replace(self)

    def reshape(self, *shape: int) -> "Traced":
        shape = blank(self).reshape(shape).shape
        names = self.names if shape == self.shape else tuple(self.tape.reshape(name, shape) for name in self.names)
        return replace(self, names=names, shape=shape)

    def astype(self, dtype: Any) -> "Traced":
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self.copy()
        if dtype.kind == "c":
            return joined(*(part.astype(np.finfo(dtype).dtype) for part in (self.real, self.imag)))
        return node("Cast", np.zeros(self.shape, dtype), self, to=helper.np_dtype_to_tensor_dtype(dtype))

    def view(self, dtype: Any) -> "Traced":
        """Complex numbers as real and imaginary parts in turn, or the reverse."""
        if np.dtype(dtype).kind == "c":
            return joined(self[..., ::2], self[..., 1::2])
        pairs: Any = np.stack([self.real, self.imag], axis=-1)
        return pairs.reshape(*self.shape[:-1], -1)


def _recorded(function: Any, *arguments: Any, out: Any = None, **options: Any) -> Any:
    if function not in RULES:
        raise TypeError(f"{function} cannot be traced")
    with np.errstate(all="ignore"):  # NumPy finds shapes and types by working on zeros
        result = RULES[function](*arguments, **options)
    if out is not None:
        result = result.astype(out.dtype)
    if isinstance(out, Traced):
        out.names, result = result.names, out
    return result


def blank(value: Any) -> Any:
    """Zeros in place of a traced array."""
    return np.zeros(value.shape, value.dtype) if isinstance(value, Traced) else value


def _tape(*values: Any) -> Tape:
    return next(value.tape for value in values if isinstance(value, Traced))


def lifted(tape: Tape, value: Any) -> Traced:
    """A constant as a traced array."""
    if isinstance(value, Traced):
        return value
    array = np.asarray(value)
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return Traced(tape, tuple(map(tape.constant, parts)), array.shape, array.dtype)


def cast(value: Any, dtype: Any) -> Any:
    return value.astype(dtype) if isinstance(value, Traced) else np.asarray(value, dtype)


def node(kind: str, result: Any, *inputs: Any, **attributes: Any) -> Traced:
    """One operator on real inputs. `result` is an array with the shape and type of its output."""
    tape = _tape(*inputs)
    names = [name for value in inputs for name in lifted(tape, value).names]
    return Traced(tape, (tape.op(kind, *names, **attributes),), result.shape, result.dtype)


def joined(real: Any, imaginary: Any) -> Traced:
    """A complex array, from parts of one shape and type."""
    real, imaginary = map(partial(lifted, _tape(real, imaginary)), (real, imaginary))
    return replace(real, names=real.names + imaginary.names, dtype=np.result_type(real.dtype, np.complex64))


def rearranged(arrange: Callable[..., Any], *arrays: Any) -> Any:
    """Any function that only moves values about. It is run on their places, which are then gathered."""
    tape, dtype = _tape(*arrays), np.result_type(*map(blank, arrays))
    sources = [lifted(tape, cast(array, dtype)) for array in arrays]
    starts = list(accumulate((math.prod(source.shape) for source in sources), initial=0))
    found = arrange(*(np.arange(*starts[n : n + 2]).reshape(source.shape) for n, source in enumerate(sources)))
    parts = zip(*(source.reshape(-1).names for source in sources), strict=True)
    names = tuple(tape.op("Concat", *part, axis=0) if len(part) > 1 else part[0] for part in parts)
    pool = Traced(tape, names, (starts[-1],), dtype)
    return [_gathered(pool, places) for places in found] if isinstance(found, list) else _gathered(pool, found)


def _gathered(pool: Traced, places: Any) -> Traced:
    flat, names = np.ravel(places), pool.names
    steps = np.unique(np.diff(flat)) if len(flat) > 1 else [1]
    if not (len(flat) and len(steps) == 1 and steps[0] > 0):
        names = tuple(pool.tape.op("Gather", name, flat.astype(np.int32)) for name in names)
    elif len(flat) < len(pool):
        names = tuple(pool.tape.op("Slice", name, flat[:1], flat[-1:] + 1, [0], steps) for name in names)
    return replace(pool, names=names, shape=flat.shape).reshape(*np.shape(places))

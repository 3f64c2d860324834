"""NumPy's other functions on traced arrays, with as many of their options as identifying uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radioprint.training.edge.traced import RULES, Traced, blank, cast, joined, lifted, node, rearranged


def _moved(function: Any, array: Any, *arguments: Any, **options: Any) -> Any:
    return rearranged(lambda places: function(places, *arguments, **options), array)


def _stacked(function: Any, arrays: Any, *arguments: Any, **options: Any) -> Any:
    return rearranged(lambda *places: function(places, *arguments, **options), *arrays)


def _pad(array: Traced, widths: Any) -> Any:
    return rearranged(lambda places, zero: np.pad(places, widths, constant_values=zero), array, False)


@dataclass(frozen=True)
class _Stretches:
    """A sliding window over each row. Only those that are picked are ever made."""

    rows: Traced
    size: int
    axis: int

    def __getitem__(self, key: tuple[Any, Any]) -> Any:
        rows, starts = key
        return self.rows[rows[..., None], starts[..., None] + np.arange(self.size)]


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    result = np.where(blank(condition), blank(chosen), blank(other))
    if result.dtype == bool:
        return (condition & chosen) | (~condition & other)
    return node("Where", result, condition, cast(chosen, result.dtype), cast(other, result.dtype))


def _clip(array: Any, least: Any, most: Any) -> Any:
    array = array if least is None else np.maximum(array, least)
    return array if most is None else np.minimum(array, most)


def _reduce(kind: str, function: Any, array: Traced, axis: Any, *, keepdims: bool = False) -> Traced:
    if array.dtype.kind == "c":
        return joined(*(function(part, axis, keepdims=keepdims) for part in (array.real, array.imag)))
    result = function(blank(array), axis, keepdims=keepdims)
    axes = np.atleast_1d(axis) % len(array.shape)
    return node(kind, result, array.astype(result.dtype), axes, keepdims=int(keepdims))


def _any(mask: Traced, axis: int | None = None) -> Any:
    return axis is None or mask.astype(np.float32).max(axis) > 0


def _cumsum(array: Traced, axis: int) -> Traced:
    if array.dtype.kind == "c":
        return joined(_cumsum(array.real, axis), _cumsum(array.imag, axis))
    return node("CumSum", array, array, axis)


def _argmax(array: Traced, axis: int) -> Traced:
    return node("ArgMax", blank(array).argmax(axis), array, axis=axis, keepdims=0)


def _maxima(array: Traced, starts: Any, axis: int) -> Any:
    """Of runs that are not empty. A short one repeats its last value."""
    ends = np.append(starts[1:], array.shape[axis])
    places = np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)
    return _moved(np.take, array, places, axis).max(axis + 1)


def _least(array: Any, count: int, axis: int) -> tuple[Traced, Traced]:
    """The `count` lowest values in order, and their places. NaN counts as infinite."""
    array = np.where(array < np.inf, array, np.inf)
    tape, shape = array.tape, blank(array).take(range(count), axis).shape
    values, places = tape.ops("TopK", [*array.names, tape.constant([count])], 2, axis=axis, largest=0)
    return Traced(tape, (values,), shape, array.dtype), Traced(tape, (places,), shape, np.dtype(np.int64))


def _median(array: Any, axis: int) -> Any:
    length = array.shape[axis]
    return _moved(np.take, np.sort(array, axis), [(length - 1) // 2, length // 2], axis).mean(axis)


def _take_along(array: Traced, places: Traced, axis: int) -> Traced:
    return node("GatherElements", np.zeros(places.shape, array.dtype), array, places, axis=axis)


def _einsum(equation: str, *arrays: Traced) -> Traced:
    return node("Einsum", np.einsum(equation, *map(blank, arrays)), *arrays, equation=equation)


def _interpolate(x: Any, knots: Any, values: Any, right: float | None = None) -> Any:
    widths = np.diff(knots, append=knots[-1])
    slopes = np.where(widths > 0, np.diff(values, append=values[-1]) / widths, 0)
    inside = np.clip(x, knots[0], knots[-1])
    piece = np.maximum((inside[..., None] >= knots).sum(-1) - 1, 0)
    start, level, slope = lifted(x.tape, np.column_stack([knots, values, slopes]))[piece].T
    result = np.where(x < knots[0], values[0], level + slope * (inside - start))
    return result if right is None else np.where(x > knots[-1], right, result)


def _cholesky(matrices: Any) -> Any:
    """Column by column, from the lower triangle."""
    columns = []
    for done in range(matrices.shape[-1]):
        column = matrices[..., 0] / np.sqrt(matrices[..., :1, 0].real)
        columns.append(np.pad(column, [(0, 0)] * (len(column.shape) - 1) + [(done, 0)]))
        if column.shape[-1] > 1:
            matrices = matrices[..., 1:, 1:] - column[..., 1:, None] * column[..., None, 1:].conj()
    return np.stack(columns, axis=-1)


def _fourier(array: Any, n: int | None = None, *, norm: str = "backward") -> Any:
    """Over the last axis, and in float64, since ONNX Runtime's transform loses digits in float32."""
    *batch, length = array.shape
    n = n or length
    padded: Any = np.pad(array.reshape(-1, length), [(0, 0), (0, n - length)])
    pairs = padded.astype(np.complex128).view(np.float64).reshape(-1, n, 2)
    spectrum = node("DFT", pairs, pairs, n, 1).view(np.complex128).reshape(*batch, n)
    return (spectrum / {"backward": 1, "ortho": n**0.5, "forward": n}[norm]).astype(array.dtype)


def _inverse_fourier(array: Any, n: int | None = None, *, norm: str = "backward") -> Any:
    opposite = {"backward": "forward", "ortho": "ortho", "forward": "backward"}[norm]
    return _fourier(array.conj(), n, norm=opposite).conj()


_RULES: dict[Any, Callable[..., Any]] = {
    **{function: partial(_moved, function) for function in (np.hsplit, np.repeat, np.split, np.take)},
    **{function: partial(_stacked, function) for function in (np.column_stack, np.concatenate, np.stack)},
    np.pad: _pad,
    sliding_window_view: _Stretches,
    np.where: _where,
    np.clip: _clip,
    np.angle: lambda z: np.arctan2(z.imag, z.real),
    np.sum: partial(_reduce, "ReduceSum", np.sum),
    np.mean: partial(_reduce, "ReduceMean", np.mean),
    np.max: partial(_reduce, "ReduceMax", np.max),
    np.any: _any,
    np.all: lambda mask, axis: ~_any(~mask, axis),
    (np.logical_and, "reduce"): np.all,
    (np.maximum, "reduceat"): _maxima,
    np.cumsum: _cumsum,
    np.argmax: _argmax,
    np.argmin: lambda array, axis: _argmax(-array, axis),
    np.sort: lambda array, axis=-1: _least(array, array.shape[axis], axis)[0],
    np.argsort: lambda array, axis=-1: _least(array, array.shape[axis], axis)[1],
    np.argpartition: lambda array, last, axis: _least(array, last + 1, axis)[1],  # the rest is left off
    np.median: _median,
    np.take_along_axis: _take_along,
    np.einsum: _einsum,
    np.interp: _interpolate,
    np.linalg.norm: lambda array, axis, keepdims=False: np.sqrt(np.square(array).sum(axis, keepdims=keepdims)),
    np.linalg.cholesky: _cholesky,
    np.fft.fft: _fourier,
    np.fft.ifft: _inverse_fourier,
}
RULES.update(_RULES)

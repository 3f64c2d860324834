"""NumPy's ufuncs on traced arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from radioprint.training.edge.traced import RULES, Traced, blank, cast, joined, node

_OPERATORS: dict[Any, str] = {
    **{np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.remainder: "Mod", np.power: "Pow"},
    **{np.negative: "Neg", np.absolute: "Abs", np.floor: "Floor", np.rint: "Round", np.sqrt: "Sqrt"},
    **{np.exp: "Exp", np.log: "Log", np.sin: "Sin", np.tanh: "Tanh", np.arctan: "Atan"},
    **{np.maximum: "Max", np.minimum: "Min", np.matmul: "MatMul", np.equal: "Equal"},
    **{np.less: "Less", np.less_equal: "LessOrEqual", np.greater: "Greater", np.greater_equal: "GreaterOrEqual"},
    **{np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not"},
}


def _cosine(x: Any) -> Any:
    """Older releases of ONNX Runtime have none in float64."""
    return node("Cos", x, x) if x.dtype == np.float32 else np.sin(x + math.pi / 2)


def _angle(y: Any, x: Any) -> Any:
    """In float32, the only arc tangent that ONNX Runtime has."""
    right = np.arctan(cast(y / np.maximum(np.abs(x), np.finfo(x.dtype).tiny), np.float32))
    return np.where(x < 0, np.copysign(math.pi, right) - right, right)


_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.not_equal: lambda a, b: ~(a == b),
    np.isfinite: lambda x: np.abs(x) < np.inf,
    np.copysign: lambda size, sign: np.where(sign < 0, -np.abs(size), np.abs(size)),
    np.log1p: lambda x: np.log(1 + x),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.expm1: lambda x: np.exp(x) - 1,
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-np.abs(a - b))),
    np.vecdot: lambda a, b: (a * b).sum(-1),
    np.cos: _cosine,
    np.arctan2: _angle,
}


def _is_complex(value: Any) -> bool:
    return np.iscomplexobj(blank(value))


def _product(times: Any, a: Any, b: Any) -> Traced:
    if not _is_complex(b):
        return joined(times(a.real, b), times(a.imag, b))
    if not _is_complex(a):
        return joined(times(a, b.real), times(a, b.imag))
    return joined(times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real))


def _power(z: Any, exponent: Any) -> Any:
    if exponent != 2:
        raise TypeError("of the powers of a complex array, only the square can be traced")
    return z * z


_COMPLEX: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: joined(a.real + b.real, a.imag + b.imag),
    np.subtract: lambda a, b: joined(a.real - b.real, a.imag - b.imag),
    np.multiply: partial(_product, np.multiply),
    np.matmul: partial(_product, np.matmul),
    np.vecdot: lambda a, b: _product(np.vecdot, a.conj(), b),
    np.divide: lambda a, b: a * b.conj() / np.abs(b) ** 2 if _is_complex(b) else _product(np.divide, a, b),
    np.conjugate: lambda z: joined(z.real, -z.imag),
    np.absolute: lambda z: np.sqrt(np.square(z.real) + np.square(z.imag)),
    np.square: lambda z: z * z,
    np.power: _power,
    np.not_equal: lambda a, b: (a.real != b.real) | (a.imag != b.imag),
}


def _apply(ufunc: Any, *inputs: Any, **options: Any) -> Traced:
    """With NumPy's own choice of types."""
    inputs = tuple(np.asarray(value) if isinstance(value, tuple | list) else value for value in inputs)
    result, common = ufunc(*map(blank, inputs), **options), np.result_type(*map(blank, inputs))
    if options.keys() - {"dtype"} or ufunc not in (_COMPLEX if common.kind == "c" else _OPERATORS | _COMPOSED):
        raise TypeError(f"this use of {ufunc} cannot be traced")
    if common.kind == "c":
        real = np.finfo(common).dtype
        return _COMPLEX[ufunc](*(cast(value, common if _is_complex(value) else real) for value in inputs))
    inputs = tuple(cast(value, common if result.dtype == bool else result.dtype) for value in inputs)
    if ufunc in _COMPOSED:
        return _COMPOSED[ufunc](*inputs).astype(result.dtype)
    return node(_OPERATORS[ufunc], result, *inputs)


RULES.update({ufunc: partial(_apply, ufunc) for ufunc in (*_OPERATORS, *_COMPOSED, *_COMPLEX)})

"""Checks that what a model file holds has the types that the code expects, and fits together."""

import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.model.pipeline import Pipeline
from radioprint.scoring.fleet import FleetScorer
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.windows import MAX_WINDOW

HEADER: dict[str, Any] = {
    "method": str,
    "devices": tuple[str, ...],
    "revoked": tuple[str, ...],
    "addresses": Mapping[str, Sequence[str]],
    "frequencies": Mapping[str, Sequence[float]],
    "training": Mapping[str, Any],
}
"""The fields of a model beside its pipeline."""

# The entries of the training record that are read again.
_RECORD: dict[str, Any] = {
    "settings": Mapping[str, float],
    "windows": Mapping[str, float],
    "sessions": Sequence[str],
    "captures": Sequence[str],
    "forecast": Mapping[str, Any],
}


def check_header(header: Mapping[str, Any]) -> None:
    for name, expected in HEADER.items():
        _require(name, header[name], expected)
    for name, expected in _RECORD.items():
        if name != "forecast" or name in header["training"]:
            _require(name, header["training"][name], expected)
    if not 0 < header["training"].get("forecast", {}).get("fused", 1) < 1 << 62:
        raise ValueError("its forecast is out of range")
    names = [*header["devices"], *header["revoked"]]
    if len(set(names)) < len(names):
        raise ValueError("it names a device twice")


def check_fields(part: type, fields: Mapping[str, Any]) -> None:
    """A field that is missing has the default that keeps an older model as it was, or fails when the part is made."""
    expected = typing.get_type_hints(part)
    for name, value in fields.items():
        _require(name, value, expected[name])


def check_pipeline(pipeline: Pipeline, devices: int, revoked: int) -> None:
    scorer, shares = pipeline.scorer, pipeline.calibration.shares
    with np.errstate(all="ignore"):
        pipeline.check(devices)
    if isinstance(pipeline.front_end, IqFrontEnd) and pipeline.front_end.sample_rate <= 0:
        raise ValueError("its sample rate is out of range")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("its p-values are out of range")
    if isinstance(scorer, FleetScorer):
        in_order = np.array_equal(np.unique(scorer.owners), np.arange(devices + revoked))
        in_order &= bool((np.diff(scorer.owners) >= 0).all())
        if not (in_order and len(scorer.means) == devices + revoked and len(scorer.states) == len(scorer.owners)):
            raise ValueError("its radios and their states do not fit together")


def _require(name: str, value: Any, expected: Any) -> None:
    if not _is(value, expected):
        raise ValueError(f"its field {name} is of the wrong type or out of range")


def _is(value: Any, expected: Any) -> bool:
    origin, inner = typing.get_origin(expected), typing.get_args(expected)
    if origin in (types.UnionType, typing.Union):
        return any(_is(value, one) for one in inner)
    if origin in (tuple, Sequence):
        return isinstance(value, list | tuple) and all(_is(item, inner[0]) for item in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(_is(item, inner[1]) for item in value.values())
    if expected is int:  # each counts samples or subcarriers of one window, or devices
        return isinstance(value, int) and abs(value) <= MAX_WINDOW
    if expected is float:
        return isinstance(value, int | float) and abs(value) < 1e18
    if origin in (np.ndarray, NDArray):
        return isinstance(value, np.ndarray) and bool(np.isfinite(value).all())
    return expected is Any or isinstance(value, origin or expected)

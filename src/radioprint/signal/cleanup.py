"""Removes from CSI what changes with every frame and says nothing of the radio."""

from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.structure import correlation
from radioprint.signal.traits import unit_power

Array = TypeVar("Array")


def align(csi: Array, subcarriers: NDArray[np.int64], xp: ModuleType = np) -> Array:
    """Take the timing slope and the common phase out of each row. `xp` is NumPy, or torch for its tensors.

    The slope is found between neighbouring subcarriers, where it cannot wrap, and refined over a wider step.
    """
    rows: Any = csi
    positions = xp.asarray(subcarriers, dtype=xp.float32, device=rows.device)
    for stride in (1, max(1, len(subcarriers) // 6)):
        steps = subcarriers[stride:] - subcarriers[:-stride]
        usual = np.bincount(steps).argmax()
        pairs = xp.asarray(steps == usual, dtype=rows.dtype, device=rows.device)
        slope = xp.angle((rows[:, stride:] * rows[:, :-stride].conj()) @ pairs) / int(usual)
        rows = rows * turns(-slope[:, None] * positions, xp)
    return rows * turns(-xp.angle(rows.sum(1)), xp)[:, None]


def turns(phase: Any, xp: ModuleType = np) -> Any:
    """exp(j · phase), several times faster than the complex exponential."""
    result = xp.empty_like(phase, dtype=xp.complex64)
    result.real, result.imag = xp.cos(phase), xp.sin(phase)
    return result


def is_channel(csi: Samples) -> NDArray[np.bool_]:
    """Which rows are smooth across subcarriers, as a channel is and noise is not, without being constant."""
    scaled, usable = unit_power(csi)
    with np.errstate(all="ignore"):
        return usable & (smoothness(scaled) > 0.55)


def smoothness(csi: Samples) -> NDArray[np.float32]:
    """The correlation of neighbouring subcarriers, in rows of unit power."""
    return np.abs(correlation(csi, 1)) / (csi.shape[1] - 1)

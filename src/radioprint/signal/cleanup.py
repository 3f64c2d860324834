"""Removes from CSI what changes with every frame and says nothing of the radio."""

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.structure import correlation


def turns(phase: NDArray[np.float32]) -> Samples:
    """exp(j · phase), several times faster than the complex exponential."""
    result = np.empty(phase.shape, np.complex64)
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


def align(csi: Samples, subcarriers: NDArray[np.int64]) -> Samples:
    """Take the timing slope and the common phase out of each row.

    The slope is found between neighbouring subcarriers, where it cannot wrap, and refined over a wider step.
    """
    steps = np.diff(subcarriers)
    usual = np.bincount(steps).argmax()
    slope = np.angle((csi[:, 1:] * csi[:, :-1].conj()) @ (steps == usual).astype(np.complex64)) / np.float32(usual)
    positions = subcarriers.astype(np.float32)
    csi = csi * turns(-slope[:, None] * positions)
    stride = max(1, len(subcarriers) // 6)
    slope = np.angle(correlation(csi, stride)) / (positions[stride:] - positions[:-stride]).mean()
    csi *= turns(-slope[:, None] * positions)
    return csi * turns(-np.angle(csi.sum(1)))[:, None]


def is_channel(csi: Samples) -> NDArray[np.bool_]:
    """Which rows of unit power are smooth across subcarriers, as a channel is and noise is not."""
    return np.abs(correlation(csi, 1)) > 0.55 * (csi.shape[1] - 1)

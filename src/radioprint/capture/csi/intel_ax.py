"""The order in which Intel's AX200 and AX210 report subcarriers, whichever tool logs them."""

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.tones import PLANS, interpolate, pilot_columns

_PADDED = {("VHT", 498): 484, ("HE", 2020): 1992}
"""Some firmware pads the lower half of a 160 MHz frame."""


def bandwidth_of(kind: str, count: int) -> int | None:
    """The bandwidth at which a frame format has `count` values, if the cards report such frames."""
    if kind == "legacy":
        return 20 if count == 52 else None
    count = _PADDED.get((kind, count), count)
    return next((width for (name, width), plan in PLANS.items() if name == kind and len(plan) == count), None)


def arrange(csi: NDArray[np.complex64], kind: str, bandwidth: int) -> NDArray[np.complex64]:
    """Put the last axis in the order of the format's plan, and fill in the pilots that the card left empty."""
    tones, pilots = PLANS[kind, bandwidth], pilot_columns(kind, bandwidth)
    if kind == "legacy":  # the pilots come first
        return csi.take(np.argsort(np.r_[pilots, np.delete(np.arange(len(tones)), pilots)]), axis=-1)
    if csi.shape[-1] > len(tones):
        csi = np.concatenate([csi[..., : len(tones) // 2], csi[..., -len(tones) // 2 :]], axis=-1)
    given, estimate = csi[..., pilots], interpolate(csi, tones, pilots)
    csi[..., pilots] = np.where(np.abs(given) < 0.1 * np.abs(estimate), estimate, given)
    return csi

"""Which subcarriers each 802.11 frame format uses."""

import numpy as np
from numpy.typing import NDArray

Tones = NDArray[np.int64]


def mirrored(*spans: tuple[int, int], step: int = 1) -> Tones:
    """Ascending subcarrier numbers: each span from its first to its last, on both sides of the centre."""
    upper = np.concatenate([np.arange(first, last + 1, step, dtype=np.int64) for first, last in spans])
    return np.concatenate([-upper[::-1], upper])


PLANS: dict[tuple[str, int], Tones] = {
    ("legacy", 20): mirrored((1, 26)),
    ("HT", 20): mirrored((1, 28)),
    ("HT", 40): mirrored((2, 58)),
    ("VHT", 20): mirrored((1, 28)),
    ("VHT", 40): mirrored((2, 58)),
    ("VHT", 80): mirrored((2, 122)),
    ("VHT", 160): mirrored((6, 126), (130, 250)),
    ("HE", 20): mirrored((2, 122)),
    ("HE", 40): mirrored((3, 244)),
    ("HE", 80): mirrored((3, 500)),
    ("HE", 160): mirrored((12, 509), (515, 1012)),
    # A wide legacy frame repeats the 20 MHz one in each channel.
    ("legacy", 40): mirrored((6, 31), (33, 58)),
    ("legacy", 80): mirrored((6, 31), (33, 58), (70, 95), (97, 122)),
    ("legacy", 160): mirrored(*[span for c in (32, 96, 160, 224) for span in ((c - 26, c - 1), (c + 1, c + 26))]),
}
"""Data and pilot subcarriers by frame format and bandwidth in MHz."""

GROUPED: dict[int, Tones] = {
    20: np.r_[-28:-1:2, -1:28:2, 28].astype(np.int64),
    40: mirrored((2, 58), step=4),
}
"""The 30 subcarriers of 802.11n's grouped reports, which the Intel 5300 gives."""

SPACING = 312_500.0
"""Hz between subcarriers, in every format before HE."""

_PILOTS: dict[int, tuple[int, ...]] = {
    20: (7, 21),
    40: (11, 25, 53),
    80: (11, 39, 75, 103),
    160: (25, 53, 89, 117, 139, 167, 203, 231),
}
_HE_PILOTS: dict[int, tuple[int, ...]] = {
    20: (22, 48, 90, 116),
    40: (10, 36, 78, 104, 144, 170, 212, 238),
    80: (24, 92, 158, 226, 266, 334, 400, 468),
}
_HE_PILOTS[160] = tuple(512 + side * pilot for side in (-1, 1) for pilot in _HE_PILOTS[80])


def pilot_columns(kind: str, bandwidth: int) -> NDArray[np.int64]:
    """Where the pilots are in a plan."""
    return np.flatnonzero(np.isin(np.abs(PLANS[kind, bandwidth]), (_HE_PILOTS if kind == "HE" else _PILOTS)[bandwidth]))


def interpolate(csi: NDArray[np.complex64], tones: Tones, columns: NDArray[np.int64]) -> NDArray[np.complex64]:
    """Estimates for `columns`, from the magnitude and phase of the column on either side of each."""
    below, above = csi[..., columns - 1], csi[..., columns + 1]
    share = ((tones[columns] - tones[columns - 1]) / (tones[columns + 1] - tones[columns - 1])).astype(np.float32)
    low, high = np.abs(below), np.abs(above)
    direction = below * ((1 - share) * high) + above * (share * low)
    return direction * (((1 - share) * low + share * high) / np.maximum(np.abs(direction), 1e-9))


def channel_frequency(channel: NDArray[np.int64]) -> NDArray[np.float64]:
    """The centre in Hz of 2.4 and 5 GHz channel numbers."""
    return 1e6 * np.select([channel < 14, channel == 14], [2407 + 5 * channel, 2484], 5000 + 5 * channel)

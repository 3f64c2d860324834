"""The indoor channel models B, C and D of IEEE 802.11 TGn (document 802.11-03/940r4), for one antenna at each end."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radioprint.errors import RadioprintError
from radioprint.simulate.noise import complex_noise

SUBCARRIER_SPACING = 312.5e3
"""Hz between the subcarriers of 802.11a/g/n/ac."""

K_FACTOR_DB = {"B": 0.0, "C": 0.0, "D": 3.0}
"""With line of sight, the power of the direct ray over that of the first tap's scattered part."""

MODELS = tuple(K_FACTOR_DB)

# The three models share one grid of delays. A cluster is its first delay and its power in dB at each step from there.
_DELAYS_NS = (0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 110, 140, 170, 200, 240, 290, 340, 390)
_CLUSTERS: dict[str, dict[int, tuple[float, ...]]] = {
    "B": {
        0: (0, -5.4, -10.8, -16.2, -21.7),
        20: (-3.2, -6.3, -9.4, -12.5, -15.6, -18.7, -21.8),
    },
    "C": {
        0: (0, -2.1, -4.3, -6.5, -8.6, -10.8, -13.0, -15.2, -17.3, -19.5),
        60: (-5.0, -7.2, -9.3, -11.5, -13.7, -15.8, -18.0, -20.2),
    },
    "D": {
        0: (0, -0.9, -1.7, -2.6, -3.5, -4.3, -5.2, -6.1, -6.9, -7.8, -9.0, -11.1, -13.7, -16.3, -19.3, -23.2),
        110: (-6.6, -9.5, -12.1, -14.7, -17.4, -21.9, -25.5),
        240: (-18.8, -23.2, -25.2, -26.7),
    },
}


def delay_profile(model: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The taps' delays in seconds and their mean powers, which sum to 1, without line of sight."""
    if model not in _CLUSTERS:
        raise RadioprintError(f"There is no TGn channel model {model!r} here. Use one of {', '.join(MODELS)}.")
    powers = np.zeros(len(_DELAYS_NS))
    for delay, levels_db in _CLUSTERS[model].items():
        first = _DELAYS_NS.index(delay)
        powers[first : first + len(levels_db)] += 10 ** (np.array(levels_db) / 10)
    used = powers > 0
    return np.array(_DELAYS_NS)[used] * 1e-9, powers[used] / powers.sum()


def draw_taps(rng: np.random.Generator, model: str, count: int, *, line_of_sight: bool) -> NDArray[np.complex64]:
    """Gains of `count` independent channels at the delays of `delay_profile`: (count, taps), mean total power 1.

    Every tap is Rayleigh. Line of sight adds a ray of fixed strength and random phase to the first, on top of the
    profile, so it shortens the delay spread.
    """
    _, powers = delay_profile(model)
    taps = complex_noise(rng, count, len(powers)) * np.sqrt(powers, dtype=np.float32)
    if line_of_sight:
        direct = powers[0] * 10 ** (K_FACTOR_DB[model] / 10)
        taps[:, 0] += np.sqrt(direct) * np.exp(2j * np.pi * rng.random(count))
        taps /= np.sqrt(1 + direct)
    return taps


def delay_responses(delays: ArrayLike, subcarriers: ArrayLike, spacing: float) -> NDArray[np.complex64]:
    """The frequency response of each pure delay (seconds) at subcarriers `spacing` Hz apart: (delays, subcarriers)."""
    return np.exp(-2j * np.pi * spacing * np.outer(np.asarray(delays), np.asarray(subcarriers))).astype(np.complex64)


def draw_responses(
    rng: np.random.Generator,
    model: str,
    subcarriers: ArrayLike,
    count: int,
    *,
    line_of_sight: bool,
    spacing: float = SUBCARRIER_SPACING,
) -> NDArray[np.complex64]:
    """Frequency responses of `count` independent channels: (count, subcarriers), mean power 1.

    `subcarriers` are signed numbers, 0 being the carrier, and lie `spacing` Hz apart.

    >>> draw_responses(np.random.default_rng(0), "C", range(-26, 27), 100, line_of_sight=False).shape
    (100, 53)
    """
    delays, _ = delay_profile(model)
    return draw_taps(rng, model, count, line_of_sight=line_of_sight) @ delay_responses(delays, subcarriers, spacing)

"""Extreme-value models of the largest distances."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_MIN_FOR_SHAPE = 10


def fit_gpd(excesses: Floats) -> tuple[float, float]:
    """The maximum-likelihood (shape ξ, scale σ) of a generalised Pareto distribution.

    With few values, or where the likelihood has no maximum (ξ < -1), the tail is taken to be exponential.
    """
    mean = float(excesses.mean()) if len(excesses) else 0.0
    if len(excesses) < _MIN_FOR_SHAPE or np.ptp(excesses) == 0:
        return 0.0, max(mean, 1e-12)
    from scipy.stats import genpareto

    with np.errstate(all="ignore"):
        shape, _, scale = genpareto.fit(excesses / mean, 0.1, floc=0, scale=1.0)
    return (float(shape), float(scale) * mean) if shape > -1 else (0.0, mean)


def gpd_survival(excess: ArrayLike, shape: float, scale: float) -> Floats:
    """P(X > excess): 1 below the threshold, and 0 past the end point that a negative shape has."""
    x = np.maximum(excess, 0, dtype=np.float64) / scale
    if abs(shape) < 1e-12:
        return np.exp(-x)
    with np.errstate(divide="ignore"):
        return np.exp(-np.log1p(np.maximum(shape * x, -1)) / shape)


def fit_weibull(tail: Floats) -> tuple[float, float]:
    """The (location, scale) of OpenMax's Weibull fit. Its large shift makes that a Gumbel distribution for minima."""
    centre, spread = float(tail.mean()), float(tail.std())
    if spread <= 1e-9 * abs(centre) or spread == 0:  # a constant tail has no fit: step up just past it
        return 1.01 * centre + 1e-6, 0.002 * abs(centre) + 1e-7
    from scipy.stats import gumbel_l

    location, scale = gumbel_l.fit((tail - centre) / spread)
    return centre + spread * float(location), spread * float(scale)


def weibull_cdf(distance: Floats, location: Floats | float, scale: Floats | float) -> Floats:
    """How surely a distance is an outlier, from 0 to 1."""
    return -np.expm1(-np.exp(np.minimum((distance - location) / scale, 50)))

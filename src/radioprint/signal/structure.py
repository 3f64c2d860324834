"""Statistics that tell a modulated signal from noise, whatever its power."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples

MIN_LAG = 16
MAX_LAG = 8192
PREDICTOR_ORDER = 8
_PEAK_RATIO = 30.0  # noise exceeds it at one lag in e^30 if the reference is exact; the slack covers that it is not


def power(samples: NDArray[np.complexfloating]) -> NDArray[np.float32]:
    """|x|², without the square root."""
    return np.square(samples.real) + np.square(samples.imag)


def pick(table: NDArray[Any], places: NDArray[np.integer]) -> NDArray[Any]:
    """`table[places]`, in a form that `export` can trace."""
    return np.asarray(table, like=places)[places]


def correlation(samples: Samples, lag: int) -> Samples:
    """Σ x[n + lag] · x*[n] along the last axis."""
    return np.vecdot(samples[..., : samples.shape[-1] - lag], samples[..., lag:])


def autocorrelation_power(samples: Samples) -> NDArray[np.floating]:
    """|ρ|² at every lag up to half the length of the last axis, taken circularly."""
    magnitude = power(np.fft.rfft(power(np.fft.fft(samples, norm="ortho"))))
    return magnitude / np.maximum(magnitude[..., :1], np.finfo(np.float32).tiny)


def repetition_lag(rho2: NDArray[np.floating], ratio: float = _PEAK_RATIO) -> int | None:
    """The lag at which a signal repeats itself, as a cyclic prefix or a chirp does.

    Filtered noise correlates only near lag 0, and a spur at all lags alike. So a peak counts only where it stands
    `ratio` times above both the mean over all lags and the mean over the lags shortly before it.
    """
    rho2 = rho2[: MAX_LAG + 1]
    lags = np.arange(MIN_LAG, len(rho2))
    if len(lags) < MIN_LAG:
        return None
    total = np.cumsum(rho2, dtype=np.float64)
    low, high = lags // 2, 7 * lags // 8
    reference = np.maximum((total[high] - total[low]) / (high - low), rho2[MIN_LAG:].mean())
    peaks = lags[rho2[MIN_LAG:] > ratio * reference]
    return int(peaks[np.argmax(rho2[peaks])]) if len(peaks) else None


def envelope_coupling(samples: Samples) -> NDArray[np.float32]:
    """The correlation of I² with Q² along the last axis.

    It is 0 for any noise whose I and Q are independent, also when clipped or coarsely quantised, and falls to -1
    for a turning carrier of steady power.
    """
    i, q = np.square(samples.real), np.square(samples.imag)
    i -= i.mean(-1, keepdims=True)
    q -= q.mean(-1, keepdims=True)
    return np.vecdot(i, q) / (np.sqrt(np.vecdot(i, i) * np.vecdot(q, q)) + 1e-6)


def envelope_spread(samples: Samples) -> NDArray[np.float32]:
    """The variance of the power over its squared mean: 0 for a steady carrier, 1 for noise and OFDM."""
    p = power(samples)
    p /= p.mean(-1, keepdims=True)
    return np.vecdot(p, p) / p.shape[-1] - 1


def prediction_gain(windows: Samples) -> NDArray[np.float64]:
    """The log of the factor by which a linear predictor shrinks each window's power; 0 for a flat spectrum."""
    lags = np.arange(PREDICTOR_ORDER + 1)
    r = np.stack([correlation(windows, int(lag)) for lag in lags], axis=-1).astype(np.complex128)
    r /= r[:, :1].real
    r[:, 0] += 1e-4  # keeps the matrix positive definite after rounding
    toeplitz = r[:, np.abs(lags[:, None] - lags)]  # only its lower triangle is read
    return -2 * np.log(np.linalg.cholesky(toeplitz)[:, -1, -1].real)

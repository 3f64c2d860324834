"""Complex Gaussian noise, for receivers and for fading."""

import numpy as np
from numpy.typing import NDArray

Signal = NDArray[np.complexfloating]


def complex_noise(rng: np.random.Generator, *shape: int) -> NDArray[np.complex64]:
    """Independent circular Gaussian values of unit power."""
    return rng.standard_normal((*shape, 2), dtype=np.float32).view(np.complex64)[..., 0] * 0.5**0.5


def add_noise(rng: np.random.Generator, signal: Signal, snr_db: float) -> Signal:
    """Add white noise that lies `snr_db` below a signal of unit power, measured over the whole sampled band."""
    return signal + 10 ** (-snr_db / 20) * complex_noise(rng, *signal.shape)


def unit_power(signal: Signal) -> Signal:
    """Scale to a mean power of 1."""
    return signal / np.sqrt(np.mean(np.abs(signal) ** 2))

"""A transmitter's flaws, one function each. Signals are complex baseband of shape (samples,) and unit mean power."""

import numpy as np
from numpy.typing import NDArray

from radioprint.simulate.noise import Signal


def imbalance_gains(gain_db: float, phase_deg: float) -> tuple[complex, complex]:
    """The gains of a signal and of its mirror image, when the Q branch is off by `gain_db` and `phase_deg`."""
    q_branch = 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg))
    return complex(1 + q_branch) / 2, complex(1 - q_branch) / 2


def unbalance(signal: Signal, gain_db: float, phase_deg: float) -> Signal:
    """I/Q imbalance: a tone at f gains an image at −f."""
    direct, image = imbalance_gains(gain_db, phase_deg)
    return direct * signal + image * signal.conj()


def leak(signal: Signal, level_dbc: float, phase_deg: float) -> Signal:
    """Carrier leakage: a constant, `level_dbc` relative to unit power."""
    return signal + 10 ** (level_dbc / 20) * np.exp(1j * np.radians(phase_deg))


def amplify(signal: Signal, backoff_db: float, am_pm_deg: float) -> Signal:
    """A memoryless amplifier with a small-signal gain of 1 that saturates `backoff_db` above unit power.

    The amplitude follows Rapp's curve of smoothness 1. The phase follows Saleh's, and tends to `am_pm_deg`.
    """
    drive = np.abs(signal) ** 2 * 10 ** (-backoff_db / 10)
    return signal / np.sqrt(1 + drive) * np.exp(1j * np.radians(am_pm_deg) * drive / (1 + drive))


def shift(signal: Signal, offset: float, sample_rate: float) -> Signal:
    """Carrier offset: move the spectrum up by `offset` Hz."""
    return signal * np.exp(2j * np.pi * offset / sample_rate * np.arange(len(signal)))


def draw_phase_noise(rng: np.random.Generator, count: int, linewidth: float, sample_rate: float) -> NDArray[np.float64]:
    """The phase in radians of an oscillator whose line is `linewidth` Hz wide at half power: (count,).

    It starts anywhere and walks at random, with a variance of 2π · linewidth · t after t seconds.
    """
    steps = rng.normal(0, np.sqrt(2 * np.pi * linewidth / sample_rate), count)
    return rng.uniform(0, 2 * np.pi) + np.cumsum(steps)

"""Whether a window is a signal at all, and whether it is the kind that a model was trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal import structure

_EXAMINED = 2048  # samples of each window; more adds time and little certainty
_WHITE_GAIN = 26.0  # n × prediction gain of white noise follows Gamma(8), and passes this once in 100,000


def unit_power(windows: Samples) -> tuple[Samples, NDArray[np.bool_]]:
    """The windows scaled to unit RMS, and which of them could be: not silent, stuck or non-finite."""
    with np.errstate(all="ignore"):
        mean_power = np.vecdot(windows, windows).real / windows.shape[1]
        scaled = windows * (1 / np.sqrt(mean_power))[:, None]
    head = windows[:, :64]
    return scaled, (mean_power > 1e-30) & (mean_power < np.inf) & (head != head[:, :1]).any(1)


def stands_out(windows: Samples, lag: int | None) -> NDArray[np.bool_]:
    """Which windows of unit power cannot be white noise: by their spectrum, their envelope or their repetition."""
    head = windows[:, :_EXAMINED]
    found = head.shape[1] * structure.prediction_gain(head) > _WHITE_GAIN
    doubtful, length = windows[~found], windows.shape[1]
    rescued = structure.envelope_coupling(doubtful) < -4.5 / np.sqrt(length)
    if lag:
        rescued |= structure.power(structure.correlation(doubtful, lag)) > 12 * length
    found[~found] = rescued
    return found


@dataclass(frozen=True)
class Traits:
    """The range of steadiness, plainness and repetition in which a kind of signal lies.

    Each runs from 0 for noise to 1 for a bare carrier, and none depends on gain or phase.
    """

    kind = "traits"
    lag: int | None
    """Where the signal repeats itself, if it does within a window."""
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def fit(cls, windows: Samples) -> "Traits":
        """Measure a sample of the training windows, and leave wide room for another channel and noise level."""
        # Averaging over windows smooths the floor, so a lower peak suffices than in a single span.
        rho2 = structure.autocorrelation_power(windows).mean(0)
        lag = structure.repetition_lag(rho2, ratio=3 + 27 / np.sqrt(len(windows)))
        least, most = np.quantile(_measure(windows, lag), [0.02, 0.98], axis=0)
        chance = 3 / np.sqrt(windows.shape[1])
        low, high = np.where(least > chance / 2, least / 2, 0.0), np.where(most < 0.55, 0.8, 1.0)
        return cls(lag, tuple(low.tolist()), tuple(high.tolist()))

    def match(self, windows: Samples) -> NDArray[np.bool_]:
        """Which windows of unit power are of this kind."""
        measured = _measure(windows, self.lag)
        return np.logical_and.reduce((measured >= self.low) & (measured <= self.high), axis=1)


def plainness(windows: Samples) -> NDArray[np.float32]:
    """How nearly each window of unit power is one unmodulated carrier."""
    return _repetition(windows[:, :_EXAMINED], min(windows.shape[1] // 4, 32))


def _repetition(windows: Samples, lag: int) -> NDArray[np.float32]:
    return np.abs(structure.correlation(windows, lag)) / (windows.shape[1] - lag)


def _measure(windows: Samples, lag: int | None) -> NDArray[np.float32]:
    with np.errstate(invalid="ignore"):
        columns = [1 - structure.envelope_spread(windows[:, :_EXAMINED]), plainness(windows)]
    return np.stack([*columns, _repetition(windows, lag)] if lag else columns, axis=1).clip(0, 1)

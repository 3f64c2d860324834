"""Whether a window is a signal at all, and whether it is the kind that a model was trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal import structure

_EXAMINED = 2048  # samples of each window; more adds time and little certainty
_LEEWAY = 0.2
_WHITE_GAIN = 26.0  # n × prediction gain of white noise follows Gamma(8), and passes this once in 100,000


def unit_power(windows: Samples) -> tuple[Samples, NDArray[np.bool_]]:
    """The windows scaled to unit RMS, and which of them could be: not silent, stuck or non-finite."""
    with np.errstate(all="ignore"):
        mean_power = np.vecdot(windows, windows).real / windows.shape[1]
        scaled = windows * (1 / np.sqrt(mean_power)).astype(np.complex64)[:, None]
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
    """The range of steadiness, plainness, repetition and more in which a kind of signal lies.

    Each runs from 0 for noise to 1 at the most, and none depends on gain or phase.
    """

    kind = "traits"
    lag: int | None
    """Where the signal repeats itself, if it does within a window."""
    low: tuple[float, ...]
    high: tuple[float, ...]
    family: str | None = None
    """As in `family_of`. It says which further traits are measured; a model of format 1 has none."""

    @classmethod
    def fit(cls, windows: Samples) -> "Traits":
        """Measure a sample of the training windows, and leave wide room for another channel and noise level."""
        # Averaging over windows smooths the floor, so a lower peak suffices than in a single span.
        rho2 = structure.autocorrelation_power(windows).mean(0)
        lag, family = structure.repetition_lag(rho2, ratio=3 + 27 / np.sqrt(len(windows))), family_of(windows)
        least, most = np.quantile(_measure(windows, lag, family), [0.02, 0.98], axis=0)
        chance, basic = 3 / np.sqrt(windows.shape[1]), 3 if lag else 2
        low, high = np.where(least > chance / 2, least / 2, 0.0), np.where(most < 0.55, 0.8, 1.0)
        low[basic:], high[basic:] = np.maximum(least / 2 - chance, 0)[basic:], (most + _LEEWAY + chance)[basic:]
        return cls(lag, tuple(low.tolist()), tuple(high.tolist()), family)

    def match(self, windows: Samples) -> NDArray[np.bool_]:
        """Which windows of unit power are of this kind."""
        measured = _measure(windows, self.lag, self.family)
        return np.logical_and.reduce((measured >= self.low) & (measured <= self.high), axis=1)


def family_of(windows: Samples) -> str:
    """On-off pulses are "carrier", chirps and FSK "steady", and OFDM and other linear modulation "varying"."""
    if np.median(plainness(windows)) > 0.6:
        return "carrier"
    return "steady" if np.median(structure.envelope_spread(windows)) < 0.25 else "varying"


def plainness(windows: Samples) -> NDArray[np.float32]:
    """How nearly each window of unit power is one unmodulated carrier."""
    return _repetition(windows[:, :_EXAMINED], min(windows.shape[1] // 4, 32))


def _repetition(windows: Samples, lag: int) -> NDArray[np.float32]:
    return np.abs(structure.correlation(windows, lag)) / (windows.shape[1] - lag)


def _measure(windows: Samples, lag: int | None, family: str | None) -> NDArray[np.float32]:
    head = windows[:, :_EXAMINED]
    with np.errstate(invalid="ignore"):
        columns = [1 - structure.envelope_spread(head), plainness(windows)]
    columns += [_repetition(windows, lag)] if lag else []
    if family == "carrier":
        columns.append(_two_sidedness(head))
    if family in ("steady", "varying"):  # a carrier is the same when clipped, and near the centre has a direction
        columns += _lopsidedness(head[:, : _EXAMINED // 2])
    if family == "steady":
        columns += _modulation(head * (structure.power(head) + 1e-12) ** -0.5)
    return np.stack(columns, axis=1).clip(0, 1)


def _lopsidedness(windows: Samples) -> list[NDArray[np.float32]]:
    """How far the samples lie on a line, as with a dead branch, or in a square's corners, as when saturated."""
    squares = np.square(windows)
    size = np.vecdot(squares, squares).real + 1e-12
    return [np.abs(squares.sum(1)) / np.sqrt(size * windows.shape[1]), np.abs(np.square(squares).sum(1)) / size]


def _two_sidedness(windows: Samples) -> NDArray[np.float32]:
    """Near 1 for a carrier that a dead branch has mirrored. Its samples lie on a line, as those of a sound one do only
    at the centre or the edge of the band."""
    even, odd = windows[:, ::2].sum(1), windows[:, 1::2].sum(1)
    return (np.abs(np.square(windows).sum(1)) - np.abs(even + odd) - np.abs(even - odd)) / windows.shape[1]


def _modulation(limited: Samples) -> list[NDArray[np.float32]]:
    """The width of the spectrum, and how evenly and how fast the frequency sweeps. Echoes hardly change the phase."""
    lags = [lag for lag in (1, 2, 4, 8, 16) if 4 * lag <= limited.shape[1]]
    frequency = limited[:, lags[-1] :] * limited[:, : -lags[-1]].conj()
    sweep = structure.correlation(frequency, lags[-1]) / frequency.shape[1]
    return [*(_repetition(limited, lag) for lag in lags), np.abs(sweep), np.abs(sweep.imag), 0.5 + sweep.real / 2]

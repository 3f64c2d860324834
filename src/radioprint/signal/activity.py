"""Where in a stretch of samples a transmitter is on.

The noise floor is the highest common power level whose samples look like noise. Whatever stands well above it is on.
Where every level has the structure of a signal, the stream has no gaps.
"""

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal import structure

CELL = 16
_SMOOTHING = 3 * CELL
_MIN_RISE = 3.2  # 5 dB
_LEVEL_WIDTH = 4.0  # cells within 6 dB are at one level
_MAX_LEVELS = 4
_BACKGROUND = 30.0  # a signal 15 dB under the bursts around it is their background
_MIN_STRUCTURE = 0.02


class Detector:
    """Finds activity in consecutive spans of one stream."""

    def __init__(self) -> None:
        self._lag: int | None = None
        self._rise = _MIN_RISE

    def runs(self, span: Samples) -> NDArray[np.int64]:
        """The (start, end) of each stretch in which something is on, shape (runs, 2)."""
        cells = span[: len(span) // CELL * CELL].reshape(-1, CELL)
        if len(cells) < 4:
            return np.empty((0, 2), np.int64)
        cells, level = _centred(cells)
        padded = np.pad(level, 1, mode="edge")
        smooth = (padded[:-2] + level + padded[2:]) / 3
        floor = self._threshold(cells, level, smooth)
        on = (smooth > floor) & (level > 0)
        if floor:
            # Smoothing spreads a strong burst into its neighbours.
            on &= level > np.maximum(padded[:-2], padded[2:]) / 100
        runs = CELL * np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)
        if not on.all():
            runs = _sharpened(runs, cells.ravel(), level)
        runs[runs == cells.size] = len(span)
        return runs

    def _threshold(self, cells: Samples, level: NDArray[np.float32], smooth: NDArray[np.floating]) -> float:
        remaining, threshold = level > 0, np.inf
        for _ in range(_MAX_LEVELS):
            if not remaining.any():
                break
            common = float(np.median(smooth[remaining]))
            chosen = remaining & (smooth <= common * _LEVEL_WIDTH) & (smooth >= common / _LEVEL_WIDTH)
            is_signal, rise = self._examine(cells * np.float32(common**-0.5), chosen)
            if not is_signal:
                if threshold < np.inf:  # below a signal, so never cut into that
                    return min(common * rise, max(threshold, common * 2))
                return max(common * rise, _quantisation_floor(cells, level))
            threshold = common / max(_LEVEL_WIDTH, rise**2 / 2)
            remaining &= smooth < threshold
        if threshold == np.inf:
            return threshold
        return common * rise if smooth.max() > _BACKGROUND * common else 0.0

    def _examine(self, cells: Samples, chosen: NDArray[np.bool_]) -> tuple[bool, float]:
        """Whether the chosen cells hold a signal, and by what factor their smoothed power could rise by chance."""
        count = CELL * int(chosen.sum())
        if count < 4 * CELL:
            return False, _MIN_RISE
        samples = (cells if chosen.all() else cells * chosen[:, None]).ravel()
        if self._lag and self._lag < len(samples) and self._still_repeats(samples, self._lag, count):
            return True, self._rise
        rho2 = structure.autocorrelation_power(samples)
        lag, self._rise = structure.repetition_lag(rho2), _chance_rise(rho2)
        # Distant transmitters leave faint repetition in real noise, but its spectrum stays nearly flat.
        self._lag = lag if lag and rho2[lag] + rho2[1 : structure.MIN_LAG].sum() / 3 > _MIN_STRUCTURE else None
        if self._lag:
            return True, self._rise
        if structure.envelope_coupling(cells[chosen].ravel()) < -max(0.12, 6 / np.sqrt(count)):
            return True, _MIN_RISE  # a steady envelope does not fade by chance
        return False, self._rise

    @staticmethod
    def _still_repeats(samples: Samples, lag: int, count: int) -> bool:
        """The last span's finding, checked without a transform."""
        energy, peak, before = (abs(structure.correlation(samples, k)) for k in (0, lag, 3 * lag // 4))
        return bool(peak > 5 * before and peak > energy * 12 / np.sqrt(count))


def _centred(cells: Samples) -> tuple[Samples, NDArray[np.float32]]:
    """The cells without the receiver's DC offset, and their power. Stuck and non-finite cells are silenced."""
    with np.errstate(over="ignore", invalid="ignore"):
        live = np.vecdot(cells, cells).real < 1e30
    stuck = cells[:, 0] == cells[:, -1]
    stuck[stuck] = (cells[stuck] == cells[stuck, :1]).all(1)
    # A slow carrier that clips is constant for a cell now and then, and is not stuck.
    live &= ~stuck if stuck.mean() > 0.25 else ~stuck | (cells[:, 0] != 0)
    if not live.all():
        cells = np.where(live[:, None], cells, np.complex64(0))
    if live.any():
        means = (cells @ np.full(CELL, 1 / CELL, np.complex64))[live]
        cells = cells - np.complex64(complex(np.median(means.real), np.median(means.imag)))
        cells[~live] = 0
    level = np.vecdot(cells, cells).real / CELL
    return cells, np.where(level > 1e-30, level, np.float32(0))


def _chance_rise(rho2: NDArray[np.floating]) -> float:
    """Narrow-band noise has fewer independent samples in a cell, so its power swings further."""
    lags = np.arange(1, min(_SMOOTHING, len(rho2)))
    independent = _SMOOTHING / (1 + 2 * float(rho2[lags] @ (1 - lags / _SMOOTHING)))
    return max(_MIN_RISE, (1 - 1 / (9 * independent) + 5.5 / (3 * independent**0.5)) ** 3)  # Wilson-Hilferty, 5.5σ


def _quantisation_floor(cells: Samples, level: NDArray[np.float32]) -> float:
    """Where the noise is under one step of the converter, a flicker of its last bit is not a burst."""
    if level.all():
        return 0.0
    steps = np.abs(np.diff(cells[level > 0].real, axis=1))
    return 2 * float(steps[steps > 0].min(initial=np.inf)) ** 2


def _sharpened(runs: NDArray[np.int64], samples: Samples, level: NDArray[np.float32]) -> NDArray[np.int64]:
    """Move each edge to the sample at which the power crosses a third of the run's mean."""
    total = np.concatenate([[0], np.cumsum(level, dtype=np.float64)])
    crossing = (total[runs[:, 1] // CELL] - total[runs[:, 0] // CELL]) / np.diff(runs // CELL)[:, 0] / 3
    reach = np.arange(-CELL, 3 * CELL)
    edges = []
    for inward in (runs[:, :1] + reach, runs[:, 1:] - 1 - reach):
        inward = inward.clip(0, len(samples) - 1)
        excess = structure.power(samples[inward]) - crossing[:, None]
        edges.append(inward[np.arange(len(runs)), np.argmin(np.cumsum(excess, axis=1) - excess, axis=1)])
    # A run that touches the border of the span goes on in the next one.
    starts = np.where(runs[:, 0] == 0, 0, edges[0])
    ends = np.where(runs[:, 1] == len(samples), len(samples), edges[1] + 1)
    long_enough = ends - starts >= CELL
    starts, ends = starts[long_enough], np.maximum.accumulate(ends[long_enough])
    apart = np.flatnonzero(starts[1:] - ends[:-1] > CELL)
    return np.stack([np.r_[starts[:1], starts[apart + 1]], np.r_[ends[apart], ends[-1:]]], axis=1)

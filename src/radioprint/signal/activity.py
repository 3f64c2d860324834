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
_FEW = 0.03  # of a span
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
        floor, ceiling = self._range(cells, level, smooth)
        on = (smooth > floor) & (smooth < ceiling) & (level > 0)
        if floor:
            # Smoothing spreads a strong burst into its neighbours.
            on &= level > np.maximum(padded[:-2], padded[2:]) / 100
        runs = CELL * np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)
        if not on.all():
            runs = _sharpened(runs, cells.ravel(), level)
        runs[runs == cells.size] = len(span)
        return runs

    def _range(self, cells: Samples, level: NDArray[np.float32], smooth: NDArray[np.floating]) -> tuple[float, float]:
        """The smoothed power between which a cell is on."""
        remaining, threshold = level > 0, np.inf
        if not remaining.any():
            return np.inf, np.inf
        for _ in range(_MAX_LEVELS):
            if not remaining.any():
                break
            common = float(np.median(smooth[remaining]))
            chosen = remaining & (smooth <= common * _LEVEL_WIDTH) & (smooth >= common / _LEVEL_WIDTH)
            is_signal, coloured, rise = self._examine(cells * np.float32(common**-0.5), chosen)
            under = common / max(_LEVEL_WIDTH, rise**2 / 2)
            remaining &= smooth < under
            # A packet may be too short to show its structure. Its spectrum and the quiet around it then tell.
            if not is_signal and not (coloured and remaining.mean() > _FEW):
                if threshold < np.inf:  # below a signal, so never cut into that
                    return min(common * rise, max(threshold, common * 2)), np.inf
                return max(common * rise, _quantisation_floor(cells, level)), np.inf
            threshold = under
        # There is no floor. Far stronger cells are bursts over a background if there are many, and else clicks.
        if np.mean(smooth > _BACKGROUND * common) > _FEW:
            return common * rise, np.inf
        return 0.0, float(np.median(smooth[level > 0])) * rise**2

    def _examine(self, cells: Samples, chosen: NDArray[np.bool_]) -> tuple[bool, bool, float]:
        """Whether the chosen cells hold a signal, whether their spectrum is uneven, and their `_chance_rise`."""
        count = CELL * int(chosen.sum())
        if count < 4 * CELL:
            return False, False, _MIN_RISE
        samples = (cells if chosen.all() else cells * chosen[:, None]).ravel()
        if self._lag and self._lag < len(samples) and self._still_repeats(samples, self._lag, count):
            return True, True, self._rise
        rho2 = structure.autocorrelation_power(samples)
        lag, self._rise = structure.repetition_lag(rho2), _chance_rise(rho2)
        # Distant transmitters leave faint repetition in real noise, but its spectrum stays nearly flat.
        colour = float(rho2[1 : structure.MIN_LAG].sum())
        self._lag = lag if lag and rho2[lag] + colour / 3 > _MIN_STRUCTURE else None
        if self._lag:
            return True, True, self._rise
        # Slow noise that was chosen for its level looks somewhat steady too.
        needed = max(0.12 if self._rise < 2 * _MIN_RISE else 0.5, 6 / np.sqrt(count))
        if structure.envelope_coupling(cells[chosen].ravel()) < -needed:
            return True, True, _MIN_RISE  # a steady envelope does not fade by chance
        return False, colour > 5 * _MIN_STRUCTURE, self._rise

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
    """The factor by which smoothed power can rise by chance. A narrow band has fewer independent samples."""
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

"""Where in a stretch of samples a transmitter is on.

The noise floor is the highest common power level whose samples look like noise. Whatever stands well above it is on.
Where every level has the structure of a signal, the stream has no gaps.
"""

from typing import NamedTuple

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
_TRUSTED_SPANS = 32  # after which unchanged noise is examined again
_WORTH_REMEMBERING = 1024  # samples
_AVERAGE = np.full(CELL, 1 / CELL, np.complex64)
_SIDES = np.array([[0], [1]])
_INWARD = np.array([[np.arange(-CELL, 3 * CELL)], [-1 - np.arange(-CELL, 3 * CELL)]])  # from a start, and from an end


class _Finding(NamedTuple):
    is_signal: bool
    coloured: bool
    """Whether the spectrum is uneven."""
    rise: float
    """See `_chance_rise`."""


class _Sketch(NamedTuple):
    """A few cheap statistics of the cells at one level."""

    power: float
    spread: float
    """The deviation of the cells' power over its mean."""
    turn: complex
    """The correlation of neighbouring samples."""
    size: int

    @classmethod
    def of(cls, cells: Samples, level: NDArray[np.float32]) -> "_Sketch":
        power, samples = float(level.sum(dtype=np.float64)) / len(level), cells.ravel()
        deviation = level / power - 1
        turn = complex(np.vdot(samples[:-1], samples[1:])) / (power * len(samples))
        return cls(power, (float(deviation @ deviation) / len(level)) ** 0.5, turn, len(samples))

    def resembles(self, other: "_Sketch") -> bool:
        """Whether they differ by no more than chance, and by less than a signal that could be found would add."""
        if self.size > 1.25 * other.size:  # more samples may show what fewer could not
            return False
        chance = min(0.12, 4 * max(0.25, self.spread) * (CELL / self.size + CELL / other.size) ** 0.5)
        differences = self.power / other.power - 1, self.spread - other.spread, self.turn - other.turn
        return all(abs(difference) < chance for difference in differences)


class Detector:
    """Finds activity in consecutive spans of one stream."""

    def __init__(self) -> None:
        self._lag, self._rise = 0, _MIN_RISE  # of the last signal that repeated itself
        self._repeating = False  # whether the level that was examined last did
        self._spans = 0
        self._recent: dict[bool, tuple[int, _Sketch, _Finding]] = {}
        """The last noise (False) and steady signal (True) that took a transform to tell, and in which span."""

    def runs(self, span: Samples) -> NDArray[np.int64]:
        """The (start, end) of each stretch in which something is on, shape (runs, 2)."""
        cells = np.ascontiguousarray(span[: len(span) // CELL * CELL]).reshape(-1, CELL)
        if len(cells) < 4:
            return np.empty((0, 2), np.int64)
        cells, level = _centred(cells)
        self._spans += 1
        padded = np.concatenate([level[:1], level, level[-1:]])
        smooth = (padded[:-2] + level + padded[2:]) / 3
        floor, ceiling = self._range(cells, level, smooth)
        on = (smooth > floor) & (smooth < ceiling) & (level > 0)
        if not on.any():
            return np.empty((0, 2), np.int64)
        if floor:
            # Smoothing spreads a strong burst into its neighbours.
            on &= level > np.maximum(padded[:-2], padded[2:]) / 100
        if on.all():
            return np.array([[0, len(span)]], np.int64)
        bounded = np.zeros(len(on) + 2, bool)
        bounded[1:-1] = on
        runs = _sharpened(CELL * np.flatnonzero(bounded[1:] != bounded[:-1]).reshape(-1, 2), cells.ravel(), level)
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
            common = _median(smooth[remaining])
            chosen = remaining & (smooth <= common * _LEVEL_WIDTH) & (smooth >= common / _LEVEL_WIDTH)
            is_signal, coloured, rise = self._examine(cells, level, chosen)
            under = common / max(_LEVEL_WIDTH, rise**2 / 2)
            remaining &= smooth < under
            # A packet may be too short to show its structure. Its spectrum and the quiet around it then tell.
            if not is_signal and not (coloured and _share(remaining) > _FEW):
                if threshold < np.inf:  # below a signal, so never cut into that
                    return min(common * rise, max(threshold, common * 2)), np.inf
                return max(common * rise, _quantisation_floor(cells, level)), np.inf
            threshold = under
        # There is no floor. Far stronger cells are bursts over a background if there are many, and else clicks.
        if _share(smooth > _BACKGROUND * common) > _FEW:
            return common * rise, np.inf
        return 0.0, _median(smooth[level > 0]) * rise**2

    def _examine(self, cells: Samples, level: NDArray[np.float32], chosen: NDArray[np.bool_]) -> _Finding:
        """What the chosen cells hold. Earlier findings are checked first, since a transform costs far more."""
        count = CELL * int(np.count_nonzero(chosen))
        if count < 4 * CELL:
            return _Finding(False, False, _MIN_RISE)
        packed = cells if count == cells.size else cells.compress(chosen, axis=0)
        if self._still_repeats(packed.ravel(), count):
            return _Finding(True, True, self._rise)
        sketch = _Sketch.of(packed, level[chosen])
        scale = np.float32(sketch.power**-0.5)
        for steady, (span, earlier, finding) in self._recent.items():
            unchanged = self._spans - span <= _TRUSTED_SPANS and sketch.resembles(earlier)
            if unchanged and (not steady or _is_steady(packed * scale, 0.5)):
                self._repeating = False
                return finding
        spaced = (cells * (chosen * scale)[:, None]).ravel()
        if count < cells.size and self._still_repeats(spaced, count):  # from one packet to the next
            return _Finding(True, True, self._rise)
        rho2 = structure.autocorrelation_power(spaced)
        lag, rise = structure.repetition_lag(rho2), _chance_rise(rho2)
        # Distant transmitters leave faint repetition in real noise, but its spectrum stays nearly flat.
        colour = float(rho2[1 : structure.MIN_LAG].sum())
        self._repeating = bool(lag and rho2[lag] + colour / 3 > _MIN_STRUCTURE)
        if lag and self._repeating:
            self._lag, self._rise = lag, rise
            return _Finding(True, True, rise)
        # Slow noise that was chosen for its level looks somewhat steady too.
        if _is_steady(packed * scale, 0.12 if rise < 2 * _MIN_RISE else 0.5):
            finding = _Finding(True, True, _MIN_RISE)  # a steady envelope does not fade by chance
        else:
            finding = _Finding(False, colour > 5 * _MIN_STRUCTURE, rise)
        # A near miss may be a faint signal, and so may cells whose power varies more than noise would.
        doubtful = bool(lag and rho2[lag] + colour / 3 > _MIN_STRUCTURE / 2)
        doubtful |= sketch.spread**2 * _independent(rho2, CELL) > 1.15 + 3 * (2 * CELL / count) ** 0.5
        if count >= _WORTH_REMEMBERING and (finding.is_signal or not doubtful):
            self._recent[finding.is_signal] = self._spans, sketch, finding
        return finding

    def _still_repeats(self, samples: Samples, count: int) -> bool:
        """The last repetition, checked without a transform. One that has paused must be clearer than one going on."""

        def correlation(lag: int) -> float:
            return abs(complex(np.vdot(samples[: len(samples) - lag], samples[lag:])))

        if not 0 < self._lag < len(samples):
            return False
        peak, energy = correlation(self._lag), correlation(0)
        if not (peak > energy * 12 / count**0.5 and peak > 5 * correlation(3 * self._lag // 4)):
            return False
        self._repeating = self._repeating or peak**2 + correlation(1) ** 2 / 3 > _MIN_STRUCTURE * energy**2
        return self._repeating


def _is_steady(cells: Samples, least: float) -> bool:
    return bool(structure.envelope_coupling(cells.ravel()) < -max(least, 6 / cells.size**0.5))


def _median(values: NDArray[np.floating]) -> float:
    """NumPy sorts this few values several times faster than it takes their median."""
    ordered = np.sort(values)
    return float((ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2)


def _share(chosen: NDArray[np.bool_]) -> float:
    return int(np.count_nonzero(chosen)) / len(chosen)


def _energies(cells: Samples) -> NDArray[np.float32]:
    parts = cells.view(np.float32)
    return np.einsum("ij,ij->i", parts, parts)


def _centred(cells: Samples) -> tuple[Samples, NDArray[np.float32]]:
    """The cells without the receiver's DC offset, and their power. Stuck and non-finite cells are silenced."""
    with np.errstate(over="ignore", invalid="ignore"):
        live = np.ones(len(cells), bool) if np.vdot(cells, cells).real < 1e30 else _energies(cells) < 1e30
        stuck = cells[:, 0] == cells[:, -1]
    if stuck.any():
        stuck[stuck] = (cells[stuck] == cells[stuck, :1]).all(1)
        # A slow carrier that clips is constant for a cell now and then, and is not stuck.
        live &= ~stuck if _share(stuck) > 0.25 else ~stuck | (cells[:, 0] != 0)
    if not live.any():
        return cells, np.zeros(len(cells), np.float32)
    whole = live.all()
    means = (cells if whole else cells[live]) @ _AVERAGE
    with np.errstate(invalid="ignore"):
        cells = cells - np.complex64(complex(_median(means.real), _median(means.imag)))
    if not whole:
        cells[~live] = 0
    level = _energies(cells)
    level /= CELL
    level[level <= 1e-30] = 0
    return cells, level


def _independent(rho2: NDArray[np.floating], length: int) -> float:
    """How many of `length` consecutive samples are independent. A narrow band has fewer."""
    lags = np.arange(1, min(length, len(rho2)))
    return length / (1 + 2 * float(rho2[lags] @ (1 - lags / length)))


def _chance_rise(rho2: NDArray[np.floating]) -> float:
    """The factor by which smoothed power can rise by chance."""
    independent = _independent(rho2, _SMOOTHING)
    return max(_MIN_RISE, (1 - 1 / (9 * independent) + 5.5 / (3 * independent**0.5)) ** 3)  # Wilson-Hilferty, 5.5σ


def _quantisation_floor(cells: Samples, level: NDArray[np.float32]) -> float:
    """Where the noise is under one step of the converter, a flicker of its last bit is not a burst."""
    if level.all():
        return 0.0
    steps = np.abs(np.diff(cells[level > 0].real, axis=1))
    return 2 * float(steps[steps > 0].min(initial=np.inf)) ** 2


def _sharpened(runs: NDArray[np.int64], samples: Samples, level: NDArray[np.float32]) -> NDArray[np.int64]:
    """Move each edge to the sample at which the power crosses a third of the run's mean."""
    borders = runs.ravel() // CELL
    totals = np.add.reduceat(level, borders[borders < len(level)], dtype=np.float64)[::2]
    crossing = totals / (3 * (borders[1::2] - borders[::2]))
    excess = structure.power(samples.take(runs.T[:, :, None] + _INWARD, mode="clip")) - crossing[:, None]
    edges = runs.T + _INWARD[_SIDES, 0, (excess.cumsum(2) - excess).argmin(2)]
    edges = np.minimum(np.maximum(edges, 0), len(samples) - 1)
    # A run that touches the border of the span goes on in the next one.
    starts = np.where(runs[:, 0] == 0, 0, edges[0])
    ends = np.where(runs[:, 1] == len(samples), len(samples), edges[1] + 1)
    long_enough = ends - starts >= CELL
    starts, ends = starts[long_enough], np.maximum.accumulate(ends[long_enough])
    apart = np.ones(len(starts) + 1, bool)
    apart[1:-1] = starts[1:] - ends[:-1] > CELL
    return np.array([starts[apart[:-1]], ends[apart[1:]]]).T

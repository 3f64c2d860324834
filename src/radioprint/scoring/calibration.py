"""From a score to a p-value: the share of held-out decisions on known radios that ranked as low or lower."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radioprint.scoring.scorer import Labels, Scorer
from radioprint.scoring.tails import Floats, fit_gpd, gpd_survival

_KNOTS = 128
_MIN_DECISIONS = 6
_MIN_FOR_SHAPE = 30


class Trial(NamedTuple):
    """Decisions on held-out windows of known radios."""

    fused: int
    ranks: Floats

    @classmethod
    def of(cls, scorer: Scorer, count: int, mean: Floats) -> "Trial":
        return cls(count, scorer.score(mean, np.full(len(mean), count)).rank)


@dataclass(frozen=True)
class Calibration:
    """One curve for each of several numbers of fused windows, since a mean of more windows scatters less."""

    kind = "calibration"
    counts: Labels
    ranks: Floats
    """(counts, knots), ascending."""
    shares: Floats
    """(counts, knots) the p-value at each rank."""
    tails: Floats
    """(counts, 2) the shape and scale of a generalised Pareto tail below the first knot."""

    @classmethod
    def fit(cls, trials: Iterable[Trial], sessions: int | None = None) -> "Calibration":
        """`sessions` is the number of independent occasions that the trials stem from, where those are few."""
        ranks: defaultdict[int, list[Floats]] = defaultdict(list)
        for trial in trials:
            ranks[trial.fused].append(trial.ranks)
        ordered = {count: np.sort(np.concatenate(ranks[count])) for count in sorted(ranks)}
        curves = {
            count: _cautious_curve(values, sessions) if sessions else _curve(values)
            for count, values in ordered.items()
            if count == 1 or len(values) >= _MIN_DECISIONS
        }
        return cls(np.array(list(curves)), *(np.array(part, np.float64) for part in zip(*curves.values(), strict=True)))

    def p_values(self, ranks: Floats, counts: Labels) -> Floats:
        """Between two curves, the log of the p-value is interpolated by the log of the count."""
        position = np.interp(np.log(counts), np.log(self.counts), np.arange(len(self.counts)))
        result = np.ones_like(ranks, np.float64)
        for curve, (knots, shares, tail) in enumerate(zip(self.ranks, self.shares, self.tails, strict=True)):
            weight = 1 - np.abs(position - curve)
            if (near := weight > 0).any():
                below = gpd_survival(knots[0] - ranks[near], *tail)
                result[near] *= (np.interp(ranks[near], knots, shares, right=1.0) * below) ** weight[near]
        return result


_Curve = tuple[Floats, Floats, tuple[float, float]]


def _quantiles(ordered: Floats, count: int) -> Floats:
    return ordered[np.round((len(ordered) - 1) * np.linspace(0, 1, count) ** 2).astype(int)]


def _curve(ordered: Floats) -> _Curve:
    knots, lowest = _quantiles(ordered, _KNOTS), ordered[: max(6, len(ordered) // 10)]
    excesses = lowest[-1] - lowest[:-1]
    shape, scale = fit_gpd(excesses) if len(excesses) >= _MIN_FOR_SHAPE else (0.0, 0.0)
    # A tail that ends would give no order to the strangers beyond it.
    tail = (shape, scale + shape * excesses[0]) if shape > 0 else (0, max(excesses.mean(), 1e-12))
    return knots, np.searchsorted(ordered, knots, side="right") / (len(ordered) + 1), tail


def _cautious_curve(ordered: Floats, sessions: int) -> _Curve:
    """Thousands of decisions from thirty sessions say little of the worst session in a hundred.

    So half a session more is counted, which is as bad as the worst one and has a tail beyond it. That tail is
    heavier and wider than the poor sessions' own, since so few of them measure it.
    """
    sessions = min(sessions, len(ordered))
    worst, poor = np.quantile(ordered, [0.5 / sessions, min(0.5, max(0.1, 6 / sessions))])
    scale = 2 * max(float(np.mean(poor - np.maximum(ordered[ordered <= poor], worst))), 1e-9)
    knots = np.sort(np.append(_quantiles(ordered, _KNOTS - 16), worst - scale * (1.3 ** np.arange(16) - 1)))
    seen = np.searchsorted(ordered, knots, side="right") / len(ordered)
    unseen = gpd_survival(worst - knots, 1 / 3, scale)
    return knots, (sessions * seen + unseen / 2) / (sessions + 0.5), (1 / 3, scale + (worst - knots[0]) / 3)


def trial_decisions(evidence: Floats, runs: Labels, most: int = 4096) -> Iterable[tuple[int, Labels, Floats]]:
    """Fuse held-out evidence as `identify` would, 1, 2, 4, ... windows at a time.

    Yields (count, the first row of each decision, its mean evidence), for at most about `most` decisions a count.
    """
    order = np.argsort(runs, kind="stable")
    totals = np.concatenate([np.zeros((1, evidence.shape[1])), np.cumsum(evidence[order], axis=0, dtype=np.float64)])
    runs = runs[order]
    position = np.arange(len(runs)) - np.searchsorted(runs, runs)
    remaining = np.searchsorted(runs, runs, side="right") - np.arange(len(runs))
    for count in (1 << power for power in range(int(remaining.max()).bit_length())):
        starts = np.flatnonzero((position % max(1, count // 2) == 0) & (remaining >= count))
        starts = starts[:: -(-len(starts) // most)]
        mean = evidence[order[starts]] if count == 1 else (totals[starts + count] - totals[starts]) / count
        yield count, order[starts], mean

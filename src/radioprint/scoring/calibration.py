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
    def fit(cls, trials: Iterable[Trial]) -> "Calibration":
        ranks: defaultdict[int, list[float]] = defaultdict(list)
        for trial in trials:
            ranks[trial.fused] += trial.ranks.tolist()
        counts = [count for count in sorted(ranks) if count == 1 or len(ranks[count]) >= _MIN_DECISIONS]
        knots, shares, tails = [], [], []
        for count in counts:
            ordered = np.sort(ranks[count])
            chosen = ordered[np.round((len(ordered) - 1) * np.linspace(0, 1, _KNOTS) ** 2).astype(int)]
            knots.append(chosen)
            shares.append(np.searchsorted(ordered, chosen, side="right") / (len(ordered) + 1))
            lowest = ordered[: max(6, len(ordered) // 10)]
            excesses = lowest[-1] - lowest[:-1]
            shape, scale = fit_gpd(excesses) if len(excesses) >= _MIN_FOR_SHAPE else (0.0, 0.0)
            # A tail that ends would give no order to the strangers beyond it.
            tails.append((shape, scale + shape * excesses[0]) if shape > 0 else (0, max(excesses.mean(), 1e-12)))
        return cls(np.array(counts), np.array(knots), np.array(shares), np.array(tails, np.float64))

    def p_values(self, ranks: Floats, counts: Labels) -> Floats:
        """Between two curves, the log of the p-value is interpolated by the log of the count."""
        position = np.interp(np.log(counts), np.log(self.counts), np.arange(len(self.counts)))
        result = np.ones(len(ranks))
        for curve, (knots, shares, tail) in enumerate(zip(self.ranks, self.shares, self.tails, strict=True)):
            weight = 1 - np.abs(position - curve)
            if (near := weight > 0).any():
                below = gpd_survival(knots[0] - ranks[near], *tail)
                result[near] *= (np.interp(ranks[near], knots, shares, right=1.0) * below) ** weight[near]
        return result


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

"""The back end of `auto` in models of format 1: Gaussian models of how windows, sessions and radios vary (PLDA).

An embedding is (weight · features, weight), so that a plain mean of embeddings gives a weighted mean of features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radioprint.scoring.scorer import Labels, Scorer, Verdict, squared_distances
from radioprint.scoring.tails import Floats

_FAR = 10.0  # times the usual squared distance
_CLEARLY = 20.0  # a squared distance at which noise crosses half-way once in a hundred


def unweighted(embeddings: Floats) -> Floats:
    return embeddings[:, :-1] / embeddings[:, -1:]


@dataclass(frozen=True)
class PldaScorer(Scorer):
    kind = "plda"
    means: Floats
    """(devices, features)"""
    centre: Floats
    window: Floats
    """The covariance of a window of weight 1 about its neighbours. It shrinks as windows are fused."""
    session: Floats
    """The covariance of stretches of one radio about its mean, which fusing cannot shrink."""
    radio: Floats
    """The covariance of the radios' means."""

    @property
    def device_count(self) -> int:
        return len(self.means)

    @cached_property
    def _whiteners(self) -> dict[int, tuple[Floats, Floats, float]]:
        return {}

    def _at(self, level: int) -> tuple[Floats, Floats, float]:
        """For a total weight of 2^(level / 2): a basis that whitens one radio, and all radios' variance in it."""
        if level not in self._whiteners:
            whiten = np.linalg.inv(np.linalg.cholesky(self.window / 2 ** (level / 2) + self.session)).T
            spread, rotation = np.linalg.eigh(whiten.T @ self.radio @ whiten)
            self._whiteners[level] = whiten @ rotation, 1 + spread, float(np.log1p(spread).sum())
        return self._whiteners[level]

    def view(self, embeddings: Floats) -> Floats:
        basis, variance, _ = self._at(round(2 * np.log2(np.median(embeddings[:, -1]))))
        return unweighted(embeddings) @ basis * np.sqrt(1 - 1 / np.maximum(variance, 1))

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        """The log-likelihood ratio of the nearest radio against radios in general.

        Both likelihoods are Student's t, since some sessions are far worse than most. Their ratio alone would be
        indifferent to a signal that is far from both, so the distance itself is taken off as well, and a large
        step more for a signal that is very far, or that shows no flaw at all.
        """
        size = len(self.centre)
        levels = np.rint(2 * np.log2(mean[:, -1] * counts)).astype(int)
        features, nearest, scores = unweighted(mean), np.empty(len(mean), np.int64), np.empty(len(mean))
        for level in np.unique(levels).tolist():
            basis, variance, log_determinant = self._at(level)
            rows, radios = levels == level, self.means @ basis
            points, centre = features[rows] @ basis, self.centre @ basis
            distances = squared_distances(points - centre, radios - centre)
            nearest[rows], own = distances.argmin(1), distances.min(1) / size
            anyone = np.square(points - centre) @ (1 / variance) / size
            # Features of 0 are no radio at all. That counts only where the nearest radio is clearly not 0 itself.
            near_nothing = np.square(points).mean(1) < np.maximum(own, 1.2 * own - 0.3)  # a poor fit needs a margin
            flawless = near_nothing & (np.square(radios).sum(1)[nearest[rows]] > _CLEARLY)
            ratio = log_determinant / 2 + size * (np.log1p(anyone) - np.log1p(own))
            scores[rows] = ratio - own / 2 - size * (flawless | (own > _FAR))
        return Verdict(nearest, scores, scores)

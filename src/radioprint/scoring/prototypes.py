"""MTPL's scorer: the distance to the nearest prototype, with a generalised Pareto tail."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.scorer import Labels, Scorer, Verdict, best, squared_distances
from radioprint.scoring.tails import Floats, fit_gpd, gpd_survival


@dataclass(frozen=True)
class PrototypeScorer(Scorer):
    kind = "prototypes"
    prototypes: Floats
    threshold: float
    """ω, the squared distance at which the tail starts."""
    tail_share: float
    """Of the training windows, those beyond ω."""
    shape: float
    scale: float
    significance: float
    """δ, the least tail probability that is accepted."""

    @classmethod
    def fit(
        cls, embeddings: Floats, labels: Labels, prototypes: Floats, *, quantile: float, significance: float
    ) -> "PrototypeScorer":
        distances = np.square(embeddings - prototypes[labels]).sum(1)
        threshold = float(np.quantile(distances, quantile))
        return cls(
            prototypes, threshold, 1 - quantile, *fit_gpd(distances[distances > threshold] - threshold), significance
        )

    @property
    def device_count(self) -> int:
        return len(self.prototypes)

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        return best(-squared_distances(mean, self.prototypes))

    def published_rule(self, verdict: Verdict) -> NDArray[np.bool_]:
        return gpd_survival(-verdict.score - self.threshold, self.shape, self.scale) >= self.significance

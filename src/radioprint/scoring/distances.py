"""Scorers that judge an averaged embedding by the training embeddings around it."""

from dataclasses import dataclass

import numpy as np

from radioprint.scoring.scorer import Labels, Scorer, Verdict, best, group_means, squared_distances
from radioprint.scoring.tails import Floats
from radioprint.signal.structure import pick

_MOST_KEPT = 8192  # training embeddings
_AT_ONCE = 256  # decisions, which bounds the matrix of distances


def unit_length(embeddings: Floats) -> Floats:
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-30)


def _thinned(embeddings: Floats, labels: Labels) -> list[Floats]:
    """Each device's embeddings, evenly thinned to its share."""
    own = [embeddings[labels == device] for device in range(labels.max() + 1)]
    return [part[:: -(-len(part) * len(own) // _MOST_KEPT)] for part in own]


@dataclass(frozen=True)
class StandardisedScorer(Scorer):
    """SR2CNN: minus the distance to the nearest class mean, each dimension in units of that class's deviation."""

    kind = "standardised"
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, embeddings: Floats, labels: Labels) -> "StandardisedScorer":
        means = group_means(embeddings, labels)
        deviations = np.sqrt(group_means(np.square(embeddings - means[labels]), labels))
        return cls(means, np.maximum(deviations, 1e-6 * embeddings.std() + 1e-30))

    @property
    def device_count(self) -> int:
        return len(self.means)

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        pairs = zip(self.means, self.deviations, strict=True)
        return best(-np.stack([np.linalg.norm((mean - centre) / unit, axis=1) for centre, unit in pairs]).T)


@dataclass(frozen=True)
class NeighbourScorer(Scorer):
    """Minus the mean distance to the nearest training embeddings, which vote on the device."""

    kind = "neighbours"
    bank: Floats
    labels: Labels
    neighbours: int
    on_sphere: bool

    @classmethod
    def fit(cls, embeddings: Floats, labels: Labels, *, neighbours: int, on_sphere: bool) -> "NeighbourScorer":
        parts = _thinned(unit_length(embeddings) if on_sphere else embeddings, labels)
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return cls(np.concatenate(parts), owners, min(neighbours, len(owners)), on_sphere)

    @property
    def device_count(self) -> int:
        return int(self.labels.max()) + 1

    def evidence(self, embeddings: Floats) -> Floats:
        return unit_length(embeddings) if self.on_sphere else embeddings

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        points, nearest, scores = self.evidence(mean), [], []
        for start in range(0, len(points), _AT_ONCE):
            squares = squared_distances(points[start : start + _AT_ONCE], self.bank)
            closest = np.argpartition(squares, self.neighbours - 1, axis=1)[:, : self.neighbours]
            distances = np.sqrt(np.take_along_axis(squares, closest, axis=1))
            tie_break = 1 / (self.neighbours + 1) / (1 + distances)  # all together under one vote
            ballots = pick(self.labels, closest)[:, :, None] == np.arange(self.device_count)
            votes = (ballots * (1 + tie_break)[:, :, None]).sum(1)
            nearest.append(votes.argmax(1))
            scores.append(-distances.mean(1))
        return Verdict(np.concatenate(nearest), np.concatenate(scores), np.concatenate(scores))


@dataclass(frozen=True)
class OneClassScorer(Scorer):
    """A one-class SVM for each device. The score is the log of its kernel sum over its boundary value."""

    kind = "one-class"
    vectors: Floats
    weights: Floats
    """(vectors, devices), 0 where a vector is another device's."""
    gamma: float

    @classmethod
    def fit(cls, embeddings: Floats, labels: Labels, *, outliers: float) -> "OneClassScorer":
        from scipy.linalg import block_diag
        from sklearn.svm import OneClassSVM

        gamma = 1 / max(float(embeddings.var(0).sum()), 1e-30)
        machines = [OneClassSVM(gamma=gamma, nu=outliers).fit(part) for part in _thinned(embeddings, labels)]
        weights = block_diag(*(machine.dual_coef_.T / machine.offset_ for machine in machines))
        return cls(np.concatenate([machine.support_vectors_ for machine in machines]), weights, gamma)

    @property
    def device_count(self) -> int:
        return self.weights.shape[1]

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        exponents = -self.gamma * squared_distances(mean, self.vectors)
        top = exponents.max(1, keepdims=True)  # taken out, so that far strangers do not all tie at 0
        return best(top + np.log(np.exp(exponents - top) @ self.weights + 1e-300))

"""What every scorer does, and the arithmetic that several share."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.tails import Floats

Labels = NDArray[np.int64]


class Verdict(NamedTuple):
    nearest: Labels
    score: Floats
    """Higher is more like a known device."""
    rank: Floats
    """The order in which decisions are rejected, lowest first. For most scorers it is the score."""
    doubtful: NDArray[np.bool_] | None = None
    """Where the signal does not look like any radio, however well it scores."""


class Scorer(ABC):
    """Scores the mean evidence of the windows of one decision. Its fields are saved in the model file."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def device_count(self) -> int: ...

    def evidence(self, embeddings: Floats) -> Floats:
        """What is averaged over windows: the embeddings themselves, unless a scorer works on probabilities."""
        return embeddings

    @abstractmethod
    def score(self, mean: Floats, counts: Labels) -> Verdict:
        """Judge each row of `mean`, which was averaged over `counts` windows."""

    def view(self, embeddings: Floats) -> Floats:
        """The embeddings in coordinates where distances mean what they do to this scorer, for pictures."""
        return embeddings

    def published_rule(self, verdict: Verdict) -> NDArray[np.bool_] | None:
        """Which decisions are accepted, if the method has a rule of its own for when no false-reject rate is asked."""
        return None


def best(scores: Floats) -> Verdict:
    """The highest of each row's scores, one for each device."""
    top = scores.max(1)
    return Verdict(scores.argmax(1), top, top)


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """(points, centres)"""
    squares = np.vecdot(points, points)[:, None] + np.vecdot(centres, centres)
    return np.maximum(squares - 2 * points @ centres.T, 0)


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def group_sums(values: Floats, groups: Labels) -> Floats:
    """The sum of the rows in each group. Groups are numbered from 0, and none is empty."""
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(groups[order], prepend=-1)), dtype=np.float64)


def group_means(values: Floats, groups: Labels) -> Floats:
    return group_sums(values, groups) / np.bincount(groups)[:, None]

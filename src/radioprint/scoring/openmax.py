"""OpenMax, with C²T-OpenMax's screening of the samples that it is fitted to."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.scorer import Labels, Scorer, Verdict, best, softmax, squared_distances
from radioprint.scoring.tails import Floats, fit_weibull, weibull_cdf

log = logging.getLogger(__name__)

_REVISED = 10  # α, the number of top logits that are discounted
_MIN_SAMPLES = 10
_MIN_TAIL = 2


def screen(logits: Floats, labels: Labels, confidence: float) -> NDArray[np.bool_]:
    """Which samples are classified correctly, with at least this probability."""
    return (logits.argmax(1) == labels) & (softmax(logits)[np.arange(len(labels)), labels] >= confidence)


def mixed_distances(logits: Floats, means: Floats, euclidean_scale: float) -> Floats:
    """The scaled Euclidean distance plus the cosine distance to each mean activation vector."""
    norms = np.linalg.norm(logits, axis=1)[:, None] * np.linalg.norm(means, axis=1)
    cosine = logits @ means.T / np.maximum(norms, 1e-30)
    return np.sqrt(squared_distances(logits, means)) / euclidean_scale + 1 - cosine


@dataclass(frozen=True)
class OpenMaxScorer(Scorer):
    kind = "openmax"
    means: Floats
    location: Floats
    scale: Floats
    euclidean_scale: float

    @classmethod
    def fit(
        cls,
        logits: Floats,
        labels: Labels,
        devices: Sequence[str],
        *,
        confidence: float,
        tail: float,
        euclidean_scale: float,
    ) -> "OpenMaxScorer":
        kept, probability = screen(logits, labels, confidence), softmax(logits)
        means, fits, emptied = [], [], []
        for number, device in enumerate(devices):
            own = np.flatnonzero(labels == number)
            rows = own[kept[own]]
            if len(rows) < min(_MIN_SAMPLES, len(own) / 2):
                emptied.append(device)
                rows = own[np.argsort(-probability[own, number])[: -(-len(own) // 2)]]
            means.append(logits[rows].mean(0))
            distances = np.sort(mixed_distances(logits[rows], means[-1][None], euclidean_scale)[:, 0])
            fits.append(fit_weibull(distances[-max(_MIN_TAIL, math.ceil(tail * len(rows))) :]))
        if emptied:
            log.warning(
                "Screening left too few samples of %s, so the more confident half of each was used instead. "
                "Expect more errors on these; longer training or more captures should help.",
                ", ".join(emptied),
            )
        location, scale = np.array(fits).T
        return cls(np.array(means), location, scale, euclidean_scale)

    @property
    def device_count(self) -> int:
        return len(self.means)

    def evidence(self, embeddings: Floats) -> Floats:
        """The probabilities of the known devices and, last, of the unknown class."""
        outlier = weibull_cdf(mixed_distances(embeddings, self.means, self.euclidean_scale), self.location, self.scale)
        revised = min(_REVISED, len(self.means))
        place = np.argsort(np.argsort(-embeddings, axis=1), axis=1)
        removed = embeddings * np.maximum(revised - place, 0) / revised * outlier
        return softmax(np.column_stack([embeddings - removed, removed.sum(1)]))

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        """Decisions that the unknown class wins rank below all others, so they are the first to be rejected."""
        verdict = best(mean[:, :-1])
        return verdict._replace(rank=verdict.score - (mean[:, -1] > verdict.score))

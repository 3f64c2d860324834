"""Scorers that take the device from averaged probabilities: softmax, MLOSR, ARPL and CSSR."""

from dataclasses import dataclass

import numpy as np

from radioprint.scoring.scorer import Labels, Scorer, Verdict, best, group_means, softmax, squared_distances
from radioprint.scoring.tails import Floats


@dataclass(frozen=True)
class SoftmaxScorer(Scorer):
    """The largest probability."""

    kind = "softmax"
    devices: int

    @property
    def device_count(self) -> int:
        return self.devices

    def evidence(self, embeddings: Floats) -> Floats:
        return softmax(embeddings)

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        return best(mean)


@dataclass(frozen=True)
class ReconstructionScorer(SoftmaxScorer):
    """MLOSR: minus the reconstruction error, which the network gives after its logits."""

    kind = "reconstruction"

    def evidence(self, embeddings: Floats) -> Floats:
        return np.column_stack([softmax(embeddings[:, :-1]), embeddings[:, -1]])

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        return Verdict(mean[:, :-1].argmax(1), -mean[:, -1], -mean[:, -1])


def _score_of_likeliest(mean: Floats) -> Verdict:
    """`mean` holds each device's probability, then each device's score."""
    probabilities, scores = np.hsplit(mean, 2)
    nearest = probabilities.argmax(1)
    score = scores[np.arange(len(mean)), nearest]
    return Verdict(nearest, score, score)


@dataclass(frozen=True)
class ReciprocalPointScorer(Scorer):
    """ARPL: the largest logit. A device's logit grows with the distance from the point for all that it is not."""

    kind = "reciprocal-points"
    points: Floats

    @property
    def device_count(self) -> int:
        return len(self.points)

    def evidence(self, embeddings: Floats) -> Floats:
        logits = squared_distances(embeddings, self.points) / embeddings.shape[1] - embeddings @ self.points.T
        return np.column_stack([softmax(logits), logits])

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        return _score_of_likeliest(mean)


@dataclass(frozen=True)
class AutoencoderScorer(Scorer):
    """CSSR: how well a device's own autoencoder, mean activity and Gram matrix fit the features."""

    kind = "autoencoders"
    encoders: Floats
    """(devices, features, code)"""
    decoders: Floats
    """(devices, code, features)"""
    activity: Floats
    grams: Floats
    centre: Floats
    spread: Floats
    """Of the three terms, on the training data."""

    @classmethod
    def fit(cls, embeddings: Floats, labels: Labels, encoders: Floats, decoders: Floats) -> "AutoencoderScorer":
        size = np.abs(embeddings)
        activity = group_means(size, labels)
        activity /= np.maximum(activity.sum(0), 1e-30)
        grams = np.array([(own := size[labels == k]).T @ own / len(own) for k in range(len(encoders))])
        logits, terms = cls(encoders, decoders, activity, grams, np.zeros(3), np.ones(3)).terms(embeddings)
        predicted = terms[np.arange(len(labels)), logits.argmax(1)]
        return cls(encoders, decoders, activity, grams, predicted.mean(0), np.maximum(predicted.std(0), 1e-12))

    @property
    def device_count(self) -> int:
        return len(self.encoders)

    def terms(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """The logits (windows, devices), and the three terms (windows, devices, 3)."""
        size, pairs = np.abs(embeddings), zip(self.encoders, self.decoders, strict=True)
        errors = [np.abs(embeddings - np.tanh(embeddings @ inward) @ outward).sum(1) for inward, outward in pairs]
        logits = np.maximum(-0.1 * np.stack(errors).T, -100)
        relative = logits / np.maximum(size.mean(1, keepdims=True) ** 2, 1e-30)
        second_order = np.stack([np.vecdot(size @ gram, size) for gram in self.grams]).T
        return logits, np.stack([relative, size @ self.activity.T / size.shape[1], second_order], axis=-1)

    def evidence(self, embeddings: Floats) -> Floats:
        logits, terms = self.terms(embeddings)
        return np.column_stack([softmax(logits), ((terms - self.centre) / self.spread).sum(-1)])

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        return _score_of_likeliest(mean)

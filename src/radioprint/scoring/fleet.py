"""The back end of `auto`: a fleet of radios, each known by its mean and by the states in which it was heard."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.scorer import Labels, Scorer, Verdict, squared_distances
from radioprint.scoring.tails import Floats
from radioprint.scoring.takes import Takes
from radioprint.scoring.variation import Variation
from radioprint.signal.features import unweighted

MOST_STATES = 16  # of one radio
_ODD, _ODD_STRETCH = -5.0, 25.0  # the log of the odds of a signal unlike any radio, and how much more those vary
_MOVED_STRANGER = -3.0  # the log of the odds that a stranger has changed its state since it was last heard
_VETO = 1000.0  # taken off the score of a revoked radio
_HIGHEST_FLOORS = (-30.0, 3.0, np.inf)
_MOST_PAIRS = 1 << 18  # of a decision and a state, at once


class Assessment(NamedTuple):
    nearest: Labels
    score: Floats
    closest: Labels
    """Like `nearest`, but it may be a revoked radio."""
    closest_score: Floats
    margins: Floats
    """(decisions, 3) logs: how much likelier the nearest radio is than something far from all radios, and than no
    flaw at all; and the windows' mean weight."""


@dataclass(frozen=True)
class FleetScorer(Scorer):
    kind = "fleet"
    variation: Variation
    means: Floats
    """(radios, features). Revoked radios follow the known ones: they stay, so as not to be taken for another."""
    states: Floats
    """(states, features) the means of recordings, in the order of their owners."""
    owners: Labels
    known: int
    floors: Floats = field(default_factory=lambda: np.full((1, 3), -_VETO))
    """For 1, 2, 4, ... windows: the least `Assessment.margins` that are not doubtful."""
    familiar: float = 0.0
    """A score that radios which played strangers seldom reached, or else the usual one of known radios."""

    @classmethod
    def fit(cls, takes: Takes, variation: Variation, most_states: int = MOST_STATES) -> "FleetScorer":
        means, order = takes.means(), np.argsort(takes.owner, kind="stable")
        own = np.split(takes.features[order], np.cumsum(np.bincount(takes.owner))[:-1])
        states = [_condensed(features, variation, most_states) for features in own]
        owners = np.repeat(np.arange(len(means)), [len(part) for part in states])
        return cls(variation, means, np.concatenate(states), owners, len(means))

    @property
    def device_count(self) -> int:
        return self.known

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        """The log-likelihood ratio of the nearest radio against all else that the signal could be."""
        found, doubtful = self.assess(mean, counts), np.zeros(len(mean), bool)
        for margin, floors in zip(found.margins.T, self.floors.T, strict=True):
            doubtful |= margin < np.interp(np.log2(counts), np.arange(len(floors)), floors)
        score = found.score - _VETO * (found.closest >= self.known)
        return Verdict(found.nearest, score, score, doubtful)

    def assess(self, mean: Floats, counts: Labels) -> Assessment:
        step = max(1, _MOST_PAIRS // len(self.states))
        parts = [self._assess(mean[i : i + step], counts[i : i + step]) for i in range(0, max(1, len(mean)), step)]
        return Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    def _assess(self, mean: Floats, counts: Labels) -> Assessment:
        features, weights = self._split(mean, counts)
        # After the radios comes a signal with no flaw at all, which no radio sends.
        states, means = (np.vstack([points, 0 * points[:1]]) for points in (self.states, self.means))
        in_state = self.variation.same_state.likelihood(features, weights, states)
        moved = self.variation.same_radio.likelihood(features, weights, means)
        own = np.logaddexp(np.maximum.reduceat(in_state, self._first_states, axis=1), moved)
        anyone, odd = self._others(features, weights)
        best, flawless = own[:, : self.known].max(1), own[:, -1]
        background = np.logaddexp(anyone, np.logaddexp(odd, flawless) + _ODD)
        weight = mean[:, features.shape[1] :][:, :2].max(1)  # further groups need more than a clear signal
        return Assessment(
            own[:, : self.known].argmax(1),
            best - background,
            own[:, :-1].argmax(1),
            own[:, :-1].max(1) - background,
            np.stack([best - odd, best - flawless, np.log(weight)], axis=1),
        )

    def likeness(self, mean: Floats, counts: Labels, others: Floats) -> Floats:
        """(decisions, others) the log of the odds that a decision is of the same radio as another mean embedding."""
        features, weights = self._split(mean, counts)
        weights, centres = weights / 2, unweighted(others, self.variation.sizes)[0]  # the other is noisy too
        in_state = self.variation.same_state.likelihood(features, weights, centres)
        moved = self.variation.same_radio.likelihood(features, weights, centres, stretch=2)
        anyone, odd = self._others(features, weights)
        return np.logaddexp(in_state, moved + _MOVED_STRANGER) - np.logaddexp(anyone, odd + _ODD)[:, None]

    def view(self, embeddings: Floats) -> Floats:
        features, weights = unweighted(embeddings, self.variation.sizes)
        basis, spread, _ = self.variation.any_radio
        signal = spread * np.median(weights, axis=0)
        return features @ basis * np.sqrt(np.median(weights, axis=0) * signal / (1 + signal))

    def _split(self, mean: Floats, counts: Labels) -> tuple[Floats, Floats]:
        features, weights = unweighted(mean, self.variation.sizes)
        return features, weights * counts[:, None]

    def _others(self, features: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The likelihoods of some radio that is not known, and of something far from all radios."""
        axes, centre = self.variation.any_radio, self.variation.centre[None]
        anyone, odd = (axes.likelihood(features, weights, centre, stretch) for stretch in (1, _ODD_STRETCH))
        return anyone[:, 0], odd[:, 0]

    @cached_property
    def _first_states(self) -> Labels:
        return np.searchsorted(self.owners, np.arange(len(self.means) + 1))

    def guarded(self, margins: Sequence[Floats]) -> "FleetScorer":
        """With floors from these margins of known radios, for 1, 2, 4, ... windows.

        A floor lies under nearly all of them, but a few wild ones cannot drag it far below the rest.
        """
        lowest, low = np.transpose([np.quantile(found, [0.002, 0.05], axis=0) for found in margins], (1, 0, 2))
        return replace(self, floors=np.minimum(np.maximum(lowest - 1, low - (10, 10, 2)), _HIGHEST_FLOORS))

    def adding(self, takes: Takes) -> "FleetScorer":
        """With a new radio after the known ones."""
        last = len(self.means)
        added = replace(self, means=np.vstack([self.means, takes.means()]))
        order = np.insert(np.arange(last), self.known, last)
        return added._with_states(last, takes.features)._keeping(order, self.known + 1)

    def following(self, takes: Takes, device: int) -> "FleetScorer":
        """With one more session of a known radio. Its mean moves half-way there, so that the past fades."""
        means = self.means.copy()
        means[device] = (means[device] + takes.means()[0]) / 2
        states = np.concatenate([self.states[self.owners == device], takes.features])
        return replace(self, means=means)._with_states(device, states)

    def revoking(self, device: int) -> "FleetScorer":
        return self._keeping(np.append(np.delete(np.arange(len(self.means)), device), device), self.known - 1)

    def forgetting(self, radios: NDArray[np.bool_]) -> "FleetScorer":
        """Without any trace of these revoked radios."""
        return self._keeping(np.flatnonzero(~radios), self.known)

    def _with_states(self, device: int, features: Floats) -> "FleetScorer":
        start, end = np.searchsorted(self.owners, [device, device + 1])
        states = _condensed(features, self.variation, MOST_STATES)
        return replace(
            self,
            states=np.concatenate([self.states[:start], states, self.states[end:]]),
            owners=np.concatenate([self.owners[:start], np.full(len(states), device), self.owners[end:]]),
        )

    def _keeping(self, radios: Labels, known: int) -> "FleetScorer":
        rows = [np.flatnonzero(self.owners == radio) for radio in radios]
        owners = np.repeat(np.arange(len(radios)), [len(own) for own in rows])
        states = self.states[np.concatenate(rows)]
        return replace(self, means=self.means[radios], states=states, owners=owners, known=known)


def _condensed(features: Floats, variation: Variation, most: int) -> Floats:
    """At most `most` rows. Very many are first averaged in runs; then the closest pairs are merged."""
    if len(features) > 4 * MOST_STATES:
        features = np.array([part.mean(0) for part in np.array_split(features, 4 * MOST_STATES)])
    basis, spread, _ = variation.same_state
    whiten, features, sizes = basis / np.sqrt(spread + 1e-30), features - variation.centre, np.ones(len(features))
    while len(features) > most:
        points = features @ whiten
        costs = squared_distances(points, points) / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        features[pair[0]], sizes[pair[0]] = np.average(features[pair], 0, sizes[pair]), sizes[pair].sum()
        features, sizes = np.delete(features, pair[1], 0), np.delete(sizes, pair[1])
    return features + variation.centre

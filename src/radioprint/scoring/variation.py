"""How features vary: from window to window, between recordings, between sessions, and between radios."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from radioprint.scoring.scorer import group_means
from radioprint.scoring.tails import Floats
from radioprint.scoring.takes import Takes
from radioprint.signal.features import Layout

_FREEDOM = 6  # of Student's t, beyond the number of features in the group


class Axes(NamedTuple):
    """A basis in which a window of weight 1 has unit noise, and one kind of variation is uncorrelated."""

    basis: Floats
    spread: Floats
    sizes: tuple[int, ...]

    def likelihood(self, features: Floats, weights: Floats, centres: Floats, stretch: float = 1.0) -> Floats:
        """(points, centres) log densities. Each group follows Student's t, since some sessions are far worse than most.

        `stretch` multiplies the variance. Terms that are the same for every kind of variation are left out.
        """
        points, centres = features @ self.basis, centres @ self.basis
        precision = weights / (self.spread * weights + 1) / stretch
        pulled, total = points * precision, np.log(precision).sum(1, keepdims=True) / 2
        for size, group in zip(self.sizes, _slices(self.sizes), strict=True):
            ours, theirs = points[:, group], centres[:, group].T
            own = (pulled[:, group] * ours).sum(1, keepdims=True)
            distances = own + precision[:, group] @ np.square(theirs) - 2 * pulled[:, group] @ theirs
            total = total - (size + _FREEDOM / 2) * np.log1p(np.maximum(distances, 0) * (1 / (size + _FREEDOM)))
        return total


@dataclass(frozen=True)
class Variation:
    """Covariances of the features, in one block for each group."""

    kind = "variation"
    sizes: tuple[int, ...]
    centre: Floats
    window: Floats
    """Of a window of weight 1 about its neighbours. It alone shrinks as windows are fused."""
    recording: Floats
    """Of recordings of a radio that is in one state."""
    session: Floats
    """Of a radio about its mean, over all its states."""
    radio: Floats
    """Of the radios' means."""

    @classmethod
    def fit(cls, takes: Takes, window: Floats, weights: Floats, layout: Layout, drift: float) -> "Variation":
        """`weights` are those of a usual window's features.

        `drift` is the share of the spread between radios by which a session moves them beyond what the takes show.
        """
        means = takes.means()
        radio = covariance(means - means.mean(0), layout)
        # Two radios lie on a line, but others need not. Without this, a stranger off the line passes for one of them.
        for group in _slices(layout.sizes):
            block = radio[group, group]
            block += (np.eye(len(block)) * np.diag(block).mean() - block) / (len(means) - 1) ** 2
        # A few takes show only a few directions. The noise of some hundred windows stands for the others.
        noise = window / np.sqrt(np.outer(weights, weights))
        session = covariance(takes.features - means[takes.owner], layout) + noise / 100
        session += drift_covariance(radio, drift * layout.exposure)
        # A radio may change its state within a session too. Such a move is cut down to the size of the others.
        moves = takes.features - group_means(takes.features, takes.visit)[takes.visit]
        for group in _slices(layout.sizes):
            size = np.square(moves[:, group]) @ (1 / np.diag(noise)[group]) + 1e-30
            usual = (1 + 4 / len(noise[group])) * np.median(size)
            moves[:, group] *= np.sqrt(np.minimum(1, usual / size))[:, None]
        recording = covariance(moves, layout) + noise / 300
        return cls(layout.sizes, means.mean(0), window, recording, session, radio)

    @cached_property
    def same_state(self) -> Axes:
        return self._axes(self.recording)

    @cached_property
    def same_radio(self) -> Axes:
        return self._axes(self.session)

    @cached_property
    def any_radio(self) -> Axes:
        return self._axes(self.session + self.radio)

    def _axes(self, covariance: Floats) -> Axes:
        basis, spread = np.zeros_like(covariance), np.zeros(len(covariance))
        for group in _slices(self.sizes):
            whiten = np.linalg.inv(np.linalg.cholesky(self.window[group, group])).T
            spread[group], rotation = np.linalg.eigh(whiten.T @ covariance[group, group] @ whiten)
            basis[group, group] = whiten @ rotation
        return Axes(basis, np.maximum(spread, 0), self.sizes)


def covariance(deviations: Floats, layout: Layout) -> Floats:
    """Groups are taken to be independent. Of paired features, a quarter is that of the pairs turned by 90°."""
    result = deviations.T @ deviations / len(deviations)
    if layout.paired:
        turn = np.kron(np.eye(len(result) // 2), [[0, 1], [-1, 0]])
        result = 0.75 * result + 0.25 * turn @ result @ turn.T
    group = np.repeat(np.arange(len(layout.sizes)), layout.sizes)
    return result * (group[:, None] == group)


def _slices(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def drift_covariance(radio: Floats, drift: Floats) -> Floats:
    """Radios move between sessions by `drift` times their spread, partly in directions that a few do not reveal."""
    return np.outer(drift, drift) * (radio + np.diag(np.diag(radio))) / 2

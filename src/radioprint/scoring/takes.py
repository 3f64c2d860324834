"""Sums up a data set's embeddings as takes: recordings of one device, or long parts of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.dataset.store import Dataset, Rows, number_runs, places_within
from radioprint.scoring.scorer import Labels, group_means, group_sums
from radioprint.scoring.tails import Floats
from radioprint.signal.features import unweighted

_FEWEST = 3  # takes of a device in a session; fewer recordings are cut up
_STRETCH = 50  # windows


class Takes(NamedTuple):
    features: Floats
    owner: Labels
    visit: Labels
    """One number for each session of each device."""
    fold: Labels

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, embeddings: Floats, sizes: tuple[int, ...], fold: Labels) -> "Takes":
        """No take spans two folds."""
        owner = dataset.device[rows]
        visit, series = number_runs(owner, dataset.session[rows]), number_runs(owner, dataset.recording[rows], fold)
        recordings = np.bincount(visit[np.unique(series, return_index=True)[1]])
        take = _cut(series, -(-_FEWEST // recordings[visit]))
        first = np.unique(take, return_index=True)[1]
        return cls(unweighted(group_sums(embeddings, take), sizes)[0], owner[first], visit[first], fold[first])

    def select(self, chosen: NDArray[np.bool_]) -> "Takes":
        """These takes, with devices and visits numbered anew."""
        features, owner, visit, fold = (column[chosen] for column in self)
        return Takes(features, number_runs(owner), number_runs(visit), fold)  # type: ignore[arg-type]

    def visit_owners(self) -> Labels:
        return self.owner[np.unique(self.visit, return_index=True)[1]]

    def means(self) -> Floats:
        """Of each device. Its sessions count the same, however long they were."""
        return group_means(group_means(self.features, self.visit), self.visit_owners())


def window_deviations(dataset: Dataset, rows: Rows, embeddings: Floats, sizes: tuple[int, ...]) -> Floats:
    """How far each window lies from its 50 or so neighbours, scaled to a weight of 1."""
    series = number_runs(dataset.recording[rows], dataset.device[rows])
    stretch = _cut(series, np.maximum(1, np.bincount(series)[series] // _STRETCH))
    features, weights = unweighted(embeddings, sizes)
    means, totals = unweighted(group_sums(embeddings, stretch), sizes)
    if np.median(np.bincount(stretch)) < 2:  # each recording is one window, so its session must stand in
        stretch = number_runs(dataset.session[rows], dataset.device[rows])
        means, totals = unweighted(group_sums(embeddings, stretch), sizes)
    return (features - means[stretch]) * np.sqrt(weights / np.maximum(1 - weights / totals[stretch], 0.1))


def _cut(series: Labels, parts: Labels) -> Labels:
    """Numbers equal, consecutive parts of each series."""
    return number_runs(series, places_within(series) * parts // np.bincount(series)[series])

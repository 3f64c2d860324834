"""Groups the decisions on unknown radios, so that each keeps one tag."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from radioprint.dataset.store import places_within
from radioprint.scoring.scorer import Labels, group_means, squared_distances
from radioprint.scoring.tails import Floats

Likeness = Callable[[Floats, Labels, Floats], Floats]
"""From decisions' mean evidence, their counts and other means, to (decisions, others): above 0 for the same radio."""

MOST_STRANGERS = 256  # beyond that, the one that has been silent longest is forgotten
_SETTLED = 256  # decisions


class Strangers:
    """The unknown radios heard so far.

    A decision joins the stranger that it is most like, or founds a new one. A stranger's mean is renewed after 2, 4,
    8, ... decisions, so that those in between can be placed at once, and just as they would be one by one.
    """

    def __init__(self) -> None:
        self._numbers, self._foreign = itertools.count(1), ""
        self._clock, self._ahead = 0, _SETTLED
        self._table = _table(0, 0)

    def tag(self, likeness: Likeness, mean: Floats, counts: Labels, foreign: NDArray[np.bool_]) -> list[str]:
        """Signals that are `foreign`, of another kind than the model's, have no fingerprint and share one tag."""
        if self._table["mean"].shape[1] != mean.shape[1]:  # another model
            self._table = _table(0, mean.shape[1])
        tags: list[str] = []
        while (done := len(tags)) < len(mean):
            run = int(np.argmax(np.append(foreign[done : done + self._ahead] != foreign[done], True)))
            if foreign[done]:
                self._foreign = self._foreign or _spelled(next(self._numbers))
                tags += [self._foreign] * run
            else:
                placed = self._place(likeness, mean[done : done + run], counts[done : done + run])
                tags += map(_spelled, placed.tolist())
                self._ahead = min(_SETTLED, 4 * len(placed))
        return tags

    def _place(self, likeness: Likeness, mean: Floats, counts: Labels) -> Labels:
        """The numbers of the first decisions, up to one that changes the table."""
        table = self._table
        alike = np.column_stack([likeness(mean, counts, table["mean"]), np.zeros(len(mean))])
        chosen = alike.argmax(1)
        if chosen[0] == len(table):
            if len(table) == MOST_STRANGERS:
                table = np.delete(table, table["heard"].argmin())
            self._table = table = np.concatenate([table, _table(1, mean.shape[1])])
            table["number"][-1], chosen = next(self._numbers), np.array([len(table) - 1])
        chosen = chosen[: np.argmax(np.append(chosen == len(table), True))]
        members = table["members"][chosen] + places_within(chosen) + 1
        renews = (members & (members - 1) == 0) | (members % _SETTLED == 0)
        chosen = chosen[: np.argmax(np.append(renews, True)) + 1]
        taken, last = len(chosen), chosen[-1]
        np.add.at(table["total"], chosen, mean[:taken] * counts[:taken, None])
        np.add.at(table["count"], chosen, counts[:taken])
        np.add.at(table["members"], chosen, 1)
        np.maximum.at(table["heard"], chosen, self._clock + np.arange(taken))
        self._clock += taken
        if renews[taken - 1]:
            table["mean"][last] = table["total"][last] / table["count"][last]
            if table["members"][last] >= _SETTLED:  # the past fades, since strangers drift too
                table["total"][last] /= 2
                table["count"][last] /= 2
        return table["number"][chosen]


def _table(rows: int, width: int) -> NDArray[np.void]:
    whole = [(name, np.int64) for name in ("number", "members", "heard")]
    return np.zeros(
        rows, [*whole, ("count", np.float64), ("total", np.float64, (width,)), ("mean", np.float64, (width,))]
    )


def _spelled(number: int) -> str:
    return f"unknown-{number}"


def stranger_radius(evidence: Floats, labels: Labels) -> float:
    """Half the way from a known radio to the next, or if that is more, how far apart two windows of one can lie."""
    means = group_means(evidence, labels)
    apart = np.median(np.sort(squared_distances(means, means))[:, 1])
    return float(np.sqrt(max(apart / 4, 4 * np.median(np.square(evidence - means[labels]).sum(1)), 1e-12)))

"""Averages the evidence of consecutive windows of one group as they stream past."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats


class Fused(NamedTuple):
    """Finished decisions, one in each row."""

    group: Labels
    first: Labels
    last: Labels
    """Where the first and the last window start."""
    frequency: Labels
    """Of the last frame, in Hz, or 0."""
    steps: Labels
    """The number of different starts: windows, or frames whatever their number of chains."""
    rows: Labels
    total: Floats
    """The sum of the rows' evidence."""


@dataclass
class _Progress:
    origin: int
    steps: int = 0
    slot: int = -1
    pending: Fused | None = None


class Fuser:
    """Makes one decision from up to `count` windows of a group, or from those that start within each `span`.

    Spans are counted from `origin`, or else from the group's first window.
    Only a running sum is kept for each group, so memory does not grow with the length of a decision.
    """

    def __init__(self, *, count: int = 0, span: int = 0, origin: int | None = None) -> None:
        self._count, self._span, self._origin = count, span, origin
        self._groups: dict[int, _Progress] = {}

    def add(
        self,
        evidence: Floats,
        start: Labels,
        group: Labels,
        still_open: frozenset[int] | None,
        frequency: Labels | None = None,
    ) -> Fused | None:
        """Take a batch, and return the decisions that it completes. Groups not in `still_open` end with it."""
        order, done = np.argsort(group, kind="stable"), []
        columns: tuple[Any, ...] = evidence, start, np.zeros_like(start) if frequency is None else frequency
        if still_open is not None and len(order):
            lasting = still_open.union(self._groups)
            whole = np.array([number not in lasting for number in group[order].tolist()])
            if whole.any():
                done.append(self._whole(*(column[order[whole]] for column in (group, *columns))))
                order = order[~whole]
        for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else []:
            done += self._extend(int(group[rows[0]]), *(column[rows] for column in columns))
        return _in_order(done + ([] if still_open is None else self._close(self._groups.keys() - still_open)))

    def finish(self) -> Fused | None:
        """The decisions that were still waiting for windows."""
        return _in_order(self._close(set(self._groups)))

    def _close(self, groups: set[int]) -> list[Fused]:
        return [pending for group in groups if (pending := self._groups.pop(group).pending) is not None]

    def _whole(self, group: Labels, evidence: Floats, start: Labels, frequency: Labels) -> Fused:
        """The decisions of groups that begin and end in this batch, all at once: packets come by the thousand."""
        begins = np.r_[True, group[1:] != group[:-1]]
        is_new = begins | np.r_[True, start[1:] != start[:-1]]
        own_first, step = np.flatnonzero(begins)[np.cumsum(begins) - 1], np.cumsum(is_new)
        origin = start[own_first] if self._origin is None else self._origin
        slot = (step - step[own_first]) // self._count if self._count else (start - origin) // self._span
        heads = np.flatnonzero(begins | np.r_[True, slot[1:] != slot[:-1]])
        ends = np.append(heads[1:], len(slot))
        steps, total = np.add.reduceat(is_new, heads, dtype=np.int64), np.add.reduceat(evidence, heads)
        return Fused(group[heads], start[heads], start[ends - 1], frequency[ends - 1], steps, ends - heads, total)

    def _extend(self, group: int, evidence: Floats, start: Labels, frequency: Labels) -> list[Fused]:
        progress = self._groups.setdefault(group, _Progress(int(start[0]) if self._origin is None else self._origin))
        is_new = np.diff(start, prepend=-1) != 0
        step = progress.steps + np.cumsum(is_new) - 1
        slot = step // self._count if self._count else (start - progress.origin) // self._span
        heads = np.flatnonzero(np.diff(slot, prepend=-1))
        ends = np.append(heads[1:], len(slot))
        fused = Fused(
            np.full(len(heads), group),
            start[heads],
            start[ends - 1],
            frequency[ends - 1],
            np.add.reduceat(is_new, heads, dtype=np.int64),
            ends - heads,
            evidence if len(heads) == len(slot) else np.add.reduceat(evidence, heads),
        )
        done, pending = [], progress.pending
        if pending is not None and progress.slot == slot[0]:
            fused.first[0] = pending.first[0]
            for ours, theirs in zip(fused[-3:], pending[-3:], strict=True):
                ours[0] += theirs[0]
        elif pending is not None:
            done.append(pending)
        progress.steps, progress.slot = int(step[-1]) + 1, int(slot[-1])
        if self._count and progress.steps % self._count == 0:
            progress.pending = None
            return [*done, fused]
        progress.pending = Fused(*(column[-1:].copy() for column in fused))  # type: ignore[arg-type]
        return [*done, Fused(*(column[:-1] for column in fused))]  # type: ignore[arg-type]


def _in_order(parts: list[Fused]) -> Fused | None:
    if not any(len(part.first) for part in parts):
        return None
    order = np.argsort(np.concatenate([part.first for part in parts]))
    return Fused(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))

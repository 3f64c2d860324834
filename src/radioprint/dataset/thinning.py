"""Keeps a bounded, evenly spread part of each device's windows, in one pass over captures of unknown length.

A device's windows are numbered in runs of `RUN`. Run k has the rank k·φ mod 1, so the runs below any rank are evenly
spaced, however many follow. The runs of lowest rank are kept, and the first of each session always is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.dataset.window_file import Rows

RUN = 256
FEWEST = 8 * RUN
"""A device is never thinned to fewer windows than this."""
MOST_WINDOWS = 1 << 22
"""Their labels are in memory, at 56 bytes each and several times that while they are sorted."""

_RANK_BITS = 32
_LAST_RANK = (1 << _RANK_BITS) - 1
_GOLDEN = 2654435769  # 2³² / φ


@dataclass(frozen=True, kw_only=True)
class Quota:
    """About how many windows to keep."""

    each: int = MOST_WINDOWS
    """Of any one device."""
    total: int = MOST_WINDOWS
    """Of all together. The devices that have the most are thinned first."""

    def level(self, counts: Rows) -> int:
        """The most that a device may keep, where the devices have these numbers of windows."""
        ordered = np.sort(counts)
        left = min(self.total, MOST_WINDOWS) - (np.cumsum(ordered) - ordered)
        shares = left // np.arange(len(ordered), 0, -1)
        return max(FEWEST, min(self.each, int(shares.max(initial=0))))


class Thinner:
    """Gives each window a key, which holds its device and its run's rank, and says which keys are still wanted."""

    def __init__(self, devices: int, quota: Quota) -> None:
        self._quota = quota
        self._place = np.zeros(devices, np.int64)
        self._first_run = np.zeros(devices, np.int64)
        self._highest = np.arange(devices) << _RANK_BITS | _LAST_RANK
        self._heard: set[tuple[int, int]] = set()

    def keys(self, device: Rows, start: Rows, session: int) -> Rows:
        """For the next windows of a capture. The rows of one frame share a `start`, and stay together."""
        keys = np.empty_like(device)
        for rows in rows_of_each(device):
            number = int(device[rows[0]])
            if (number, session) not in self._heard:
                self._heard.add((number, session))
                self._first_run[number] = -(-self._place[number] // RUN)
                self._place[number] = self._first_run[number] * RUN
            begins = np.diff(start[rows], prepend=-1) != 0
            run = (self._place[number] + np.flatnonzero(begins)[np.cumsum(begins) - 1]) // RUN
            keys[rows] = number << _RANK_BITS | np.where(run == self._first_run[number], 0, run * _GOLDEN & _LAST_RANK)
            self._place[number] += len(rows)
        return keys

    def wanted(self, keys: Rows) -> NDArray[np.bool_]:
        return keys <= self._highest[device_of(keys)]

    def tighten(self, keys: Rows) -> None:
        """Want only as many of these, the windows held so far, as the quota allows."""
        counts = np.bincount(device_of(keys), minlength=len(self._highest))
        level = self._quota.level(counts)
        if (over := counts > level).any():
            self._highest[over] = np.sort(keys)[(np.cumsum(counts) - counts)[over] + level - 1]


def device_of(keys: Rows) -> Rows:
    return keys >> _RANK_BITS


def rows_of_each(groups: Rows) -> Iterator[Rows]:
    """The rows of each group that has any, in order."""
    order = np.argsort(groups, kind="stable")
    return filter(len, np.split(order, np.flatnonzero(np.diff(groups[order])) + 1))

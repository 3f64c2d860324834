"""Held-out parts of a data set: whole sessions, whole recordings or separated stretches, never single windows."""

from collections.abc import Iterator

import numpy as np

from radioprint.dataset.store import Dataset, Rows
from radioprint.dataset.thinning import rows_of_each

FOLDS = 5
UNUSED = -1


def assign_folds(dataset: Dataset, *, by_session: bool) -> Rows:
    """Each window's fold, made from the coarsest unit of which its device has two; `UNUSED` between stretches."""
    fold = np.full(len(dataset.device), UNUSED)
    for device, rows in _devices(dataset):
        sessions, recordings = dataset.session[rows], np.unique(dataset.recording[rows], return_inverse=True)[1]
        if by_session and len(np.unique(sessions % FOLDS)) > 1:
            fold[rows] = (sessions + device) % FOLDS
        elif recordings.any():
            fold[rows] = (recordings + device) % FOLDS
        else:
            position = FOLDS * np.arange(len(rows)) / len(rows)
            fold[rows] = np.where((position % 1 < 0.9) | (len(rows) < 10 * FOLDS), position.astype(int), UNUSED)
    return fold


def validation_split(dataset: Dataset) -> tuple[Rows, Rows]:
    """(training, validation) rows. Of each device, the fold that comes nearest to a fifth is held out."""
    fold = assign_folds(dataset, by_session=False)
    held_out = np.zeros(len(fold), bool)
    for device, rows in _devices(dataset):
        own = rows[fold[rows] != UNUSED]
        shares = np.roll(np.bincount(fold[own], minlength=FOLDS) / len(own), device)
        nearest = np.argmin(np.where(shares > 0, np.abs(shares - 1 / FOLDS), np.inf))
        held_out[own] = fold[own] == (nearest - device) % FOLDS
    return np.flatnonzero(~held_out & (fold != UNUSED)), np.flatnonzero(held_out)


def _devices(dataset: Dataset) -> Iterator[tuple[int, Rows]]:
    """Each device's number and rows."""
    numbered = ((int(dataset.device[rows[0]]), rows) for rows in rows_of_each(dataset.device))
    return ((device, rows) for device, rows in numbered if device >= 0)

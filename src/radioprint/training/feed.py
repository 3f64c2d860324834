"""Batches of windows for the training loop, read from the store as they are needed."""

import itertools
import math
from collections.abc import Generator, Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from radioprint.dataset.store import Dataset, Rows
from radioprint.model.parallel import map_ahead
from radioprint.training.augment import ChannelAugmenter
from radioprint.training.team import Team

_MOST_VALIDATED = 4096
_MOST_VALIDATED_SAMPLES = 1 << 23

Batch = tuple[Tensor, Tensor]
"""Windows (batch, width, 2), and what the network is to make of them."""


class Batches(Protocol):
    """What the loop asks of a feed."""

    team: Team
    device: torch.device

    def steps_per_epoch(self, batch_size: int) -> int: ...

    def training(
        self, batch_size: int, seed: int, generator: torch.Generator, done: int
    ) -> Generator[Batch, None, None]: ...

    def validation(self, batch_size: int) -> Iterator[Batch]: ...


class Feed:
    """This process's share of each batch, on its device. With an augmenter, half of a training batch is drawn."""

    def __init__(self, dataset: Dataset, split: tuple[Rows, Rows], team: Team, *, augment: bool, seed: int) -> None:
        self.team, self.device, self._dataset, self._rows = team, team.device, dataset, split[0]
        most = min(_MOST_VALIDATED, _MOST_VALIDATED_SAMPLES // dataset.front_end.width)
        self._validation = np.random.default_rng(seed).permutation(dataset.sample(split[1], most))
        self.augmenter = ChannelAugmenter(dataset, self._rows, self.device, seed) if augment else None

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self._rows) * (2 if self.augmenter else 1) / batch_size)

    def training(
        self, batch_size: int, seed: int, generator: torch.Generator, done: int
    ) -> Generator[Batch, None, None]:
        """Endless epochs, from after the first `done` batches. Whatever is drawn comes from `generator`."""
        batches = itertools.islice(self._shuffled(batch_size, seed), done, None)
        for windows, labels in map(self._moved, (map if self.device.type == "cpu" else map_ahead)(self._read, batches)):
            if self.augmenter:
                drawn = self.augmenter.draw(len(labels) * self.team.size, generator)
                frames, devices = (part[self.team.rank :: self.team.size] for part in drawn)
                windows, labels = torch.cat([windows, frames]), torch.cat([labels, devices])
            yield windows, labels

    def validation(self, batch_size: int) -> Iterator[Batch]:
        batches = np.array_split(self._validation, math.ceil(len(self._validation) / batch_size))
        return map(self._moved, map(self._read, batches[self.team.rank :: self.team.size]))

    def _shuffled(self, batch_size: int, seed: int) -> Iterator[Rows]:
        # Batch norm needs two windows, and the split keeps sizes even.
        rng, count = np.random.default_rng(seed), min(self.steps_per_epoch(batch_size), len(self._rows) // 2)
        while True:
            for rows in np.array_split(rng.permutation(self._rows), count):
                yield rows[self.team.share(len(rows))]

    def _read(self, rows: Rows) -> Batch:
        windows = torch.view_as_real(torch.from_numpy(self._dataset.values[rows]))
        return windows, torch.from_numpy(self._dataset.device[rows].astype(np.int64))

    def _moved(self, batch: Batch) -> Batch:
        if self.device.type == "cpu":
            return batch
        windows, labels = (part.pin_memory().to(self.device, non_blocking=True) for part in batch)
        return windows, labels

"""What a small network learns from: windows, and a teacher's outputs for them.

Two thirds of the windows are altered, as another room or radio would alter them. Without those, a small network follows
its teacher only on what training saw, and strangers' scores drift.
"""

import itertools
import math
from collections.abc import Generator, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radioprint.dataset.store import Dataset, Rows
from radioprint.model.pipeline import Encoder, embed
from radioprint.scoring.scorer import group_means
from radioprint.training.feed import Batch, Feed
from radioprint.training.methods import Embedded

_SAMPLES_IN_A_ROUND = 1 << 24
_WINDOWS_IN_A_ROUND = 1 << 14
_SAMPLES_AT_ONCE = 1 << 18
_ECHOES = 6
_PULL = 0.3


def alter(windows: Tensor, generator: torch.Generator) -> Tensor:
    """I/Q windows with a new phase, echoes, noise from -40 to -14 dB and, for half of them, a carrier offset."""
    signal = torch.view_as_complex(windows)
    count, length = signal.shape

    def noise(size: int) -> Tensor:
        return torch.randn(count, size, dtype=signal.dtype, generator=generator)

    spread, strength, phase, shifted, decades, level = torch.rand(6, count, 1, generator=generator)
    echoes = strength * noise(_ECHOES) * torch.exp(-torch.arange(_ECHOES) / (0.3 + 2 * spread))
    padded = functional.pad(signal, (_ECHOES, 0))
    for delay in range(_ECHOES):
        signal = signal + echoes[:, delay, None] * padded[:, _ECHOES - delay :][:, :length]
    offset = noise(1).real * 10 ** (3.3 * decades - 3.3) * (shifted < 0.5)  # in cycles a sample
    turns = torch.polar(torch.ones(1), 2 * math.pi * (phase + offset * torch.arange(length)))
    return torch.view_as_real(_unit(_unit(signal) * turns + noise(length) * 10 ** (1.3 * level - 2)))


def _unit(signal: Tensor) -> Tensor:
    return signal * (math.sqrt(signal.shape[1]) / torch.view_as_real(signal).norm(dim=(1, 2)))[:, None]


class Lessons:
    """A feed whose targets are the teacher's outputs, standardised. The teacher is the slow part, so windows are drawn
    in rounds, each of which is gone through `passes` times."""

    def __init__(
        self, dataset: Dataset, rows: Rows, feed: Feed, teacher: Encoder, embedded: Embedded, *, passes: int, steps: int
    ) -> None:
        self.team, self.device = feed.team, feed.device
        self._dataset, self._rows, self._feed, self._teacher = dataset, rows, feed, teacher
        self._passes, self._steps = passes, steps
        self._means = torch.tensor(group_means(embedded.values, embedded.labels)).float()
        self.shift = torch.tensor(embedded.values.mean(0)).float()
        self.scale = torch.tensor(embedded.values.std(0)).float().clamp(min=1e-6)

    def steps_per_epoch(self, batch_size: int) -> int:
        return self._steps

    def training(
        self, batch_size: int, seed: int, generator: torch.Generator, done: int
    ) -> Generator[Batch, None, None]:
        """Each round has a seed of its own, so a resumed training needs nothing of the earlier ones."""
        most = min(_WINDOWS_IN_A_ROUND, _SAMPLES_IN_A_ROUND // self._dataset.front_end.width)
        rounds = math.ceil(self._steps * batch_size / self._passes / most)
        batches, size = math.ceil(self._steps / self._passes / rounds), max(2, -(-batch_size // self.team.size))
        first, skipped = divmod(done, batches * self._passes)
        for number in itertools.count(first):
            rng = np.random.default_rng([seed, number, self.team.rank])
            windows, real = self.draw(batches * size, rng)
            targets = self._outputs(windows)
            # Real windows are drawn a little towards their radio's mean, to make up for the small network's error.
            targets[: len(real)] = targets[: len(real)].lerp(self._means[self._dataset.device[real].tolist()], _PULL)
            windows, targets = windows.to(self.device), self._standard(targets)
            order = np.concatenate([rng.permutation(len(windows)) for _ in range(self._passes)])
            for rows in torch.tensor(order, device=self.device).split(size)[skipped if number == first else 0 :]:
                yield windows[rows], targets[rows]

    def validation(self, batch_size: int) -> Iterator[Batch]:
        """One batch, to see that the loss is a number. The small network is judged later, as it will run."""
        for windows, _ in itertools.islice(self._feed.validation(batch_size), 1):
            yield windows, self._standard(self._outputs(windows.cpu()))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Rows]:
        """`count` windows, and the rows of those at the front, which are unaltered."""
        rows, real, seed = rng.choice(self._rows, count), count // 3, int(rng.integers(1 << 62))
        windows = torch.view_as_real(torch.from_numpy(self._dataset.values[rows]))
        if augmenter := self._feed.augmenter:
            windows[real:] = augmenter.draw(count - real, torch.Generator(self.device).manual_seed(seed))[0]
        else:
            generator = torch.Generator().manual_seed(seed)
            for part in self._pieces(windows[real:]):
                part.copy_(alter(part, generator))
        return windows, rows[:real]

    def _pieces(self, windows: Tensor) -> tuple[Tensor, ...]:
        return windows.split(max(1, _SAMPLES_AT_ONCE // windows.shape[1]))

    def _outputs(self, windows: Tensor) -> Tensor:
        return torch.tensor(
            embed(self._teacher, (torch.view_as_complex(part).numpy() for part in self._pieces(windows)))
        ).float()

    def _standard(self, outputs: Tensor) -> Tensor:
        return ((outputs - self.shift) / self.scale).to(self.device)

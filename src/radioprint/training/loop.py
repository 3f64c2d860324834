"""The one training loop."""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from radioprint.dataset.store import Dataset, Rows
from radioprint.errors import RadioprintError
from radioprint.training.augment import ChannelAugmenter
from radioprint.training.objectives import Objective
from radioprint.training.progress import progress

_MOST_VALIDATED = 4096


def pick_device(name: str | None) -> torch.device:
    """The GPU if there is one, unless the user names a device."""
    if name == "cuda" and not torch.cuda.is_available():
        raise RadioprintError("--device cuda was asked for, but torch finds no GPU. Use --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


class Feed:
    """Training and validation batches on the device. With an augmenter, half of each training batch is drawn."""

    def __init__(self, dataset: Dataset, split: tuple[Rows, Rows], device: torch.device, *, augment: bool, seed: int):
        self.device, self._dataset, self._rows = device, dataset, split[0]
        self._validation = np.random.default_rng(seed).permutation(dataset.sample(split[1], _MOST_VALIDATED))
        self.augmenter = ChannelAugmenter(dataset, self._rows, device, seed) if augment else None

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self._rows) * (2 if self.augmenter else 1) / batch_size)

    def training(self, batch_size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless epochs."""
        rng, generator = np.random.default_rng(seed), torch.Generator(self.device).manual_seed(seed)
        while True:
            # Batch norm needs two windows, and the split keeps sizes even.
            for rows in np.array_split(
                rng.permutation(self._rows), min(self.steps_per_epoch(batch_size), len(self._rows) // 2)
            ):
                windows, labels = self._load(rows)
                if self.augmenter:
                    drawn, drawn_labels = self.augmenter.draw(len(rows), generator)
                    windows, labels = torch.cat([windows, drawn]), torch.cat([labels, drawn_labels])
                yield windows, labels

    def validation(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        return map(self._load, np.array_split(self._validation, math.ceil(len(self._validation) / batch_size)))

    def _load(self, rows: Rows) -> tuple[Tensor, Tensor]:
        windows = torch.view_as_real(torch.from_numpy(self._dataset.values[rows]))
        return windows.to(self.device), torch.from_numpy(self._dataset.device[rows]).to(self.device)


def run_stage(title: str, objective: Objective, feed: Feed, *, learning_rate: float, steps: int | None) -> int:
    """Train, leave the objective in its state of least validation loss, and return the number of updates."""
    recipe, device = objective.recipe, feed.device
    per_epoch = feed.steps_per_epoch(recipe.batch_size)
    total = min(recipe.epochs * per_epoch, math.inf if steps is None else steps)
    objective.to(device)
    optimiser = torch.optim.Adam(objective.parameters(), learning_rate, weight_decay=recipe.weight_decay, fused=True)
    precision = torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
    best_loss, best_state, stale, step = math.inf, None, 0, 0
    batches = feed.training(recipe.batch_size, recipe.seed)

    with progress(title, int(total)) as advance:
        while step < total and stale != recipe.patience:
            step += 1
            optimiser.param_groups[0]["lr"] = learning_rate * min(1, step / recipe.warm_up)
            objective.train()
            for module in objective.modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.momentum = max(0.1, 1 / step)  # so that a short run does not end on the initial statistics
            with precision:
                loss = objective(*next(batches))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step % per_epoch == 0 or step == total:
                objective.eval()
                with torch.no_grad(), precision:
                    checked = float(np.mean([objective(*batch).item() for batch in feed.validation(recipe.batch_size)]))
                if not math.isfinite(checked):
                    break
                stale = 0 if checked < best_loss else stale + 1
                if not stale:
                    best_loss, best_state = checked, copy.deepcopy(objective.state_dict())
                elif recipe.halve_after and stale % recipe.halve_after == 0:
                    learning_rate /= 2
            advance(
                f"epoch {math.ceil(step / per_epoch)}" + f", best validation loss {best_loss:.4f}" * bool(best_state)
            )

    if best_state is None and total:
        raise RadioprintError("Training diverged: the loss is not a number. Lower it with --set learning_rate=...")
    if best_state:
        objective.load_state_dict(best_state)
    objective.eval()
    return step

"""From recipes and a data set to trained networks. A stage that several recipes share is trained once."""

import copy
import time
from dataclasses import dataclass

import torch
from torch import nn

from radioprint.capture.recording import Samples
from radioprint.dataset.store import Dataset
from radioprint.errors import RadioprintError
from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats
from radioprint.training.checkpoint import Checkpoint
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.feed import Feed
from radioprint.training.loop import run_stage, seeded
from radioprint.training.objectives import OBJECTIVES, Contrastive, Objective, Task
from radioprint.training.recipe import Recipe

_OF_STAGE_ONE = (
    *("encoder", "weight_decay", "batch_size", "epochs", "halve_after", "patience"),
    *("augment", "contrastive_rate", "temperature", "seed"),
)


@dataclass(frozen=True)
class Trained:
    objective: Objective
    steps: int
    seconds: float

    def heads(self) -> dict[str, Floats]:
        return {name: value.detach().double().numpy() for name, value in self.objective.named_parameters(recurse=False)}


class Networks:
    """The networks trained on one split of one data set."""

    def __init__(self, dataset: Dataset, feed: Feed) -> None:
        self._dataset, self._feed = dataset, feed
        self._done: dict[Recipe, Trained] = {}

    def train(self, recipe: Recipe, checkpoint: Checkpoint) -> Trained:
        if recipe not in self._done:
            first = self._stage_one(recipe, checkpoint) if recipe.contrastive else None
            with seeded(recipe.seed + bool(first), self._feed.device):
                encoder = copy.deepcopy(first.objective.encoder) if first else self._encoder(recipe)
                objective = OBJECTIVES[recipe.objective](encoder, self._task(encoder), recipe)
                steps = recipe.steps and recipe.steps - (first.steps if first else 0)
                done = self._run(
                    "Stage II" if first else "Training", objective, checkpoint, recipe.learning_rate, steps
                )
            self._done[recipe] = (
                Trained(objective, done.steps + first.steps, done.seconds + first.seconds) if first else done
            )
        return self._done[recipe]

    def augmented(self, count: int, seed: int) -> tuple[Samples, Labels]:
        """A fixed draw of augmented training frames."""
        assert self._feed.augmenter is not None
        frames, labels = self._feed.augmenter.draw(count, torch.Generator(self._feed.device).manual_seed(seed + 1))
        return torch.view_as_complex(frames).cpu().numpy(), labels.cpu().numpy()

    def _stage_one(self, whole: Recipe, checkpoint: Checkpoint) -> Trained:
        shared = {name: getattr(whole, name) for name in _OF_STAGE_ONE}
        recipe = Recipe(objective="contrastive", steps=whole.steps and whole.steps // 2, warm_up=200, **shared)
        if recipe not in self._done:
            with seeded(recipe.seed, self._feed.device):
                encoder = self._encoder(recipe)
                objective = Contrastive(encoder, self._task(encoder), recipe)
                self._done[recipe] = self._run("Stage I", objective, checkpoint, recipe.contrastive_rate, recipe.steps)
        return self._done[recipe]

    def _run(
        self, title: str, objective: Objective, checkpoint: Checkpoint, learning_rate: float, steps: int | None
    ) -> Trained:
        began = time.perf_counter()
        used = run_stage(title, objective, self._feed, checkpoint, learning_rate=learning_rate, steps=steps)
        return Trained(objective.cpu(), used, time.perf_counter() - began)

    def _encoder(self, recipe: Recipe) -> nn.Module:
        front_end = self._dataset.front_end
        return (recipe.encoder or (ComplexEncoder if front_end.kind == "iq" else DeepCrfEncoder))(front_end.width)

    def _task(self, encoder: nn.Module) -> Task:
        front_end = self._dataset.front_end
        with torch.no_grad():
            shape = encoder.eval()(torch.zeros(2, front_end.width, 2)).shape
        if len(shape) != 2 or shape[0] != 2:
            raise RadioprintError(f"The encoder gave shape {tuple(shape)} for 2 windows. Return (windows, features).")
        return Task(front_end.kind, front_end.width, shape[1], len(self._dataset.devices))

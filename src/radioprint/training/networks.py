"""From a recipe and a data set to a trained network."""

from dataclasses import dataclass

import torch

from radioprint.capture.recording import Samples
from radioprint.dataset.store import Dataset, Rows
from radioprint.model.network import NetworkEncoder
from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.export import export
from radioprint.training.loop import Feed, pick_device, run_stage
from radioprint.training.objectives import Classify, Contrastive, Objective
from radioprint.training.recipe import Recipe


@dataclass(frozen=True)
class Trained:
    """A trained network, giving what scorers need as NumPy arrays."""

    objective: Objective
    feed: Feed
    width: int

    def export(self, output: str) -> NetworkEncoder:
        return export(self.objective, self.width, output)

    def heads(self) -> dict[str, Floats]:
        return {name: value.detach().double().numpy() for name, value in self.objective.named_parameters(recurse=False)}

    def augmented(self, count: int) -> tuple[Samples, Labels]:
        """A fixed draw of augmented training frames."""
        assert self.feed.augmenter is not None
        generator = torch.Generator(self.feed.device).manual_seed(self.objective.recipe.seed + 1)
        frames, labels = self.feed.augmenter.draw(count, generator)
        return torch.view_as_complex(frames).cpu().numpy(), labels.cpu().numpy()


def train_network(dataset: Dataset, split: tuple[Rows, Rows], recipe: Recipe, device: str | None) -> Trained:
    """Train each stage in turn. The caller's random state is left as it was."""
    front_end, target = dataset.front_end, pick_device(device)
    feed = Feed(dataset, split, target, augment=recipe.augment, seed=recipe.seed)
    with (
        torch.random.fork_rng([target] if target.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(recipe.seed)
        encoder = (ComplexEncoder if front_end.kind == "iq" else DeepCrfEncoder)(front_end.width)
        steps = recipe.steps
        if recipe.contrastive:
            first = Contrastive(encoder, encoder.features, recipe)
            used = run_stage("Stage I", first, feed, learning_rate=recipe.contrastive_rate, steps=steps and steps // 2)
            steps = steps and steps - used
        objective = Classify(
            encoder, encoder.features, recipe, devices=len(dataset.devices), width=front_end.width, kind=front_end.kind
        )
        title = "Stage II" if recipe.contrastive else "Training"
        run_stage(title, objective, feed, learning_rate=recipe.learning_rate, steps=steps)
    return Trained(objective.cpu(), feed, front_end.width)

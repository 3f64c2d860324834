"""What a network is trained to do. An objective is an encoder with its heads; calling it gives the loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from radioprint.training.complex_net import ComplexDecoder
from radioprint.training.recipe import Recipe

_HIDDEN = 128


def contrastive_loss(features: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The supervised contrastive loss of unit-length features. Anchors with no positive do not count."""
    own = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    log_share = (features @ features.T / temperature).masked_fill(own, -1e9).log_softmax(1)
    positive = (labels[:, None] == labels) & ~own
    counts = positive.sum(1)
    return -((log_share * positive).sum(1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


def triplet_loss(features: Tensor, labels: Tensor, margin: float) -> Tensor:
    """The mean of max(0, ‖a - p‖² - ‖a - n‖² + margin) over the triplets where it is above 0.

    Each anchor takes the next window of its device in the shuffled batch as positive, and every negative.
    """
    squares, same = 2 - 2 * features @ features.T, labels[:, None] == labels
    place = torch.arange(len(labels), device=labels.device)
    ahead = ((place - place[:, None] - 1) % len(labels)).masked_fill(~same, len(labels))
    positive = (ahead == ahead.amin(1, keepdim=True)) & (place != place[:, None])
    counted = ~same & positive.any(1, keepdim=True)
    excess = ((squares * positive).sum(1, keepdim=True) - squares + margin).relu() * counted
    return excess.sum() / (excess > 0).sum().clamp(min=1)


class Task(NamedTuple):
    """The sizes that heads are built for."""

    kind: str
    width: int
    features: int
    devices: int


class Objective(nn.Module):
    def __init__(self, encoder: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.encoder, self.task, self.recipe = encoder, task, recipe

    def forward(self, windows: Tensor, labels: Tensor) -> Tensor:
        features = self.encoder(windows).float()
        with torch.autocast(windows.device.type, enabled=False):  # distances need more digits than bfloat16 has
            loss = self.loss(features, labels)
        return loss + self.reconstruction(features, windows)

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def reconstruction(self, features: Tensor, windows: Tensor) -> Tensor | float:
        return 0.0


class Contrastive(Objective):
    """Stage I of DeepCRF. Its projection head is thrown away afterwards."""

    def __init__(self, encoder: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(encoder, task, recipe)
        self.projection = nn.Sequential(nn.Linear(task.features, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, _HIDDEN))
        for name, value in self.projection.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(value)

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return contrastive_loss(functional.normalize(self.projection(features)), labels, self.recipe.temperature)


class Classify(Objective):
    """Cross-entropy, a pull towards each device's prototype and reconstruction, each with its weight."""

    def __init__(self, encoder: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(encoder, task, recipe)
        kind, width, features, devices = task
        self.prototypes = nn.Parameter(torch.randn(devices, features))
        self.classifier = nn.Sequential(
            *([nn.Linear(features, _HIDDEN), nn.ReLU()] if kind == "iq" else [nn.GELU()]),
            nn.Linear(_HIDDEN if kind == "iq" else features, devices),
        )
        self.decoder: nn.Module | None = None
        rebuilds = recipe.reconstruction_weight or recipe.absolute_error
        if rebuilds and kind == "iq":
            self.decoder = ComplexDecoder(features, width)
        elif rebuilds:
            self.decoder = nn.Sequential(nn.Linear(features, 2 * _HIDDEN), nn.GELU(), nn.Linear(2 * _HIDDEN, 2 * width))

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        entropy = functional.cross_entropy(self.classifier(features), labels)
        own = functional.one_hot(labels, len(self.prototypes)).float() @ self.prototypes  # indexing is not repeatable
        pull = (features - own).square().sum(1).mean()
        recipe = self.recipe
        return recipe.classification_weight * entropy + (recipe.prototype_weight + recipe.centre_weight / 2) * pull

    def reconstruction(self, features: Tensor, windows: Tensor) -> Tensor | float:
        if self.decoder is None:
            return 0.0
        error = functional.l1_loss if self.recipe.absolute_error else functional.mse_loss
        return self.recipe.reconstruction_weight * error(self.decoder(features).float().flatten(1), windows.flatten(1))


class Triplet(Objective):
    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return triplet_loss(functional.normalize(features), labels, self.recipe.margin)


class ReciprocalPoints(Objective):
    """ARPL: each device is pushed away from its own point, within a learned radius."""

    def __init__(self, encoder: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(encoder, task, recipe)
        self.points = nn.Parameter(0.1 * torch.randn(task.devices, task.features))
        self.radius = nn.Parameter(torch.zeros(()))

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        distances = (features[:, None] - self.points).square().mean(2)
        own = (distances * functional.one_hot(labels, self.task.devices)).sum(1)
        entropy = functional.cross_entropy(distances - features @ self.points.T, labels)
        return entropy + self.recipe.radius_weight * (own - self.radius + 1).relu().mean()


class Autoencoders(Objective):
    """CSSR: a device's logit is how well its own small autoencoder rebuilds the features."""

    def __init__(self, encoder: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(encoder, task, recipe)
        devices, features, code = task.devices, task.features, recipe.code_size
        self.encoders = nn.Parameter(torch.empty(devices, features, code).uniform_(-1, 1) / features**0.5)
        self.decoders = nn.Parameter(torch.empty(devices, code, features).uniform_(-1, 1) / code**0.5)

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        errors = (features - (features @ self.encoders).tanh() @ self.decoders).abs().sum(2)
        return functional.cross_entropy((-0.1 * errors.T).clamp(-100, 100), labels)


class Mimic(Objective):
    """In place of labels it is given a teacher's outputs."""

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return functional.mse_loss(features, labels)


OBJECTIVES: dict[str, type[Objective]] = {
    "classify": Classify,
    "triplet": Triplet,
    "reciprocal-points": ReciprocalPoints,
    "autoencoders": Autoencoders,
}

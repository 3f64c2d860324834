"""What a network is trained to do. An objective is an encoder with its heads; calling it gives the loss."""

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


class Objective(nn.Module):
    def __init__(self, encoder: nn.Module, features: int, recipe: Recipe) -> None:
        super().__init__()
        self.encoder, self.features, self.recipe = encoder, features, recipe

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

    def __init__(self, encoder: nn.Module, features: int, recipe: Recipe) -> None:
        super().__init__(encoder, features, recipe)
        self.projection = nn.Sequential(nn.Linear(features, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, _HIDDEN))

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return contrastive_loss(functional.normalize(self.projection(features)), labels, self.recipe.temperature)


class Classify(Objective):
    """Cross-entropy, a pull towards each device's prototype and reconstruction, each with its weight."""

    def __init__(self, encoder: nn.Module, features: int, recipe: Recipe, *, devices: int, width: int, kind: str):
        super().__init__(encoder, features, recipe)
        self.prototypes = nn.Parameter(torch.randn(devices, features))
        self.classifier = nn.Sequential(
            *([nn.Linear(features, _HIDDEN), nn.ReLU()] if kind == "iq" else [nn.GELU()]),
            nn.Linear(_HIDDEN if kind == "iq" else features, devices),
        )
        self.decoder: nn.Module | None = None
        if recipe.reconstruction_weight and kind == "iq":
            self.decoder = ComplexDecoder(features, width)
        elif recipe.reconstruction_weight:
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

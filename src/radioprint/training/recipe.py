"""Everything that decides how a network is trained."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Methods with equal recipes differ only in their scorer, and can share one training."""

    encoder: Callable[[int], Any] | None = None
    """Builds a researcher's own module for a width; by default the paper's for the kind of data."""
    objective: str = "classify"
    classification_weight: float = 1.0
    prototype_weight: float = 0.0
    """On mean ‖z - c‖², with a learned point c for each device."""
    centre_weight: float = 0.0
    """On half of the same."""
    reconstruction_weight: float = 0.0
    absolute_error: bool = False
    margin: float = 0.1
    radius_weight: float = 0.1
    code_size: int = 16

    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 128
    epochs: int = 100
    steps: int | None = None
    """A cap on updates, shared equally by the stages."""
    warm_up: int = 1
    """Updates over which the learning rate rises to its full value."""
    halve_after: int | None = 20
    """Epochs without a better validation loss."""
    patience: int | None = None

    augment: bool = False
    contrastive: bool = False
    """Whether a supervised contrastive stage comes first."""
    contrastive_rate: float = 1e-2
    temperature: float = 0.07
    seed: int = 0

    @property
    def mimics(self) -> bool:
        """A small network follows its teacher in float32, by Muon, at a learning rate that falls to 0."""
        return self.objective == "mimic"


FOR_KIND = {
    "iq": Recipe(),
    "csi": Recipe(weight_decay=1e-4, batch_size=512, halve_after=None, patience=5, augment=True, contrastive=True),
}
"""Each paper's settings, which the baselines on its kind of data use too."""

DEFAULT_STEPS = {"iq": None, "csi": 3000}

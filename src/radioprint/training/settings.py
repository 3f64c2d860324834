"""What the user chooses for a training, checked and merged with a method's defaults."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from radioprint.errors import RadioprintError, whole_number
from radioprint.training.methods import Method, Settings
from radioprint.training.recipe import DEFAULT_STEPS, FOR_KIND, Recipe

_OF_EVERY_NETWORK = {
    "iq": ("learning_rate", "weight_decay", "batch_size"),
    "csi": ("learning_rate", "weight_decay", "batch_size", "patience", "contrastive_rate", "temperature"),
}
_SHARES = {"quantile", "significance", "tail", "confidence"}
_POSITIVE = {"learning_rate", "contrastive_rate", "temperature", "euclidean_scale"}


@dataclass(frozen=True, kw_only=True)
class Budget:
    seed: int = 0
    epochs: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("seed", 0), ("epochs", 1), ("steps", 1)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(f"--{name}", value, least))


def check_device(device: str | None) -> None:
    if device not in (None, "cpu", "cuda"):
        raise RadioprintError(f"There is no device {device!r} to train on. Use cpu or cuda.")
    if device == "cuda":
        from radioprint.training.team import pick_device

        pick_device(device)


def setting_name(written: str) -> str:
    return written.strip().lower().replace("-", "_").replace("center", "centre").replace("neighbors", "neighbours")


def resolve_settings(name: str, method: Method, kind: str, changes: Settings) -> dict[str, Any]:
    """The method's settings with the user's changes, which may be text."""
    shared = _OF_EVERY_NETWORK[kind] if method.scorer else ()
    settings = {key: getattr(FOR_KIND[kind], key) for key in shared} | dict(method.settings)
    for written, text in changes.items():
        if (key := setting_name(written)) not in settings:
            known = ", ".join(f"{other}={value}" for other, value in settings.items())
            raise RadioprintError(f"{name} has no setting {written!r}. Its settings are {known}.")
        settings[key] = _number(key, text, whole=isinstance(settings[key], int))
    return settings


def _number(key: str, text: Any, *, whole: bool) -> float:
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    positive, highest = whole or key in _POSITIVE, 1 if key in _SHARES else 1e9
    if not 0 <= value <= highest or (positive and value == 0) or (whole and not value.is_integer()):
        wanted = f"{'a whole' if whole else 'a'} number {'above' if positive else 'from'} 0"
        raise RadioprintError(f"The setting {key} cannot be {text!r}. Give {wanted}{' to 1' * (key in _SHARES)}.")
    return int(value) if whole else value


def make_recipe(kind: str, method: Method, settings: Settings, budget: Budget) -> Recipe:
    """A number of epochs from the user lifts the default cap on updates."""
    own = {item.name: settings[item.name] for item in fields(Recipe) if item.name in settings} | dict(method.fixed)
    steps = budget.steps or (None if budget.epochs else DEFAULT_STEPS[kind])
    return replace(FOR_KIND[kind], **own, seed=budget.seed, steps=steps, epochs=budget.epochs or FOR_KIND[kind].epochs)

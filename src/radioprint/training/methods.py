"""The table of methods. Each row says how the encoder is trained and which scorer judges its output."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from radioprint.errors import RadioprintError
from radioprint.scoring.openmax import OpenMaxScorer
from radioprint.scoring.prototypes import PrototypeScorer
from radioprint.scoring.scorer import Labels, Scorer, group_means
from radioprint.scoring.tails import Floats
from radioprint.training.recipe import DEFAULT_STEPS, FOR_KIND, Recipe

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Embedded:
    """What a scorer is fitted to: the network's output for the training windows."""

    values: Floats
    labels: Labels
    devices: tuple[str, ...]
    learned: Mapping[str, Floats]
    """The parameters of the network's heads."""


@dataclass(frozen=True, kw_only=True)
class Method:
    kinds: tuple[str, ...] = ("iq", "csi")
    settings: Settings = field(default_factory=dict)
    """What ``--set`` can change, with the defaults. Those that are fields of `Recipe` go into the training."""
    scorer: Callable[[Embedded, Settings], Scorer] | None = None
    """None for `auto`, which has no network."""
    output: str = "features"
    """What the scorer needs of the network."""
    scores_augmented: bool = False
    """Whether the scorer is also fitted to a fixed draw of augmented frames."""


def _prototypes(data: Embedded, settings: Settings) -> Scorer:
    centres = data.learned["prototypes"] if settings["prototype_weight"] else group_means(data.values, data.labels)
    return PrototypeScorer.fit(
        data.values, data.labels, centres, quantile=settings["quantile"], significance=settings["significance"]
    )


def _openmax(data: Embedded, settings: Settings) -> Scorer:
    return OpenMaxScorer.fit(
        data.values,
        data.labels,
        data.devices,
        confidence=settings.get("confidence", 0.0),
        tail=settings["tail"],
        euclidean_scale=settings["euclidean_scale"],
    )


METHODS = {
    "auto": Method(settings={"drift": 0.1, "terms": 11}),
    "mtpl": Method(
        kinds=("iq",),
        settings={
            "classification_weight": 1.0,
            "prototype_weight": 0.05,
            "reconstruction_weight": 0.1,
            "quantile": 0.9,
            "significance": 0.01,
        },
        scorer=_prototypes,
    ),
    "c2t-openmax": Method(
        kinds=("csi",),
        settings={"centre_weight": 0.001, "confidence": 0.8, "tail": 0.05, "euclidean_scale": 200.0},
        scorer=_openmax,
        output="logits",
        scores_augmented=True,
    ),
}

_OF_EVERY_NETWORK = {
    "iq": ("learning_rate", "weight_decay", "batch_size"),
    "csi": ("learning_rate", "weight_decay", "batch_size", "patience", "contrastive_rate", "temperature"),
}
_SHARES = {"quantile", "significance", "tail", "confidence"}
_POSITIVE = {"learning_rate", "contrastive_rate", "temperature", "euclidean_scale", "patience", "terms", "batch_size"}
_KIND_NAMES = {"iq": "I/Q", "csi": "CSI"}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise RadioprintError(f"There is no method {name!r}. Use one of {', '.join(METHODS)}.")
    return METHODS[name]


def check_kind(name: str, method: Method, kind: str, data: str) -> None:
    if kind not in method.kinds:
        suited = ", ".join(other for other, row in METHODS.items() if kind in row.kinds)
        raise RadioprintError(
            f"{data}: holds {_KIND_NAMES[kind]}, but {name} takes {_KIND_NAMES[method.kinds[0]]}. Use one of {suited}."
        )


def resolve_settings(name: str, method: Method, kind: str, changes: Settings) -> dict[str, Any]:
    """The method's settings with the user's changes, which may be text."""
    shared = _OF_EVERY_NETWORK[kind] if method.scorer else ()
    settings = {key: getattr(FOR_KIND[kind], key) for key in shared} | dict(method.settings)
    for written, text in changes.items():
        key = written.strip().lower().replace("-", "_").replace("center", "centre")
        if key not in settings:
            known = ", ".join(f"{other}={value}" for other, value in settings.items())
            raise RadioprintError(f"{name} has no setting {written!r}. Its settings are {known}.")
        settings[key] = _number(key, text, whole=isinstance(settings[key], int))
    return settings


def _number(key: str, text: Any, *, whole: bool) -> float:
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    highest = 1 if key in _SHARES else 1e9
    if not 0 <= value <= highest or (key in _POSITIVE and value == 0) or (whole and not value.is_integer()):
        wanted = f"{'a whole' if whole else 'a'} number {'above' if key in _POSITIVE else 'from'} 0"
        raise RadioprintError(f"The setting {key} cannot be {text!r}. Give {wanted}{' to 1' * (key in _SHARES)}.")
    return int(value) if whole else value


def make_recipe(kind: str, settings: Settings, *, seed: int, epochs: int | None, steps: int | None) -> Recipe:
    """A number of epochs from the user lifts the default cap on updates."""
    own = {item.name: settings[item.name] for item in fields(Recipe) if item.name in settings}
    recipe = replace(FOR_KIND[kind], **own, seed=seed, steps=steps or (None if epochs else DEFAULT_STEPS[kind]))
    return replace(recipe, epochs=epochs or recipe.epochs)

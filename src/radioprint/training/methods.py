"""The table of methods. Each row says how the encoder is trained and which scorer judges its output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from radioprint.errors import RadioprintError
from radioprint.scoring.classifiers import AutoencoderScorer, ReciprocalPointScorer, ReconstructionScorer, SoftmaxScorer
from radioprint.scoring.distances import NeighbourScorer, OneClassScorer, StandardisedScorer
from radioprint.scoring.fleet import MOST_STATES
from radioprint.scoring.openmax import OpenMaxScorer
from radioprint.scoring.prototypes import PrototypeScorer
from radioprint.scoring.scorer import Labels, Scorer, group_means
from radioprint.scoring.tails import Floats

Settings = Mapping[str, Any]

_KIND_NAMES = {"iq": "I/Q", "csi": "CSI"}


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
    fixed: Settings = field(default_factory=dict)
    """Fields of `Recipe` that make the method what it is."""
    scorer: Callable[[Embedded, Settings], Scorer] | None = None
    """None for `auto`, which has no network."""
    output: str = "features"
    """What the scorer needs of the network."""
    scores_augmented: bool = False
    """Whether the scorer is also fitted to a fixed draw of augmented frames."""
    slims: bool = False
    """Whether `train` tries a narrower form of the network."""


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


def _neighbours(data: Embedded, settings: Settings, *, on_sphere: bool = False) -> Scorer:
    return NeighbourScorer.fit(data.values, data.labels, neighbours=settings["neighbours"], on_sphere=on_sphere)


_TAIL = {"tail": 0.05, "euclidean_scale": 200.0}
_MTPL_LOSSES = {"classification_weight": 1.0, "prototype_weight": 0.05, "reconstruction_weight": 0.1}

METHODS = {
    "auto": Method(settings={"drift": 0.1, "terms": 12, "states": MOST_STATES, "equalise": 1.0}),
    "mtpl": Method(
        kinds=("iq",),
        settings=_MTPL_LOSSES | {"quantile": 0.9, "significance": 0.01},
        scorer=_prototypes,
        slims=True,
    ),
    "c2t-openmax": Method(
        kinds=("csi",),
        settings={"centre_weight": 0.0001, "confidence": 0.8} | _TAIL,
        scorer=_openmax,
        output="logits",
        scores_augmented=True,
        slims=True,
    ),
    "softmax": Method(scorer=lambda data, _: SoftmaxScorer(len(data.devices)), output="logits"),
    "openmax": Method(settings=_TAIL, scorer=_openmax, output="logits", scores_augmented=True),
    "mlosr": Method(
        settings={"classification_weight": 0.5, "reconstruction_weight": 0.5},
        fixed={"absolute_error": True},
        scorer=lambda data, _: ReconstructionScorer(len(data.devices)),
        output="logits and error",
    ),
    "sr2cnn": Method(
        settings={"centre_weight": 0.03, "reconstruction_weight": 10.0},
        scorer=lambda data, _: StandardisedScorer.fit(data.values, data.labels),
    ),
    "triplet": Method(
        settings={"margin": 0.1, "neighbours": 15},
        fixed={"objective": "triplet"},
        scorer=partial(_neighbours, on_sphere=True),
    ),
    "arpl": Method(
        settings={"radius_weight": 0.1},
        fixed={"objective": "reciprocal-points"},
        scorer=lambda data, _: ReciprocalPointScorer(data.learned["points"]),
    ),
    "cssr": Method(
        settings={"code_size": 16},
        fixed={"objective": "autoencoders"},
        scorer=lambda data, _: AutoencoderScorer.fit(
            data.values, data.labels, data.learned["encoders"], data.learned["decoders"]
        ),
    ),
}


def _changed(name: str, **settings: float) -> Method:
    return replace(METHODS[name], settings={**METHODS[name].settings, **settings})


# MTPL's Table 5 and C²T-OpenMax's Table 2, without the full method's own row.
ABLATIONS = {
    "mtpl": {
        "classification loss only": _changed("mtpl", prototype_weight=0.0, reconstruction_weight=0.0),
        "no prototype loss": _changed("mtpl", prototype_weight=0.0),
        "no reconstruction loss": _changed("mtpl", reconstruction_weight=0.0),
        "no classification loss": _changed("mtpl", classification_weight=0.0),
        "kNN for the GPD": Method(kinds=("iq",), settings=_MTPL_LOSSES | {"neighbours": 15}, scorer=_neighbours),
        "one-class SVM for the GPD": Method(
            kinds=("iq",),
            settings=_MTPL_LOSSES,
            scorer=lambda data, _: OneClassScorer.fit(data.values, data.labels, outliers=0.05),
        ),
    },
    "c2t-openmax": {
        "no centre loss, no screening": _changed("c2t-openmax", centre_weight=0.0, confidence=0.0),
        "no screening": _changed("c2t-openmax", confidence=0.0),
        "no centre loss": _changed("c2t-openmax", centre_weight=0.0),
    },
}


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

"""Adds and removes radios without training. Each function returns the fields of the model that change."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.opening import Capture
from radioprint.dataset.labels import Source, label_as
from radioprint.dataset.manifest import normal_address
from radioprint.dataset.store import MIN_WINDOWS, Dataset, Rows, number_runs, places_within, read_dataset
from radioprint.dataset.thinning import Quota
from radioprint.errors import RadioprintError
from radioprint.model.pipeline import DEFAULT_FALSE_REJECT, embed
from radioprint.scoring.fleet import FleetScorer
from radioprint.scoring.scorer import group_means
from radioprint.scoring.tails import Floats
from radioprint.scoring.takes import Takes

if TYPE_CHECKING:
    from radioprint.model.model import Model

log = logging.getLogger(__name__)

MOST_WINDOWS = 4096  # of one enrolment
_PLAUSIBLE, _TYPICAL = 0.01, 0.3  # p-values


def enrolled(
    model: "Model", name: str, captures: Iterable[Capture], address: str | None, force: bool
) -> dict[str, Any]:
    scorer, name = _fleet(model), _checked(name, model)
    dataset, rows = _read(model, name, captures, address)
    embeddings = embed(model.pipeline.encoder, dataset.batches(rows))
    likeness = _Likeness.of(model, dataset, rows, embeddings)
    if not force:
        _refuse_others(model, name, dataset, likeness)
    if name in model.devices and likeness.match(-np.inf, DEFAULT_FALSE_REJECT) != name:
        log.warning("These captures were not recognised as %s before. From now on they are.", name)
    resembled = likeness.match(scorer.familiar, _PLAUSIBLE)
    if resembled != name and resembled in model.revoked:
        log.warning("These captures match %s, which was revoked. As %s, that radio is known again.", resembled, name)
    # A revoked radio that comes back, under any name, must no longer be turned away.
    returning = np.array([False] * scorer.known + [other in (name, resembled) for other in model.revoked])
    scorer = scorer.forgetting(returning)
    takes = Takes.of(dataset, rows, embeddings, scorer.variation.sizes, np.zeros(len(rows), np.int64))
    is_new = name not in model.devices
    scorer = scorer.adding(takes) if is_new else scorer.following(takes, model.devices.index(name))
    heard = {*model.frequencies.get(name, ()), *dataset.frequencies.get(name, ())}
    windows = model.training.get("windows", {})
    record = {
        "windows": {**windows, name: windows.get(name, 0) + len(rows)},
        "captures": sorted({*model.training.get("captures", ()), *dataset.digests} - {""}),
    }
    return {
        "devices": model.devices + (name,) * is_new,
        "pipeline": replace(model.pipeline, scorer=scorer),
        "revoked": tuple(other for other in model.revoked if other not in (name, resembled)),
        "addresses": _with_addresses(model, name, dataset, address),
        "frequencies": {**model.frequencies, **({name: sorted(heard)} if heard else {})},
        "training": {**model.training, **record},
    }


def revoked(model: "Model", name: str) -> dict[str, Any]:
    scorer, name = _fleet(model), _checked(name, model)
    if name not in model.devices:
        why = "was revoked already" if name in model.revoked else "is not enrolled"
        raise RadioprintError(f"{_called(model)}: {name} {why}. Its radios are: {', '.join(model.devices)}.")
    if len(model.devices) == 1:
        raise RadioprintError(f"{_called(model)}: {name} is its only radio. Enrol another first, or delete the model.")
    addresses = {address: [own for own in owners if own != name] for address, owners in model.addresses.items()}
    windows = {device: count for device, count in model.training.get("windows", {}).items() if device != name}
    return {
        "devices": tuple(device for device in model.devices if device != name),
        "pipeline": replace(model.pipeline, scorer=scorer.revoking(model.devices.index(name))),
        "revoked": (*model.revoked, name),
        "addresses": {address: owners for address, owners in addresses.items() if owners},
        "frequencies": {device: heard for device, heard in model.frequencies.items() if device != name},
        "training": {**model.training, "windows": windows},
    }


def _called(model: "Model") -> str:
    return model.path or "The model"


def _fleet(model: "Model") -> FleetScorer:
    if isinstance(model.pipeline.scorer, FleetScorer):
        return model.pipeline.scorer
    if model.method == "auto":
        raise RadioprintError(f"{_called(model)}: is of format 1, which cannot enrol or revoke. Train it again, once.")
    raise RadioprintError(
        f"{_called(model)}: the method {model.method} cannot enrol or revoke, since its network is trained on a fixed "
        "set of radios. Train it again with the radios that you want, or use the method auto."
    )


def _checked(name: str, model: "Model") -> str:
    if not isinstance(name, str) or not name.strip():
        raise RadioprintError(f"A radio cannot be called {name!r}. Give a name.")
    name = unicodedata.normalize("NFC", name)
    # A radio that was labelled by its address may be named in any spelling of it.
    return next((own for own in (name, normal_address(name)) if own and own in model.devices), name.strip())


def _read(model: "Model", name: str, captures: Iterable[Capture], address: str | None) -> tuple[Dataset, Rows]:
    """The windows, and which of them are the model's kind of signal."""
    front_end, given = model.pipeline.front_end, normal_address(address or "")
    if address is not None and (given is None or front_end.kind != "csi"):
        raise RadioprintError(f"--address cannot be {address!r}. It is for CSI, and like 02:00:00:00:00:01.")
    own = (
        [given]
        if given
        else [normal_address(name) or name, *(known for known, owners in model.addresses.items() if name in owners)]
    )
    sources = [label_as(capture, name, own) for capture in captures]
    if not sources:
        raise RadioprintError(f"No captures of {name} were given. Name a file, a folder or an array.")
    for source in sources if given else ():
        if source.addresses and given not in source.addresses:
            raise RadioprintError(f"{source.capture.name}: holds no frame from {given}. Check the address.")
    dataset = read_dataset(sources, front_end, Quota(each=MOST_WINDOWS))
    rows = np.arange(len(dataset.device))
    suited = np.concatenate([np.empty(0, bool), *map(front_end.matches, dataset.batches(rows))])
    least, unit = MIN_WINDOWS[front_end.kind], "windows" if front_end.kind == "iq" else "frames"
    where = _listed(sources)
    if len(rows) and suited.mean() < 0.5:
        raise RadioprintError(
            f"{where}: is another kind of signal than the model's radios send. Train a model of its own for it."
        )
    if suited.sum() < least:
        raise RadioprintError(
            f"{where}: too little signal of {name}: {suited.sum()} {unit}, and enrolling needs {least}. Record more "
            "of it. `radioprint inspect` shows what was found."
        )
    return dataset, rows[suited]


class _Likeness(NamedTuple):
    """Whom each decision on the captures resembles, among the known and the revoked radios."""

    name: NDArray[Any]
    score: Floats
    p_value: Floats
    windows: Rows
    recording: Rows

    @classmethod
    def of(cls, model: "Model", dataset: Dataset, rows: Rows, embeddings: Floats) -> "_Likeness":
        run = dataset.run[rows]
        decision = number_runs(run, places_within(run) // model.training.get("forecast", {}).get("fused", 1))
        counts = np.bincount(decision)
        found = _fleet(model).assess(group_means(embeddings, decision), counts)
        p_values = model.pipeline.calibration.p_values(found.closest_score, counts)
        recording = dataset.recording[rows][np.unique(decision, return_index=True)[1]]
        names = np.array(model.devices + model.revoked, object)[found.closest]
        return cls(names, found.closest_score, p_values, counts, recording)

    def match(self, score: float, p_value: float, recording: int | None = None) -> str | None:
        """The radio that most of the windows, of all captures or of one, resemble at least this much."""
        counts = self.windows if recording is None else self.windows * (self.recording == recording)
        close = (self.score > score) & (self.p_value >= p_value) & (counts > 0)
        return next(
            (n for n in set(self.name[close]) if 2 * counts[close & (self.name == n)].sum() > counts.sum()), None
        )


def _refuse_others(model: "Model", name: str, dataset: Dataset, likeness: _Likeness) -> None:
    """One capture of another radio among many would spoil this one too, but it must be clearer to count."""
    familiar = _fleet(model).familiar
    matches = {_listed(dataset.sources): likeness.match(familiar, _PLAUSIBLE)}
    for number in np.unique(likeness.recording).tolist():
        matches.setdefault(dataset.sources[number].capture.name, likeness.match(2 * familiar, _TYPICAL, number))
    for where, other in matches.items():
        if other != name and other in model.devices:
            raise RadioprintError(
                f"{where}: matches {other}, which is already enrolled, so the model could not tell {name} from it. "
                "Check whose capture it is. To rename a radio, revoke it first; if it really is another, add --force."
            )


def _listed(sources: Sequence[Source]) -> str:
    return sources[0].capture.name + f" and {len(sources) - 1} more" * (len(sources) > 1)


def _with_addresses(model: "Model", name: str, dataset: Dataset, given: str | None) -> dict[str, list[str]]:
    """A radio gets another's address only if that is asked for, since its captures may be of a spoof."""
    addresses = {address: list(owners) for address, owners in model.addresses.items()}
    heard = {address for source in dataset.sources for address in source.addresses}
    for address in sorted(heard.union(filter(None, [normal_address(given or "")]))):
        owners = addresses.setdefault(address, [])
        if owners and name not in owners and not given:
            log.warning(
                "%s is the address of %s, so %s stays a spoof when it uses it. To allow that, give --address.",
                *(address, " and ".join(owners), name),
            )
        else:
            owners[:] = sorted({*owners, name})
    return addresses

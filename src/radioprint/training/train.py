"""Training, from the user's data to a model."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from radioprint.capture.opening import Hints
from radioprint.dataset.labels import Source
from radioprint.dataset.sources import array_sources, find_sources
from radioprint.dataset.store import Dataset
from radioprint.dataset.survey import kind_of
from radioprint.errors import RadioprintError
from radioprint.model.model import Model, PathLike
from radioprint.training.fitting import Trainer, load_dataset
from radioprint.training.forecast import describe_forecast
from radioprint.training.job import Job, open_teacher, under_torchrun
from radioprint.training.methods import check_kind, find_method
from radioprint.training.quota import quota_for
from radioprint.training.settings import Budget, check_device, resolve_settings

log = logging.getLogger(__name__)


def train(
    data: PathLike | ArrayLike,
    labels: ArrayLike | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    epochs: int | None = None,
    steps: int | None = None,
    window: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    slim: bool = True,
    distil: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    format: str | None = None,
    sample_rate: float | None = None,
    bandwidth: int | None = None,
    sessions: ArrayLike | None = None,
    subcarriers: ArrayLike | None = None,
) -> Model:
    """Learn the radios in labelled captures.

    Args:
        data: A folder of ``device/file`` or ``session/device/file``, a CSV manifest, or captures that carry their
            labels. Or an array with one I/Q window or CSI frame in each row, in the order of capture.
        labels, sessions: For an array, the device and optionally the session of each row.
        sample_rate, subcarriers: For an array, one of these says whether it is I/Q or CSI.
        method: "auto", or one of the published methods.
        epochs, steps: Caps on a network's passes over the data and on its updates.
        window: Samples in an I/Q window; by default it is chosen from the bursts.
        device: "cpu" or "cuda"; by default a GPU if there is one.
        settings: The method's own settings, by name.
        slim: Whether `mtpl` and `c2t-openmax` may keep a narrower, faster network that agrees with the trained one.
        distil: A model with a network, of the same radios. The result is a small student of it, with its method.
        checkpoint: A file that a network's training is saved to as it goes, and goes on from. It is not removed.
        format, sample_rate, bandwidth: What a file does not say itself.
    """
    teacher = None if distil is None else open_teacher(distil, method, window)
    if teacher:
        method, settings = teacher.method, {**teacher.training.get("settings", {}), **(settings or {})}
    row = find_method(method)
    job = Job(
        slim=slim and row.slims,
        teacher=teacher,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        shared=under_torchrun(),
    )
    budget = Budget(seed=seed, epochs=epochs, steps=steps)
    check_device(device)
    hints = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth)
    if isinstance(data, str | os.PathLike):
        if not (labels is None and sessions is None and subcarriers is None):
            raise RadioprintError(f"{data}: labels, sessions and subcarriers are for arrays. Use a manifest for files.")
        name, sources = os.fspath(data), find_sources(os.fspath(data), hints)
    else:
        name, sources = "array", array_sources(data, labels, sessions, sample_rate=sample_rate, subcarriers=subcarriers)
    kind = kind_of(sources)
    check_kind(method, row, kind, name)
    chosen = resolve_settings(method, row, kind, settings or {})
    front_end = teacher.pipeline.front_end if teacher else None
    dataset = load_dataset(sources, window, name, front_end, quota_for(kind, row, chosen, budget))
    log.info("%s", describe(dataset))
    fitted = Trainer(dataset, budget, device, job).fit(row, chosen)
    record = {"settings": chosen, **asdict(budget), **_data_record(dataset)}
    if fitted.network:
        record["network"] = fitted.network
    if fitted.forecast:
        record["forecast"] = fitted.forecast
    log.info("%s", describe_forecast(fitted.forecast, len(dataset.devices), "window" if kind == "iq" else "frame"))
    return Model(
        method=method,
        devices=dataset.devices,
        pipeline=fitted.pipeline,
        addresses=_addresses(sources, dataset.devices),
        frequencies=dataset.frequencies,
        training=record,
    )


def describe(dataset: Dataset) -> str:
    record, unit = _data_record(dataset), "windows" if dataset.front_end.kind == "iq" else "frames"
    sessions = record["sessions"]
    return "\n".join(
        [
            f"Input: {dataset.front_end}",
            f"{len(sessions)} session{'s' * (len(sessions) > 1)}: {', '.join(sessions)}" if sessions else "1 session",
            f"{len(dataset.devices)} devices:",
            *(f"  {device}: {count} {unit}" for device, count in record["windows"].items()),
        ]
    )


def _data_record(dataset: Dataset) -> dict[str, Any]:
    return {
        "windows": dict(dataset.found),
        "sessions": [session for session in dataset.sessions if session is not None],
        "captures": sorted(set(dataset.digests) - {""}),
    }


def _addresses(sources: Sequence[Source], devices: Sequence[str]) -> dict[str, list[str]]:
    owners = defaultdict(set)
    for source in sources:
        for address, device in source.addresses.items():
            if device in devices:
                owners[address].add(device)
    return {address: sorted(names) for address, names in sorted(owners.items())}

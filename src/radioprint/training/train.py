"""Training, from the user's data to a model."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radioprint.capture.opening import Hints
from radioprint.dataset.sources import Source, array_sources, find_sources
from radioprint.dataset.store import Dataset, read_dataset, trainable
from radioprint.dataset.survey import choose_front_end, kind_of
from radioprint.errors import RadioprintError
from radioprint.model.model import Model, PathLike
from radioprint.model.parallel import one_blas_thread
from radioprint.training.fitting import fit_auto, fit_network
from radioprint.training.methods import check_kind, find_method, make_recipe, resolve_settings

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
        format, sample_rate, bandwidth: What a file does not say itself.
    """
    row = find_method(method)
    check_budget(seed=seed, epochs=epochs, steps=steps, device=device)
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
    with one_blas_thread():
        dataset = trainable(read_dataset(sources, choose_front_end(sources, window)), name)
    log.info("%s", describe(dataset))
    if row.scorer is None:
        with one_blas_thread():
            pipeline = fit_auto(dataset, chosen, seed)
    else:
        recipe = make_recipe(kind, chosen, seed=seed, epochs=epochs, steps=steps)
        pipeline = fit_network(dataset, row, chosen, recipe, device)
    record = {"settings": chosen, "seed": seed, "epochs": epochs, "steps": steps, **_data_record(dataset)}
    return Model(
        method=method,
        devices=dataset.devices,
        pipeline=pipeline,
        addresses=_addresses(sources, dataset.devices),
        training=record,
    )


def check_budget(*, seed: int, epochs: int | None, steps: int | None, device: str | None) -> None:
    for name, value, least in (("--seed", seed, 0), ("--epochs", epochs, 1), ("--steps", steps, 1)):
        if value is not None and not (isinstance(value, int) and least <= value < 1 << 62):
            raise RadioprintError(f"{name} cannot be {value!r}. Give a whole number from {least}.")
    if device not in (None, "cpu", "cuda"):
        raise RadioprintError(f"There is no device {device!r} to train on. Use cpu or cuda.")
    if device == "cuda":
        from radioprint.training.loop import pick_device

        pick_device(device)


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
    counts = np.bincount(dataset.device[dataset.device >= 0]).tolist()
    return {
        "windows": dict(zip(dataset.devices, counts, strict=True)),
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

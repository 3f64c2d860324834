"""A training's state in one safetensors file, from which a killed training goes on."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from radioprint.dataset.store import Dataset
from radioprint.errors import RadioprintError
from radioprint.files import check_writable, write_whole
from radioprint.training.team import Team

log = logging.getLogger(__name__)

SECONDS_BETWEEN = 10.0
_IDENTITY = "radioprint checkpoint 1"
_SAMPLED = 256

State = dict[str, Tensor]


def within(state: Mapping[str, Tensor], folder: str) -> State:
    return {name.removeprefix(f"{folder}/"): value for name, value in state.items() if name.startswith(f"{folder}/")}


def under(folder: object, state: Mapping[str, Tensor]) -> State:
    return {f"{folder}/{name}": value for name, value in state.items()}


def fingerprint(dataset: Dataset) -> str:
    """The same for the same labelled signal, wherever its files lie."""
    digest = hashlib.sha256(json.dumps([str(dataset.front_end), dataset.devices, dataset.digests]).encode())
    rows = np.linspace(0, len(dataset.device) - 1, _SAMPLED).astype(np.int64)
    for values in (dataset.device, dataset.recording, dataset.start, dataset.values[rows].imag > 0):
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


class Checkpoint:
    """Holds the state of each stage that has begun. With no path it keeps nothing. Only the leader touches the file."""

    def __init__(self, path: Path | None, identity: Mapping[str, Any], team: Team) -> None:
        self._path = path if team.rank == 0 else None
        self._identity: dict[str, Any] = json.loads(json.dumps(identity))
        self._saved = time.monotonic()
        with team.together():
            if changed := _differences(self._identity, team.leaders(self._identity)):
                raise RadioprintError(f"Process {team.rank} has {changed}. Give all the same command and files.")
            state = self._read(self._path) if self._path else {}
        self._state = team.leaders(state)

    def stage(self, title: str) -> State:
        return within(self._state, title)

    @property
    def due(self) -> bool:
        return self._path is not None and time.monotonic() - self._saved >= SECONDS_BETWEEN

    def save(self, title: str, state: State) -> None:
        if self._path is None:
            return
        copies = {
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in state.items()
        }
        others = {name: value for name, value in self._state.items() if not name.startswith(f"{title}/")}
        self._state = others | under(title, copies)
        try:
            write_whole(self._path, safetensors.torch.save(self._state, {_IDENTITY: json.dumps(self._identity)}))
        except RadioprintError as error:  # stopping would lose what a full disk has not
            log.warning("%s Training goes on.", error)
        self._saved = time.monotonic()

    def discard(self) -> None:
        """For a training that came to nothing, so that its file does not stand in the way of the next."""
        if self._path:
            self._path.unlink(missing_ok=True)

    def _read(self, path: Path) -> State:
        check_writable(path)
        if not path.exists():
            return {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                identity = dict(json.loads((file.metadata() or {})[_IDENTITY]))
                state = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise RadioprintError(
                f"{path}: is not a checkpoint, or is damaged, and is left alone. Move it, or give another --checkpoint."
            ) from error
        if changed := _differences(identity, self._identity):
            raise RadioprintError(
                f"{path}: is the checkpoint of a training with {changed}, and is left alone. Finish that one with its "
                "own command. To start this one, delete the file or give another --checkpoint."
            )
        return state


def _differences(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str:
    changed = [name for name in {**theirs, **ours} if theirs.get(name) != ours.get(name)]
    if "method" in changed:
        return "another method"
    spelled = {"data": "other data", "teacher": "another teacher"}
    return ", ".join(spelled.get(name, f"other {name} ({theirs.get(name)}, not {ours.get(name)})") for name in changed)

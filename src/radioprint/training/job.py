"""What `train` asks of a network's training beyond what a study does."""

import os
from dataclasses import dataclass
from pathlib import Path

from radioprint.errors import RadioprintError
from radioprint.model.model import Model, PathLike, load
from radioprint.model.network import NetworkEncoder


@dataclass(frozen=True, kw_only=True)
class Job:
    slim: bool = False
    """Whether to keep a narrower network in place of the trained one, if the two agree."""
    teacher: Model | None = None
    """A model to make a small student of, in place of training from the labels."""
    checkpoint: Path | None = None
    shared: bool = False
    """Whether the work is shared with the other processes that `torchrun` started."""


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_leader() -> bool:
    """Whether this is the process that reports and writes files: the only one, or the first under `torchrun`."""
    return not under_torchrun() or os.environ["RANK"] == "0"


def open_teacher(teacher: Model | PathLike, method: str, window: int | None) -> Model:
    """The model to distil, which settles the student's method and input."""
    name = (teacher.path or "The teacher") if isinstance(teacher, Model) else os.fspath(teacher)
    model = teacher if isinstance(teacher, Model) else load(teacher)
    if not isinstance(model.pipeline.encoder, NetworkEncoder):
        raise RadioprintError(f"{name}: is an {model.method} model, which has no network to distil. Use it as it is.")
    if method not in ("auto", model.method) or window not in (None, model.pipeline.front_end.width):
        raise RadioprintError(
            f"{name}: a student has its teacher's method and window. Leave out --method and --window."
        )
    return model


def check_radios(teacher: Model, devices: tuple[str, ...]) -> str:
    """Refuse data of other radios than the teacher's. Returns what to call the teacher in a message."""
    name = teacher.path or "The teacher"
    if teacher.devices != devices:
        raise RadioprintError(
            f"{name}: knows {', '.join(teacher.devices)}, but the data holds {', '.join(devices)}. "
            "Distil it on captures of its own radios."
        )
    return name

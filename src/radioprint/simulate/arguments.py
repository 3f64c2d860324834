"""What the I/Q and CSI simulators do with their arguments: check them, and turn the seed into random streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from radioprint.errors import RadioprintError


def check_arguments(seed: int, **counts: int) -> None:
    """Refuse a negative seed and any count under 1."""
    if seed < 0:
        raise RadioprintError(f"The seed is {seed}, and a seed cannot be negative. Use 0 or more.")
    for name, count in counts.items():
        if count < 1:
            raise RadioprintError(f"The number of {name} is {count}, which leaves nothing to simulate. Use 1 or more.")


def stream(seed: int, *key: int) -> np.random.Generator:
    """The generator for one radio, session or recording. It depends on its key alone, not on what else is drawn."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@contextmanager
def empty_folder(folder: str | PathLike[str]) -> Iterator[Path]:
    """Give a folder that holds nothing of the user's, and explain any failure to write in it."""
    root = Path(folder)
    try:
        if root.exists() and not root.is_dir():
            raise RadioprintError(f"{root}: this is a file, not a folder. Name a new or empty folder.")
        if root.exists() and any(root.iterdir()):
            raise RadioprintError(f"{root}: the folder is not empty, so nothing was written. Name a new or empty one.")
        yield root
    except OSError as error:
        raise RadioprintError(
            f"{root}: cannot write here ({error.strerror or error}). Name a writable folder on a disk with free space."
        ) from error


def take_path(root: Path, session: str, device: str, take: int) -> Path:
    """The path of one recording, without its extension. Its folder is created."""
    folder = root / session / device
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"take{take}"


def device_name(number: int) -> str:
    """The label of the radio with this number, counted from 1."""
    return f"radio{number:02d}"

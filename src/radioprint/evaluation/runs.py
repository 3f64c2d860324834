"""What one model did on one set of labelled captures, and its file."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.files import write_whole

DECISION = np.dtype(
    [
        ("truth", np.int32),  # the place in known + unknown
        ("nearest", np.int32),
        ("score", np.float64),
        ("p_value", np.float64),
        ("accepted", np.bool_),
        ("session", np.int32),
        ("same_session", np.bool_),
        ("new_frequency", np.bool_),  # of a known radio, which was not enrolled on it
    ]
)
MAIN = "main"


@dataclass(frozen=True, kw_only=True)
class Run:
    method: str
    draw: int
    known: tuple[str, ...]
    unknown: tuple[str, ...]
    sessions: tuple[str | None, ...] = ()
    error: str | None = None
    train_seconds: float | None = None
    windows_per_second: float | None = None
    decisions: dict[str, NDArray[Any]] = field(default_factory=dict)
    """`DECISION` records under `MAIN`, "fused N" and "noise DB"."""
    pictures: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The points of the figures that need the model itself."""


def save_run(run: Run, path: Path) -> None:
    plain = {key: value for key, value in vars(run).items() if not isinstance(value, dict)}
    arrays: dict[str, Any] = {
        f"{part}/{k}": v for part in ("decisions", "pictures") for k, v in vars(run)[part].items()
    }
    content = io.BytesIO()
    np.savez_compressed(content, run=json.dumps(plain), **arrays)
    write_whole(path, content.getvalue())


def load_run(path: Path) -> Run | None:
    """None if there is no whole run at the path, so that it is made again."""
    try:
        with np.load(path) as stored:
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(str(stored["run"])).items()
            }
            for part in ("decisions", "pictures"):
                fields[part] = {key.split("/")[1]: stored[key] for key in stored if key.startswith(part)}
        return Run(**fields)
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        return None

"""The DeepCRF data set: MATLAB v7.3 files with `CSI` of subcarriers × chains × frames, labelled by their names."""

import re
from collections.abc import Generator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.arrays import array_capture
from radioprint.capture.frames import CsiCapture
from radioprint.capture.limits import check_unpacked
from radioprint.errors import RadioprintError

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError)
_TONES = 52
_PLACES = ("d3", "d10", "d12", "d16", "p1", "p2", "p3", "outdoor", "mobilenlos")
_CARD = re.compile(r"(?:mt7601|mt7612|rt3070|8811cu|8821cu|rt8822|ar9271|ax200)c\d+|ux3h|xdn6000h|esp32c5")
_PLACE = re.compile(rf"(?<![a-z])({'|'.join(_PLACES)})(?!\d)")


def open_deepcrf(path: str, head: bytes, bandwidth: int | None) -> CsiCapture | None:
    """Open `path` if it is an HDF5 file with a variable `CSI`."""
    if _HDF5 not in (head[:8], head[512:520]):
        return None
    import h5py

    try:
        with h5py.File(path, "r") as file:
            variable = file.get("CSI")
            if not isinstance(variable, h5py.Dataset):
                return None
            stored: tuple[int, ...] = tuple(variable.shape or [])
            dtype, chunk = variable.dtype, variable.chunks or ()
    except _HDF5_ERRORS:
        return None
    if len(stored) not in (2, 3) or _TONES not in (stored[0], stored[-1]):
        raise RadioprintError(
            f"{path}: `CSI` has size {stored[::-1]}, not {_TONES} subcarriers × chains × frames. "
            "Save other CSI as `csi` in an .npz file, frames first."
        )
    check_unpacked(path, max(prod(stored), prod(chunk)) * dtype.itemsize)
    frames_first = stored[-1] == _TONES  # as MATLAB stores it; a file written from Python can have the axes reversed
    in_parts = dtype.names == ("real", "imag")

    def slices(step: int) -> Generator[NDArray[Any], None, None]:
        try:
            with h5py.File(path, "r") as file:
                for start in range(0, stored[0 if frames_first else -1], step):
                    span = slice(start, start + step)
                    values = file["CSI"][span] if frames_first else file["CSI"][..., span].T
                    with np.errstate(over="ignore", invalid="ignore"):
                        values = values["real"] + 1j * values["imag"] if in_parts else values
                    yield values
        except _HDF5_ERRORS as error:
            raise RadioprintError(f"{path}: cannot read `CSI` ({error}). Copy or download the file again.") from error

    shape = stored if frames_first else stored[::-1]
    capture = array_capture(
        path, "DeepCRF", shape, np.dtype(complex) if in_parts else dtype, slices, bandwidth=bandwidth
    )
    name = Path(path).stem.lower()
    card, places = _CARD.search(name), _PLACE.findall(_CARD.sub("_", name))
    session = f"P{_PLACES.index(places[-1]) + 1}" if card and places else None
    return replace(capture, device=card[0] if card else None, session=session)

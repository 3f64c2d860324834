"""WiSig's compact subsets: a pickle of nested lists of arrays, read without letting it run code."""

import itertools
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radioprint.capture.iq.arrays import Variable, from_variable
from radioprint.capture.limits import check_whole
from radioprint.capture.recording import Label, Recording
from radioprint.errors import RadioprintError

SAMPLE_RATE = 25e6
_KEYS = ("tx_list", "rx_list", "capture_date_list", "equalized_list", "data")
_ALLOWED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),  # how protocol 2 holds bytes
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only lists and arrays are allowed")
        return super().find_class(module, name)


def open_wisig(name: str) -> Recording:
    """Each transmitter, receiver and day is one part. A session is a day, or a receiver if there is one day."""
    check_whole(name, Path(name).stat().st_size, "a WiSig file", "Save its arrays as .npy files.", most=8 << 30)
    try:
        with Path(name).open("rb") as file:
            content = _ArraysOnly(file).load()
    except (pickle.UnpicklingError, MemoryError) as error:
        raise RadioprintError(f"{name}: is not a whole WiSig file ({error}). Save other arrays as .npz.") from error
    if not isinstance(content, dict) or not all(key in content for key in _KEYS):
        raise RadioprintError(f"{name}: is not a WiSig file, which has {', '.join(_KEYS)}. Save other arrays as .npz.")
    senders, receivers, days, equalised, data = (content[key] for key in _KEYS)
    version = list(equalised).index(0) if 0 in equalised else 0  # the signal as received, where the file has it

    parts: list[Recording] = []
    labels: list[Label] = []
    for (t, sender), (r, receiver), (d, day) in itertools.product(*map(enumerate, (senders, receivers, days))):
        if len(windows := np.asarray(data[t][r][d][version])):
            part = from_variable(Variable.of(windows), name, "WiSig")
            session = str(day if len(days) > 1 else receiver)
            parts.append(replace(part, sample_rate=SAMPLE_RATE, device=str(sender), session=session))
            start = labels[-1].end if labels else 0
            labels.append(Label(start, start + part.length, str(sender)))
    if len({part.row_length for part in parts}) != 1:
        raise RadioprintError(f"{name}: holds no windows, or windows of several lengths. Download it again.")
    return Recording(
        name=name,
        format="WiSig",
        length=labels[-1].end,
        read=lambda size: (block for part in parts for block in part.read(size)),
        sample_rate=SAMPLE_RATE,
        row_length=parts[0].row_length,
        labels=tuple(labels),
        parts=tuple(parts),
    )

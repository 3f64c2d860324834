"""WiSig's compact subsets: a pickle of nested lists of arrays, read without letting it run code."""

import itertools
import math
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

from radioprint.capture.iq import array_pickle
from radioprint.capture.iq.arrays import Variable, from_variable
from radioprint.capture.limits import check_count, check_unpacked, check_whole
from radioprint.capture.recording import Label, Recording
from radioprint.errors import RadioprintError

SAMPLE_RATE = 25e6
_KEYS = ("tx_list", "rx_list", "capture_date_list", "equalized_list", "data")
MOST_PARTS = 1 << 18


def open_wisig(name: str) -> Recording:
    """Each transmitter, receiver and day is one part. A session is a day, or a receiver if there is one day."""
    check_whole(name, Path(name).stat().st_size, "a WiSig file", "Save its arrays as .npy files.", most=8 << 30)
    try:
        content = array_pickle.load(name)
    except (pickle.UnpicklingError, ValueError, MemoryError) as error:
        raise RadioprintError(f"{name}: is not a whole WiSig file ({error}). Save other arrays as .npz.") from error
    if not isinstance(content, dict) or not all(key in content for key in _KEYS):
        raise RadioprintError(f"{name}: is not a WiSig file, which has {', '.join(_KEYS)}. Save other arrays as .npz.")
    senders, receivers, days, equalised = (_names(name, key, content[key]) for key in _KEYS[:4])
    version = equalised.index(0) if 0 in equalised else 0  # the signal as received, where the file has it
    combinations = math.prod(max(1, len(names)) for names in (senders, receivers, days))
    check_count(name, combinations, MOST_PARTS, "combinations of transmitter, receiver and day", "Make a subset.")

    parts: list[Recording] = []
    labels: list[Label] = []
    size = 0
    for (t, sender), (r, receiver), (d, day) in itertools.product(*map(enumerate, (senders, receivers, days))):
        if (windows := content["data"][t][r][d][version]) != [] and windows.values.size:
            part = from_variable(Variable.of(windows.values), name, "WiSig")
            size += windows.values.nbytes
            session = str(day if len(days) > 1 else receiver)
            parts.append(replace(part, sample_rate=SAMPLE_RATE, device=str(sender), session=session))
            start = labels[-1].end if labels else 0
            labels.append(Label(start, start + part.length, str(sender)))
    if len({part.row_length for part in parts}) != 1:
        raise RadioprintError(f"{name}: holds no windows, or windows of several lengths. Download it again.")
    check_unpacked(name, size)  # a pickle can list one array many times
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


def _names(name: str, key: str, listed: Any) -> list[str | float]:
    names = listed.values.ravel().tolist() if isinstance(listed, array_pickle.Array) else listed
    if not isinstance(names, list | tuple) or not all(
        isinstance(item, str | int | float) and item != "" for item in names
    ):
        raise RadioprintError(f"{name}: is not a WiSig file, whose {key} is a list of names. Download it again.")
    return list(names)

"""The University of Liverpool's LoRa data set: HDF5 with one preamble in each row, all I and then all Q."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from radioprint.capture.iq.arrays import Variable, from_variable
from radioprint.capture.limits import check_count, check_unpacked
from radioprint.capture.recording import Label, Recording
from radioprint.errors import RadioprintError

SAMPLE_RATE, FREQUENCY = 1e6, 868.1e6
MOST_ROWS = 1_000_000


def open_lora(name: str, variables: Mapping[str, Variable]) -> Recording | None:
    """None if the variables are not laid out as this set's are."""
    data, label = variables.get("data"), variables.get("label")
    if not (data and label and data.dtype.kind == "f" and len(data.shape) == 2):
        return None
    count, length = data.shape[0], data.shape[1] // 2
    if label.shape != (1, count) or data.shape[1] != 2 * length or length < 2:
        return None
    rows = Variable((count, 2, length), data.dtype, lambda n: (part.reshape(-1, 2, length) for part in data.read(n)))
    recording = from_variable(rows, name, "Liverpool LoRa")
    check_unpacked(name, data.size)
    check_count(name, count, MOST_ROWS, "labelled rows", "Split the file.")
    numbers = next(label.read(1))[0]
    if numbers.dtype.kind not in "fiu" or not (np.abs(numbers.astype(np.float64)) < 1 << 53).all():
        raise RadioprintError(f"{name}: its `label` does not hold device numbers. Give one for each row of `data`.")
    numbers = numbers.astype(np.int64)
    heads = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 1)).tolist()
    stretches = zip(heads, [*heads[1:], count], strict=False)
    labels = tuple(Label(start * length, end * length, str(numbers[start])) for start, end in stretches)
    return replace(recording, labels=labels, sample_rate=SAMPLE_RATE, frequency=FREQUENCY)

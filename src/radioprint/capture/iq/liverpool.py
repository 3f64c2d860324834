"""The University of Liverpool's LoRa data set: HDF5 with one preamble in each row, all I and then all Q."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from radioprint.capture.iq.arrays import Variable, from_variable
from radioprint.capture.recording import Label, Recording

SAMPLE_RATE, FREQUENCY = 1e6, 868.1e6


def open_lora(name: str, variables: Mapping[str, Variable]) -> Recording | None:
    """None if the variables are not laid out as this set's are."""
    data, label = variables.get("data"), variables.get("label")
    if not (data and label and data.dtype.kind == "f" and len(data.shape) == 2):
        return None
    count, length = data.shape[0], data.shape[1] // 2
    if label.shape != (1, count) or data.shape[1] != 2 * length or length < 2:
        return None
    rows = Variable((count, 2, length), data.dtype, lambda n: (part.reshape(-1, 2, length) for part in data.read(n)))
    numbers = next(label.read(1))[0].astype(np.int64)
    heads = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 1)).tolist()
    stretches = zip(heads, [*heads[1:], count], strict=False)
    labels = tuple(Label(start * length, end * length, str(numbers[start])) for start, end in stretches)
    recording = from_variable(rows, name, "Liverpool LoRa")
    return replace(recording, labels=labels, sample_rate=SAMPLE_RATE, frequency=FREQUENCY)

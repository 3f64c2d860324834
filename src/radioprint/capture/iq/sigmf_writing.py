"""Writing the metadata of a SigMF pair."""

import itertools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from radioprint.capture.iq.sigmf import DATA, META

CF32 = np.dtype("<f4")


class Annotation(NamedTuple):
    start: int
    length: int
    label: str | None
    fields: Mapping[str, Any]
    """They go into radioprint's own namespace."""


def unused_pair(folder: Path, stem: str) -> tuple[Path, Path]:
    """The metadata and data files of the first of stem, stem-2, ... that has neither."""
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    pairs = ((folder / (name + META), folder / (name + DATA)) for name in stems)
    return next(pair for pair in pairs if not any(map(os.path.lexists, pair)))


def metadata(
    value_type: np.dtype[Any],
    sample_rate: float,
    frequency: float | None,
    description: str,
    annotations: Iterable[Annotation],
) -> bytes:
    """The content of a ``.sigmf-meta`` file."""
    order = {"<": "_le", ">": "_be", "|": ""}[value_type.str[0]]
    header = {
        "core:datatype": f"c{value_type.kind}{8 * value_type.itemsize}{order}",
        "core:sample_rate": sample_rate,
        "core:version": "1.2.0",
        "core:description": description,
        "core:extensions": [{"name": "radioprint", "version": "1.0.0", "optional": True}],
    }
    capture = {"core:sample_start": 0, **({"core:frequency": frequency} if frequency else {})}
    entries = [
        {"core:sample_start": start, "core:sample_count": length, "core:generator": "radioprint"}
        | ({"core:label": label} if label else {})
        | {f"radioprint:{name}": value for name, value in fields.items()}
        for start, length, label, fields in sorted(annotations, key=lambda annotation: annotation.start)
    ]
    return json.dumps({"global": header, "captures": [capture], "annotations": entries}, indent=1).encode()

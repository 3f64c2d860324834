"""SigMF pairs and archives, and ORACLE's early dialect.

The samples are streamed from the file, since the `sigmf` package maps or unpacks a whole recording into memory.
"""

import json
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from radioprint.capture.iq.raw import Opener, count_samples, interleaved
from radioprint.capture.recording import Label, Plain, Recording
from radioprint.errors import RadioprintError

META, DATA = ".sigmf-meta", ".sigmf-data"
MAX_METADATA_BYTES = 256 << 20
_ORACLE_NAME = re.compile(r"WiFi_air_X310_([0-9A-F]+)_(\d+ft)_run\d+", re.IGNORECASE)


def partner(path: Path, suffix: str) -> Path:
    """The other file of a pair, in whichever letter case it exists."""
    upper = path.with_suffix(suffix.upper())
    return upper if upper.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)


def open_pair(name: str) -> Recording:
    """Open a recording by its ``.sigmf-meta`` or its ``.sigmf-data`` file."""
    meta_path = _existing(name, partner(Path(name), META))
    with meta_path.open("rb") as file:
        metadata = _parse(name, file)
    dataset = metadata.get("global", {}).get("core:dataset")
    data_path = _existing(name, meta_path.with_name(Path(dataset).name) if dataset else partner(meta_path, DATA))
    return _recording(name, metadata, lambda: data_path.open("rb"), data_path.stat().st_size, data_path)


def open_archive(name: str) -> Recording:
    """Open a ``.sigmf`` archive that holds one recording."""
    with tarfile.open(name) as archive:
        members = {member.name: member for member in archive if member.isfile() and "/._" not in f"/{member.name}"}
    stems = [member.removesuffix(META) for member in members if member.endswith(META)]
    if len(stems) != 1 or stems[0] + DATA not in members:
        raise RadioprintError(f"{name}: does not hold exactly one whole recording. Unpack it and name the folder.")

    @contextmanager
    def member(suffix: str) -> Iterator[IO[bytes]]:
        with tarfile.open(name) as archive:
            file = archive.extractfile(members[stems[0] + suffix])
            assert file is not None
            yield file

    with member(META) as file:
        metadata = _parse(name, file)
    return _recording(name, metadata, lambda: member(DATA), members[stems[0] + DATA].size)


def _existing(name: str, path: Path) -> Path:
    if not path.is_file():
        raise RadioprintError(f"{name}: its other half, {path.name}, is missing. Keep both files in one folder.")
    return path


def _parse(name: str, file: IO[bytes]) -> dict[str, Any]:
    text = file.read(MAX_METADATA_BYTES + 1)
    if len(text) > MAX_METADATA_BYTES:
        raise RadioprintError(f"{name}: its metadata is over {MAX_METADATA_BYTES >> 20} MiB. Split the recording.")
    return json.loads(text)


def _value_type(name: str, datatype: str) -> np.dtype[Any]:
    match = re.fullmatch(r"([cr])([fiu])(8|16|32|64)(?:_([lb])e)?", datatype.lower())
    if match is None:
        raise RadioprintError(f"{name}: core:datatype {datatype!r} is not a SigMF type. Set it, e.g. to ci16_le.")
    if match[1] == "r":
        raise RadioprintError(f"{name}: holds real values ({datatype}), not I/Q. Record complex samples.")
    return np.dtype(f"{'>' if match[4] == 'b' else '<'}{match[2]}{int(match[3]) // 8}")


def _recording(name: str, metadata: dict[str, Any], opener: Opener, size: int, path: Path | None = None) -> Recording:
    oracle = "_metadata" in metadata
    metadata = metadata.get("_metadata", metadata)
    header, captures = metadata["global"], metadata.get("captures") or [{}]
    annotations = metadata.get("annotations") or []
    value_type = _value_type(name, header.get("core:datatype", ""))
    if oracle and size != 8 * annotations[0]["core:sample_count"]:
        value_type = np.dtype("<f8")  # ORACLE says cf32 and holds complex128
    if header.get("core:num_channels", 1) != 1:
        raise RadioprintError(f"{name}: has {header['core:num_channels']} channels. Save each as its own recording.")
    frequencies = {capture.get("core:frequency", capture.get("frequency")) for capture in captures} - {None}
    if len(frequencies) > 1 or any(capture.get("core:header_bytes") for capture in captures[1:]):
        raise RadioprintError(f"{name}: is retuned or has a header part-way. Save each capture as its own recording.")

    offset = int(captures[0].get("core:header_bytes", 0))
    length = count_samples(name, max(0, size - offset - int(header.get("core:trailing_bytes", 0))), value_type)
    first = int(header.get("core:offset", 0))
    labels = []
    for annotation in annotations:
        start = int(annotation["core:sample_start"]) - first
        end = start + int(annotation.get("core:sample_count", max(0, length - start)))
        if end > length:
            raise RadioprintError(
                f"{name}: is cut off: its metadata describes {end} samples and the data has {length}. Copy it again."
            )
        if device := str(annotation.get("core:label") or "").strip():
            labels.append(Label(start, end, device))

    named = _ORACLE_NAME.match(Path(name).name)
    sample_rate = header.get("core:sample_rate")
    return Recording(
        name=name,
        format="oracle" if oracle else "sigmf",
        length=length,
        read=interleaved(opener, value_type, length, offset),
        sample_rate=None if sample_rate is None else float(sample_rate),
        frequency=float(frequencies.pop()) if frequencies else None,
        labels=tuple(sorted(labels)),
        plain=Plain(path, value_type) if path and size == 2 * length * value_type.itemsize else None,
        device=named[1] if named else None,
        session=named[2] if named else None,
    )

"""SigMF pairs and archives, and ORACLE's early dialect.

The samples are streamed from the file, since the `sigmf` package maps or unpacks a whole recording into memory.
"""

import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from radioprint.capture.iq.raw import Opener, check_type, count_samples, interleaved
from radioprint.capture.iq.sigmf_metadata import Metadata
from radioprint.capture.limits import MOST_MEMBERS, check_members, check_unpacked
from radioprint.capture.recording import Plain, Recording
from radioprint.errors import RadioprintError

META, DATA = ".sigmf-meta", ".sigmf-data"
_ORACLE_NAME = re.compile(r"WiFi_air_X310_([0-9A-F]+)_(\d+ft)_run\d+", re.IGNORECASE)


def partner(path: Path, suffix: str) -> Path:
    """The other file of a pair, in whichever letter case it exists."""
    upper = path.with_suffix(suffix.upper())
    return upper if upper.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)


def read_metadata(name: str) -> Metadata:
    """Of the pair that has this file."""
    path = _existing(name, partner(Path(name), META))
    with path.open("rb") as file:
        return Metadata(name, file, path.stat().st_size)


def open_pair(name: str) -> Recording:
    """Open a recording by its ``.sigmf-meta`` or its ``.sigmf-data`` file."""
    metadata = read_metadata(name)
    path = Path(name).parent / metadata.dataset if metadata.dataset else partner(Path(name), DATA)
    if metadata.header.get("core:metadata_only") is True and not os.path.isfile(path):  # noqa: PTH113
        raise RadioprintError(f"{name}: is metadata only, with no samples. Name a whole recording.")
    return _recording(name, metadata, lambda: path.open("rb"), _existing(name, path).stat().st_size, path)


def open_archive(name: str) -> Recording:
    """Open a ``.sigmf`` archive that holds one recording."""
    try:
        with tarfile.open(name, "r:") as archive:
            listed = list(islice(archive, MOST_MEMBERS + 1))
    except tarfile.ReadError as error:
        raise RadioprintError(f"{name}: is cut off or compressed ({error}). Copy it again, or unpack it.") from error
    check_members(name, len(listed))
    members = {member.name: member for member in listed if member.isfile() and "/._" not in f"/{member.name}"}
    stems = [member.removesuffix(META) for member in members if member.endswith(META)]
    if len(stems) != 1 or stems[0] + DATA not in members:
        raise RadioprintError(f"{name}: does not hold exactly one whole recording. Unpack it and name the folder.")
    sizes = {suffix: max(0, members[stems[0] + suffix].size) for suffix in (META, DATA)}
    check_unpacked(name, sum(sizes.values()))

    @contextmanager
    def member(suffix: str) -> Iterator[IO[bytes]]:
        with tarfile.open(name, "r:") as archive:
            file = archive.extractfile(members[stems[0] + suffix])
            assert file is not None
            yield file

    with member(META) as file:
        metadata = Metadata(name, file, sizes[META])
    return _recording(name, metadata, lambda: member(DATA), sizes[DATA])


def _existing(name: str, path: Path) -> Path:
    if not os.path.isfile(path):  # noqa: PTH113 - Path's raises for a name that is too long
        raise RadioprintError(f"{name}: its other half, {path.name}, is missing. Keep both files in one folder.")
    return path


def _recording(name: str, metadata: Metadata, opener: Opener, size: int, path: Path | None = None) -> Recording:
    header, value_type, frequency = metadata.header, metadata.value_type(), metadata.frequency()
    if metadata.oracle and size != 8 * metadata.count((metadata.annotations or [{}])[0], "core:sample_count"):
        value_type = np.dtype("<f8")  # ORACLE says cf32 and holds complex128
    offset = min(size, metadata.count(metadata.captures[0], "core:header_bytes", 0))
    length = count_samples(name, max(0, size - offset - metadata.count(header, "core:trailing_bytes", 0)), value_type)
    check_type(name, opener, value_type, length, offset)
    metadata.warn_of_extensions()
    named = _ORACLE_NAME.match(Path(name).name)
    return Recording(
        name=name,
        format="oracle" if metadata.oracle else "sigmf",
        length=length,
        read=interleaved(opener, value_type, length, offset),
        sample_rate=metadata.number(header, "core:sample_rate"),
        frequency=frequency,
        labels=metadata.labels(length),
        plain=Plain(path, value_type) if path and size == 2 * length * value_type.itemsize else None,
        device=named[1] if named else None,
        session=named[2] if named else None,
    )

"""NumPy archives with a `csi` array, and optionally `subcarriers` and `frequency`."""

import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.arrays import array_capture
from radioprint.capture.frames import CsiCapture
from radioprint.capture.limits import check_members, check_unpacked, check_whole
from radioprint.capture.npy import Header, read_header
from radioprint.errors import RadioprintError


def open_npz(path: str, head: bytes, bandwidth: int | None) -> CsiCapture | None:
    """Open `path` if it is an archive that holds CSI."""
    if not head.startswith(b"PK\x03\x04"):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.lower(): name for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        if head[30:37] != b"csi.npy":
            return None
        members = {"csi.npy": "csi.npy"}  # opening it reports the damage
    if "csi.npy" not in members:
        return None
    check_members(path, len(members))
    with _array(path, members["csi.npy"]) as (_, header):
        shape, by_columns, dtype = header

    def slices(step: int) -> Generator[NDArray[Any], None, None]:
        with _array(path, members["csi.npy"]) as (stream, _):
            whole = np.frombuffer(stream.read(header.size), dtype).reshape(shape, order="F") if by_columns else None
            for start in range(0, shape[0], step):
                size = (min(step, shape[0] - start), *shape[1:])
                if whole is None:
                    yield np.frombuffer(stream.read(prod(size) * dtype.itemsize), dtype).reshape(size)
                else:
                    yield whole[start : start + step]

    def optional(member: str) -> NDArray[Any] | None:
        if member not in members:
            return None
        with _array(path, members[member]) as (stream, found):
            check_whole(path, found.size, member, "Split the capture.", most=1 << 30)
            return np.frombuffer(stream.read(found.size), found.dtype)

    subcarriers, frequency = optional("subcarriers.npy"), optional("frequency.npy")
    return array_capture(
        path, "CSI array", shape, dtype, slices, subcarriers=subcarriers, frequency=frequency, bandwidth=bandwidth
    )


@contextmanager
def _array(path: str, member: str) -> Iterator[tuple[IO[bytes], Header]]:
    """A member's stream at its first value, and its header."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            size = archive.getinfo(member).file_size
            check_unpacked(path, size)
            yield stream, read_header(path, stream, size)
    except RadioprintError:
        raise
    except Exception as error:  # zipfile, its decompressors and NumPy's header parser share no narrower type
        raise RadioprintError(f"{path}: cannot read {member} ({error}). Copy or save the archive again.") from error

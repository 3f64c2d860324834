"""NumPy, MATLAB and HDF5 files."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from radioprint.capture.iq.arrays import Variable, from_variable, pick_samples, tuning_in_variables
from radioprint.capture.iq.liverpool import open_lora
from radioprint.capture.iq.names import tuning_in_name
from radioprint.capture.iq.raw import Opener
from radioprint.capture.limits import BY_ROWS, check_whole
from radioprint.capture.recording import Recording
from radioprint.errors import RadioprintError


def open_npy(name: str) -> Recording:
    path = Path(name)
    return _recording(name, "npy", {"array": _npy(name, lambda: path.open("rb"), path.stat().st_size)})


def open_npz(name: str) -> Recording:
    @contextmanager
    def member(info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(name) as archive, archive.open(info) as file:
            yield file

    with zipfile.ZipFile(name) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
    return _recording(name, "npz", {k: _npy(name, partial(member, v), v.file_size) for k, v in members.items()})


def open_hdf5(name: str) -> Recording:
    variables = _hdf5(name, matlab=False)
    return open_lora(name, variables) or _recording(name, "hdf5", variables)


def open_mat(name: str) -> Recording:
    import h5py

    if h5py.is_hdf5(name):
        return _recording(name, "mat", _hdf5(name, matlab=True))
    from scipy.io import loadmat, whosmat

    def reloading(key: str, found: Variable) -> Variable:
        """Before v7.3, a variable can only be read whole. It is let go between readings."""
        return replace(found, read=lambda items: Variable.of(loadmat(name, squeeze_me=True)[key]).read(items))

    size = sum(math.prod(shape) * (16 if kind == "double" else 8) for _, shape, kind in whosmat(name))
    check_whole(name, size, "a MATLAB file before v7.3", "Save it with -v7.3, which is read in blocks.")
    loaded = {key: Variable.of(value) for key, value in loadmat(name, squeeze_me=True).items() if key[0] != "_"}
    return _recording(name, "mat", {key: reloading(key, v) if v.holds_iq else v for key, v in loaded.items()})


def _recording(name: str, format: str, variables: dict[str, Variable]) -> Recording:
    saved, named = tuning_in_variables(variables), tuning_in_name(Path(name).stem)
    recording = from_variable(pick_samples(variables, name), name, format)
    return replace(recording, frequency=saved[0] or named[0], sample_rate=saved[1] or named[1])


def _npy(name: str, opener: Opener, size: int) -> Variable:
    with opener() as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        offset = file.tell()
    shape = shape or (1,)
    if not dtype.hasobject and size < offset + math.prod(shape) * dtype.itemsize:
        raise RadioprintError(f"{name}: is cut off: it is too short for its array of shape {shape}. Copy it again.")
    if by_columns:
        check_whole(name, size, "an array in Fortran order", BY_ROWS)

    def read(items: int) -> Iterator[NDArray[Any]]:
        with opener() as file:
            if by_columns:
                yield from Variable.of(npy.read_array(file)).read(items)
                return
            file.seek(offset)
            for _ in range(0, shape[0], items):
                chunk = file.read(items * math.prod(shape[1:]) * dtype.itemsize)
                yield np.frombuffer(chunk, dtype).reshape(-1, *shape[1:])

    return Variable(shape, dtype, read)


def _hdf5(name: str, *, matlab: bool) -> dict[str, Variable]:
    import h5py

    variables: dict[str, Variable] = {}

    def visit(key: str, item: Any) -> None:
        variables.update({f"{key}/{k}": Variable.of(np.asarray(v)) for k, v in item.attrs.items() if np.isscalar(v)})
        if isinstance(item, h5py.Dataset) and item.shape == ():
            variables[key] = Variable.of(np.asarray(item[()]))
        elif isinstance(item, h5py.Dataset) and item.shape:
            variables[key] = _dataset(name, item, matlab=matlab)

    with h5py.File(name) as file:
        visit("", file)
        file.visititems(visit)
    return variables


def _dataset(name: str, dataset: Any, *, matlab: bool) -> Variable:
    import h5py

    key, stored = dataset.name, dataset.shape
    parts = dataset.dtype.names if dataset.dtype.names in (("real", "imag"), ("re", "im"), ("r", "i")) else None
    # MATLAB stores its axes in reverse, and a vector as a matrix.
    shape = tuple(n for n in stored[::-1] if n != 1) or (1,) if matlab else stored
    axis = max((i for i, n in enumerate(stored) if n != 1), default=0) if matlab else 0

    def read(items: int) -> Iterator[NDArray[Any]]:
        with h5py.File(name) as file:
            for start in range(0, shape[0], items):
                block = file[key][(slice(None),) * axis + (slice(start, start + items),)]
                block = block[parts[0]] + 1j * block[parts[1]] if parts else block
                yield block.T.reshape(-1, *shape[1:]) if matlab else block

    return Variable(shape, np.dtype(np.complex64) if parts else dataset.dtype, read)

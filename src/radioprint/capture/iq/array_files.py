"""NumPy, MATLAB and HDF5 files."""

import itertools
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import to_complex
from radioprint.capture.iq.arrays import Variable, from_variable, pick_samples, tuning_in_variables
from radioprint.capture.iq.liverpool import open_lora
from radioprint.capture.iq.matlab_check import check_arrays
from radioprint.capture.iq.names import tuning_in_name
from radioprint.capture.iq.raw import Opener
from radioprint.capture.limits import check_members, check_unpacked, check_whole
from radioprint.capture.npy import read_header
from radioprint.capture.recording import Recording

_MATLAB_NUMBERS = ("double", "single", "int", "uint")


def open_npy(name: str) -> Recording:
    path = Path(name)
    with path.open("rb") as file:
        return _recording(name, "npy", {"array": _npy(name, file, path.stat().st_size, lambda: path.open("rb"))})


def open_npz(name: str) -> Recording:
    @contextmanager
    def member(info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(name) as archive, archive.open(info) as file:
            yield file

    variables = {}
    with zipfile.ZipFile(name) as archive:
        check_members(name, len(archive.infolist()))
        check_unpacked(name, sum(info.file_size for info in archive.infolist()))
        for info in archive.infolist():
            if info.filename.endswith(".npy"):
                with archive.open(info) as file:
                    variables[info.filename[:-4]] = _npy(name, file, info.file_size, partial(member, info))
    return _recording(name, "npz", variables)


def open_hdf5(name: str) -> Recording:
    variables = _hdf5(name, matlab=False)
    return open_lora(name, variables) or _recording(name, "hdf5", variables)


def open_mat(name: str) -> Recording:
    import h5py

    if h5py.is_hdf5(name):
        return _recording(name, "mat", _hdf5(name, matlab=True))
    from scipy.io import loadmat, whosmat

    def load(keys: list[str]) -> dict[str, Variable]:
        loaded = loadmat(name, squeeze_me=True, variable_names=keys)
        return {key: Variable.of(value) for key, value in loaded.items() if key in keys}

    def reloading(key: str, found: Variable) -> Variable:
        """Before v7.3, a variable can only be read whole. It is let go between readings."""
        return replace(found, read=lambda items: load([key])[key].read(items))

    listed = whosmat(name)
    check_members(name, len(listed))
    numbers = [(key, shape, kind) for key, shape, kind in listed if kind.startswith(_MATLAB_NUMBERS)]
    size = sum(math.prod(shape) * (16 if kind == "double" else 8) for _, shape, kind in numbers)
    check_whole(name, size, "a MATLAB file before v7.3", "Save it with -v7.3, which is read in blocks.")
    check_arrays(name, 2 * size)  # the imaginary parts of 64-bit integers are not in `size`
    # Cells and structures do not say how large they are, so they are only named.
    variables = {key: Variable(shape, np.dtype(object), lambda _: iter(())) for key, shape, _ in listed}
    variables |= load([key for key, _, _ in numbers])
    return _recording(name, "mat", {key: reloading(key, v) if v.holds_iq else v for key, v in variables.items()})


def _recording(name: str, format: str, variables: dict[str, Variable]) -> Recording:
    saved, named = tuning_in_variables(variables), tuning_in_name(Path(name).stem)
    samples = pick_samples(variables, name)
    recording = from_variable(samples, name, format)
    check_unpacked(name, samples.size)
    return replace(recording, frequency=saved[0] or named[0], sample_rate=saved[1] or named[1])


def _npy(name: str, opened: IO[bytes], size: int, opener: Opener) -> Variable:
    header, offset = read_header(name, opened, size), opened.tell()
    shape, dtype = header.shape or (1,), header.dtype

    def read(items: int) -> Iterator[NDArray[Any]]:
        with opener() as file:
            file.seek(offset)
            if header.by_columns:
                yield from Variable.of(np.frombuffer(file.read(header.size), dtype).reshape(shape, order="F")).read(
                    items
                )
                return
            for start in range(0, shape[0], items):
                chunk = file.read(min(items, shape[0] - start) * math.prod(shape[1:]) * dtype.itemsize)
                yield np.frombuffer(chunk, dtype).reshape(-1, *shape[1:])

    return Variable(shape, dtype, read)


def _hdf5(name: str, *, matlab: bool) -> dict[str, Variable]:
    import h5py

    variables: dict[str, Variable] = {}
    visited = itertools.count()

    def visit(key: str, item: Any) -> None:
        check_members(name, next(visited))
        for attribute in item.attrs:
            if _is_number(item.attrs.get_id(attribute)):
                variables[f"{key}/{attribute}"] = Variable.of(np.asarray(item.attrs[attribute]))
        if isinstance(item, h5py.Dataset) and _is_number(item):
            variables[key] = Variable.of(np.asarray(item[()]))
        elif isinstance(item, h5py.Dataset) and item.shape:
            variables[key] = _dataset(name, item, matlab=matlab)

    with h5py.File(name) as file:
        visit("", file)
        file.visititems(visit)
    return variables


def _is_number(item: Any) -> bool:
    return item.shape in ((), (1,)) and item.dtype.kind in "fiu"


def _dataset(name: str, dataset: Any, *, matlab: bool) -> Variable:
    import h5py

    key, stored, dtype = dataset.name, dataset.shape, dataset.dtype
    parts = dtype.names if dtype.names in (("real", "imag"), ("re", "im"), ("r", "i")) else None
    # MATLAB stores its axes in reverse, and a vector as a matrix.
    shape = tuple(n for n in stored[::-1] if n != 1) or (1,) if matlab else stored
    axis = max((i for i, n in enumerate(stored) if n != 1), default=0) if matlab else 0

    def read(items: int) -> Iterator[NDArray[Any]]:
        with h5py.File(name) as file:
            check_unpacked(name, math.prod(file[key].chunks or ()) * dtype.itemsize)  # a chunk is unpacked whole
            for start in range(0, shape[0], items):
                block = file[key][(slice(None),) * axis + (slice(start, start + items),)]
                with np.errstate(over="ignore", invalid="ignore"):
                    block = to_complex(block[parts[0]], block[parts[1]]) if parts else block
                yield block.T.reshape(-1, *shape[1:]) if matlab else block

    return Variable(shape, np.dtype(np.complex64) if parts else dtype, read)

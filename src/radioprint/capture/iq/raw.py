"""Interleaved I and Q values with no header: the heart of most formats."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.iq.names import tuning_in_name
from radioprint.capture.recording import Plain, Recording, Samples
from radioprint.errors import RadioprintError

SAMPLE_TYPES = {"cu8": "u1", "cs8": "i1", "cu16": "<u2", "cs16": "<i2", "cs32": "<i4", "cf32": "<f4", "cf64": "<f8"}

# URH counts the bits of I and Q together, so its "16" is eight bits each.
EXTENSIONS = {f".{name}": name for name in SAMPLE_TYPES} | {
    ".data": "cu8",
    ".complex16u": "cu8",
    ".complex16s": "cs8",
    ".complex32u": "cu16",
    ".complex32s": "cs16",
    ".cfile": "cf32",
    ".complex": "cf32",
}
UNTYPED_EXTENSIONS = {".iq", ".bin", ".dat", ".raw"}
_FEWEST_JUDGED, _JUDGED_BYTES = 1 << 12, 1 << 15

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def sample_type(name: str) -> str:
    """Resolve what a user may call a sample type: ``cs16``, SigMF's ``ci16_le``, or an extension."""
    known = EXTENSIONS.get("." + name.lower().lstrip(".").removesuffix("_le").replace("ci", "cs"))
    if known is None:
        raise RadioprintError(f"{name!r} is not a sample format. Use one of {', '.join(SAMPLE_TYPES)}.")
    return known


def to_samples(values: NDArray[Any], copy: bool = True) -> Samples:
    """Turn interleaved values into complex samples. Integers get a full scale of 1. Only float32 needs no `copy`."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float32, copy=copy)
    half_range = 2.0 ** (8 * values.dtype.itemsize - 1)
    if values.dtype.kind == "u":
        floats -= half_range - 0.5
    if values.dtype.kind != "f":
        floats *= 1 / half_range
    return floats.view(np.complex64)


def count_samples(name: str, size: int, value_type: np.dtype[Any]) -> int:
    """The number of samples in `size` bytes, which must be whole."""
    length, spare = divmod(size, 2 * value_type.itemsize)
    if spare:
        raise RadioprintError(
            f"{name}: ends in the middle of a sample ({size} bytes, {2 * value_type.itemsize} to a sample), so it is "
            "cut off or has another format. Copy it again, or check its format."
        )
    return length


def check_type(name: str, opener: Opener, value_type: np.dtype[Any], length: int, offset: int = 0) -> None:
    """Refuse a file whose first bytes plainly are another type. Integers of another width cannot be told so."""
    with opener() as file:
        file.seek(offset)
        head = file.read(min(_JUDGED_BYTES, 2 * length * value_type.itemsize))
    if len(head) < _FEWEST_JUDGED:
        return
    if value_type.kind == "f":
        # Other bytes give floats of every magnitude at once, which no signal has at any gain.
        sizes = _magnitudes(head, value_type)
        wrong = bool(min(np.mean(~(sizes < 1e15)), np.mean((sizes > 0) & (sizes < 1e-15))) > 0.05)
    else:
        # Integers are not floats of both signs and a usual size, unless they are so at any alignment.
        usual = [np.mean((s > 1e-9) & (s < 1e6)) for s in (_magnitudes(head[at:], np.dtype("<f4")) for at in (0, 2))]
        signs = np.mean(np.frombuffer(head, "i1")[3::4] < 0)
        wrong = value_type.itemsize < 4 and bool(usual[0] > 0.98 and usual[1] < 0.5 and 0.2 < signs < 0.8)
    if wrong:
        stated = f"{8 * value_type.itemsize}-bit {'floats' if value_type.kind == 'f' else 'integers'}"
        raise RadioprintError(
            f"{name}: its values are not the {stated} that its sample type says. Correct the extension, --format or "
            "core:datatype."
        )


def _magnitudes(content: bytes, value_type: np.dtype[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.abs(np.frombuffer(content, value_type, len(content) // value_type.itemsize).astype(np.float64))


def interleaved(
    opener: Opener, value_type: np.dtype[Any], length: int, offset: int = 0
) -> Callable[[int], Iterator[Samples]]:
    """A `Recording.read` for `length` samples that start `offset` bytes into a file."""

    def read(block_size: int) -> Iterator[Samples]:
        with opener() as file:
            file.seek(offset)
            for start in range(0, length, block_size):
                values = 2 * min(block_size, length - start)
                yield to_samples(np.frombuffer(file.read(values * value_type.itemsize), value_type, values))

    return read


def type_in_name(path: Path) -> str | None:
    """The sample type that a file's name states."""
    return "cf32" if path.name.lower().endswith("_fc.raw") else EXTENSIONS.get(path.suffix.lower())


def open_raw(name: str, format: str) -> Recording:
    """Open a headerless file of one of `SAMPLE_TYPES`."""
    path, value_type = Path(name), np.dtype(SAMPLE_TYPES[format])
    length = count_samples(name, path.stat().st_size, value_type)
    check_type(name, lambda: path.open("rb"), value_type, length)
    frequency, sample_rate = tuning_in_name(path.stem)
    read = interleaved(lambda: path.open("rb"), value_type, length)
    return Recording(
        name=name,
        format=format,
        length=length,
        read=read,
        sample_rate=sample_rate,
        frequency=frequency,
        plain=Plain(path, value_type),
    )

"""From a path to a capture: the table of formats, and the checks that they share."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi import open_csi
from radioprint.capture.frames import CsiCapture
from radioprint.capture.iq import array_files, arrays, raw, sigmf, wav, wisig
from radioprint.capture.recording import Recording
from radioprint.errors import RadioprintError

Capture = Recording | CsiCapture
_In = TypeVar("_In")
_Out = TypeVar("_Out")
log = logging.getLogger(__name__)

READERS: dict[str, Callable[[str], Recording]] = {
    sigmf.META: sigmf.open_pair,
    sigmf.DATA: sigmf.open_pair,
    ".sigmf": sigmf.open_archive,
    ".wav": wav.open_wav,
    ".npy": array_files.open_npy,
    ".npz": array_files.open_npz,
    ".mat": array_files.open_mat,
    ".h5": array_files.open_hdf5,
    ".hdf5": array_files.open_hdf5,
    ".pkl": wisig.open_wisig,
    ".pickle": wisig.open_wisig,
}
_EITHER_KIND = {".npz", ".mat"}
TEXT = (".txt", ".log", ".csv", ".tsv")
_REMEDIES = {
    **dict.fromkeys((".gz", ".xz", ".bz2", ".zst", ".zip", ".7z", ".tar", ".tgz"), "is packed. Unpack it first."),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is a spreadsheet. Save it as 'CSV UTF-8'."),
    **dict.fromkeys(
        TEXT,
        "is not an ESP32 log, whose lines have CSI_DATA, the sender's address and a list in brackets, in that order.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user supplies for files that do not say it."""

    format: str | None = None
    sample_rate: float | None = None
    bandwidth: int | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            raw.sample_type(self.format)
        if self.sample_rate is not None and not (
            isinstance(self.sample_rate, Real) and 0 < self.sample_rate < math.inf
        ):
            raise RadioprintError(f"A sample rate of {self.sample_rate!r} is impossible. Give a positive number.")


def open_capture(name: str, hints: Hints) -> Capture:
    """Open an I/Q recording or a CSI capture, reading only its header."""
    with explained(name):
        if Path(name).stat().st_size == 0:
            raise RadioprintError(f"{name}: is empty. Record or copy it again.")
        capture = _dispatch(name, hints)
    if isinstance(capture, CsiCapture):
        return replace(capture, read=_guarded(name, capture.read))
    return _checked(replace(capture, read=_guarded(name, capture.read)), hints)


def as_array(data: object) -> NDArray[Any]:
    """Numbers that the user gave in place of a path."""
    with suppress(ValueError):
        if (array := np.asarray(data)).dtype.kind in "iufc":
            return array
    raise RadioprintError("The data is neither a path nor an array of numbers. Give one path, or rows of one length.")


def array_recording(array: NDArray[Any], hints: Hints) -> Recording:
    """Wrap I/Q samples that are already in memory."""
    return _checked(arrays.from_variable(arrays.Variable.of(array), "array", "array"), hints)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to read a file into a message for its user."""
    try:
        yield
    except FileNotFoundError as error:
        raise RadioprintError(f"{name}: does not exist. Check the path.") from error
    except OSError as error:
        reason = error.strerror or error
        raise RadioprintError(f"{name}: cannot be read ({reason}). Check that it is whole and readable.") from error
    except (RadioprintError, ModuleNotFoundError):
        raise
    except Exception as error:  # on a damaged file, the libraries raise many types with no narrower base
        raise RadioprintError(
            f"{name}: is damaged, cut off or not what its name says ({type(error).__name__}: {error}). "
            "Copy or save it again."
        ) from error


def _dispatch(name: str, hints: Hints) -> Capture:
    suffix, stated = Path(name).suffix.lower(), raw.type_in_name(Path(name))
    given = raw.sample_type(hints.format) if hints.format else None
    if stated:
        if given not in (None, stated):
            log.warning("%s: read as %s, which its name says; --format is for files that do not say.", name, stated)
        return raw.open_raw(name, stated)
    if (suffix in _EITHER_KIND or suffix not in READERS) and (csi := open_csi(name, bandwidth=hints.bandwidth)):
        return csi
    if suffix in READERS:
        return READERS[suffix](name)
    if given:
        return raw.open_raw(name, given)
    if suffix in _REMEDIES:
        raise RadioprintError(f"{name}: {_REMEDIES[suffix]}")
    cause = "its name does not say the sample type" if suffix in raw.UNTYPED_EXTENSIONS else "is not a known format"
    raise RadioprintError(f"{name}: {cause}. For raw I/Q, give --format ({', '.join(raw.SAMPLE_TYPES)}) and --rate.")


def _checked(recording: Recording, hints: Hints) -> Recording:
    name, stated = recording.name, recording.sample_rate
    if recording.length == 0:
        raise RadioprintError(f"{name}: holds no samples. Record or copy it again.")
    if stated is not None and not 0 < stated < math.inf:
        raise RadioprintError(f"{name}: states an impossible sample rate, {stated}. Correct it.")
    if stated and hints.sample_rate and not math.isclose(stated, hints.sample_rate, rel_tol=1e-6):
        raise RadioprintError(
            f"{name}: states a rate of {stated:.10g} S/s, but {hints.sample_rate:.10g} was given. Leave out --rate, "
            "or correct the file."
        )
    frequency = recording.frequency if recording.frequency and math.isfinite(recording.frequency) else None
    return replace(recording, sample_rate=stated or hints.sample_rate, frequency=frequency)


def _guarded(name: str, read: Callable[[_In], Iterator[_Out]]) -> Callable[[_In], Iterator[_Out]]:
    def guarded(argument: _In) -> Iterator[_Out]:
        with explained(name):
            yield from read(argument)

    return guarded

"""From what the user names to a source, and to what its samples are."""

import io
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from radioprint.capture.csi.formats import CONTAINERS
from radioprint.capture.iq import raw
from radioprint.capture.iq.names import tuning_in_name
from radioprint.capture.opening import READERS, Hints, explained
from radioprint.errors import RadioprintError
from radioprint.monitor import local
from radioprint.monitor.receiver import Source
from radioprint.monitor.rtl_tcp import rtl_tcp
from radioprint.signal.front_end import IqFrontEnd

log = logging.getLogger(__name__)

SourceLike = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class Tuning:
    value_type: np.dtype[Any]
    sample_rate: float
    frequency: float | None

    @classmethod
    def of(cls, format: str, sample_rate: float, frequency: float | None) -> "Tuning":
        return cls(np.dtype(raw.SAMPLE_TYPES[raw.sample_type(format)]), sample_rate, frequency)

    @property
    def sample_bytes(self) -> int:
        return 2 * self.value_type.itemsize


def scheme_of(source: SourceLike) -> str | None:
    if not isinstance(source, str) or "://" not in source:
        return None
    if (scheme := source.partition("://")[0].lower()) not in ("zmq", "rtltcp"):
        raise RadioprintError(f"{scheme}:// is not a source. Give -, zmq://HOST:PORT, rtltcp://HOST:PORT or a file.")
    return scheme


def open_csi_source(source: SourceLike) -> Source:
    if scheme_of(source):
        raise RadioprintError(f"{source}: gives I/Q, but the model takes CSI. Use a model trained on I/Q.")
    opened = _local(source)
    if raw.type_in_name(Path(opened.name)):
        raise RadioprintError(f"{source}: holds I/Q, but the model takes CSI. Use a model trained on I/Q.")
    return opened


def open_iq_source(
    source: SourceLike, front_end: IqFrontEnd, hints: Hints, frequency: float | None, gain: float | None
) -> tuple[Source, Tuning]:
    scheme, name = scheme_of(source), str(source)
    if scheme == "rtltcp":
        if raw.sample_type(hints.format or "cu8") != "cu8":
            raise RadioprintError(f"{name}: rtl_tcp always sends cu8. Leave out --format.")
        tuning = Tuning.of("cu8", hints.sample_rate or front_end.sample_rate, frequency or front_end.frequency)
        return rtl_tcp(name, tuning.sample_rate, tuning.frequency, gain), tuning
    if scheme == "zmq":
        from radioprint.monitor.gnuradio import subscriber

        tuning = Tuning.of(hints.format or "cf32", hints.sample_rate or front_end.sample_rate, frequency)
        opened = subscriber(name, tuning.sample_bytes)
        if not hints.sample_rate:
            log.info("%s: sends no rate, so it is taken to be the model's, %.10g S/s", name, tuning.sample_rate)
        return opened, tuning
    opened = _local(source)
    path = Path(opened.name)
    named_frequency, named_rate = tuning_in_name(path.stem)
    hints = replace(hints, format=raw.type_in_name(path) or hints.format, sample_rate=hints.sample_rate or named_rate)
    if not (hints.format and hints.sample_rate):
        raise RadioprintError(
            f"{opened.name}: the model takes I/Q, which does not say its sample type and rate. Give --format "
            f"({', '.join(raw.SAMPLE_TYPES)}) and --rate (the model's is {front_end.sample_rate:.10g})."
        )
    if named_rate not in (None, hints.sample_rate):
        raise RadioprintError(f"{name}: its name states a rate of {named_rate:.10g} S/s. Leave out --rate.")
    return opened, Tuning.of(hints.format, hints.sample_rate, frequency or named_frequency)


def _local(source: SourceLike) -> Source:
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
            raise RadioprintError("The source is not a name, a path or a binary stream. For an array, use identify.")
        return local.pipe("stream", source)
    name = os.fspath(source)
    if name == "-":
        if os.isatty(0):
            raise RadioprintError("-: standard input is a terminal. Pipe a receiver's output into the command.")
        return local.pipe(name, None)
    path, head = Path(name), b""
    with explained(name):
        path.stat()
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(16)
    if path.is_dir() or path.suffix.lower() in READERS or head.startswith(CONTAINERS):
        raise RadioprintError(f"{name}: is not a capture that grows, so it cannot be followed. Use `identify` on it.")
    return local.growing_file(name)

"""A trained model, and identifying with it."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from radioprint.capture.csi import from_array
from radioprint.capture.folders import find_captures
from radioprint.capture.frames import format_address
from radioprint.capture.opening import Capture, Hints, array_recording, as_array, open_capture
from radioprint.capture.recording import BLOCK_SIZE
from radioprint.errors import RadioprintError, whole_number
from radioprint.model.decision import Decision
from radioprint.model.devices import on_device
from radioprint.model.file import check_destination, read_model, write_model
from radioprint.model.pipeline import Judged, Pipeline
from radioprint.model.schema import HEADER
from radioprint.scoring.strangers import Strangers
from radioprint.signal.front_end import NO_SENDER, CsiFrontEnd

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(kw_only=True, eq=False, repr=False)
class Model:
    """Knows some radios. Get one from `radioprint.train` or `radioprint.load`."""

    method: str
    devices: tuple[str, ...]
    pipeline: Pipeline
    addresses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The devices that may send under each enrolled address."""
    frequencies: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The centre frequencies in Hz at which each device was heard, where its captures said."""
    revoked: tuple[str, ...] = ()
    """Radios that were taken out. They come out unknown."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """A record of the settings and data; it has no effect on decisions."""
    path: str | None = None
    """The file that it was loaded from."""

    def __repr__(self) -> str:
        return f"<radioprint.Model {self.method}, {self.pipeline.front_end.kind}, {len(self.devices)} devices>"

    def save(self, path: PathLike) -> None:
        """Write the model to one file. Only a model is ever replaced, and only once the new one is whole."""
        check_destination(os.fspath(path))
        write_model(os.fspath(path), {name: getattr(self, name) for name in HEADER}, self.pipeline)

    def export(self, path: PathLike, *, false_reject: float | None = None) -> None:
        """Write one ONNX graph from windows to decisions, which runs in plain ONNX Runtime.

        `false_reject` is as for `identify`, and is fixed in the graph. Only an earlier export is ever replaced.
        """
        import_module("radioprint.training.edge").export(self, os.fspath(path), false_reject)

    def enroll(
        self,
        name: str,
        *data: PathLike | ArrayLike,
        address: str | None = None,
        force: bool = False,
        format: str | None = None,
        sample_rate: float | None = None,
        bandwidth: int | None = None,
    ) -> Self:
        """Add a radio, or more captures of a known one, without training. Only `auto` can.

        The model changes in memory, or on an error not at all; `save` it to keep the change.

        Args:
            data: Files, folders or arrays, as for `identify`, that hold this radio alone.
            address: In CSI of several senders, the radio's own.
            force: Enrol it even though the captures match another enrolled radio.
        """
        from radioprint.model.enrolment import enrolled

        hints = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth)
        captures = (self._open(file, item, hints) for item in data for file in _files(item))
        vars(self).update(enrolled(self, name, captures, address, force))
        return self

    def revoke(self, name: str) -> Self:
        """Take a radio out, so that it is unknown from now on. Like `enroll`, it changes the model in memory."""
        from radioprint.model.enrolment import revoked

        vars(self).update(revoked(self, name))
        return self

    def identify(
        self,
        data: PathLike | ArrayLike,
        *,
        fuse: int | None = None,
        false_reject: float | None = None,
        device: str | None = None,
        format: str | None = None,
        sample_rate: float | None = None,
        bandwidth: int | None = None,
        block_size: int = BLOCK_SIZE,
    ) -> list[Decision]:
        """Decide who sent each transmission in a file, a folder of files or an array.

        Args:
            data: An array is I/Q at the model's rate, as one stream (n,) or as rows (windows, n); or for a CSI
                model, frames × subcarriers.
            fuse: Make each decision from up to this many windows of one transmission, or frames of one sender.
            false_reject: The share of decisions on known radios that may come out unknown. By default 0.05, and
                for `mtpl` its published rule.
            device: "cpu", the default, or "cuda" to run a network on the GPU. The decisions are the same.
            format, sample_rate, bandwidth: What a file does not say itself.
            block_size: Samples read at a time. It has no effect on the decisions.
        """
        others: dict[str, Any] = {
            "device": device,
            "format": format,
            "sample_rate": sample_rate,
            "bandwidth": bandwidth,
        }
        return list(self.stream(data, fuse=fuse, false_reject=false_reject, block_size=block_size, **others))

    def stream(
        self,
        data: PathLike | ArrayLike,
        *,
        fuse: int | None = None,
        false_reject: float | None = None,
        device: str | None = None,
        format: str | None = None,
        sample_rate: float | None = None,
        bandwidth: int | None = None,
        block_size: int = BLOCK_SIZE,
        on_error: Callable[[RadioprintError], None] | None = None,
        strangers: Strangers | None = None,
    ) -> Iterator[Decision]:
        """Like `identify`, but yields each decision as it is made, in constant memory.

        With `on_error`, a file that cannot be used is passed to it, and the other files are still identified.
        Calls that are given the same `strangers` give a stranger the same tag.
        """
        check_options(fuse=fuse, false_reject=false_reject, block_size=block_size)
        hints = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth)
        strangers = strangers or Strangers()
        model = replace(self, pipeline=on_device(self.pipeline, device))  # a copy: `enroll` may be called meanwhile
        files: Sequence[str | None] = []
        with _reported(on_error):
            files = _files(data)
        for file in files:
            with _reported(on_error):
                capture, found = model._open(file, data, hints), False
                for judged in model.pipeline.run(capture, fuse=fuse, false_reject=false_reject, block_size=block_size):
                    found = True
                    yield from model.decisions(file, judged, strangers)
                if not found:
                    log.warning("%s: no signal that the model can use, so there is no decision", capture.name)

    def monitor(self, source: Any, **options: Any) -> Iterator[Any]:
        """Watch a live source, and yield its decisions and alarms. `radioprint.monitor.watch` has the options."""
        from radioprint.monitor import watch

        return watch(self, source, **options)

    def _open(self, file: str | None, data: Any, hints: Hints) -> Capture:
        if file is not None:
            return open_capture(file, hints)
        array, front_end = as_array(data), self.pipeline.front_end
        if isinstance(front_end, CsiFrontEnd):
            tones = front_end.subcarriers if array.shape[-1:] == (front_end.width,) else None
            return from_array(array[None] if tones and array.ndim == 1 else array, subcarriers=tones)
        recording = array_recording(array, replace(hints, sample_rate=hints.sample_rate or front_end.sample_rate))
        if recording.length == front_end.window:  # exactly one window has no edges to find
            recording = replace(recording, row_length=recording.row_length or recording.length)
        return recording

    def decisions(self, file: str | None, judged: Judged, strangers: Strangers) -> Iterator[Decision]:
        """Put names to what the pipeline judged."""
        fused, front_end = judged.fused, self.pipeline.front_end
        names = np.array([*self.devices, None], object)
        devices = names[np.where(judged.accepted, judged.nearest, -1)].tolist()
        claimed: list[Any] = [None] * len(devices)
        spoofed, unenrolled = [False] * len(devices), claimed
        if isinstance(front_end, CsiFrontEnd):
            counts = fused.steps
            spelled = {n: None if n == NO_SENDER else format_address(n) for n in np.unique(fused.group).tolist()}
            claimed = [spelled[number] for number in fused.group.tolist()]
            owners = list(map(self.addresses.get, claimed))
            spoofed = [bool(own and device not in own) for own, device in zip(owners, devices, strict=True)]
            for row in np.flatnonzero(np.array(spoofed, bool) & (fused.frequency > 0)).tolist():
                heard = [hertz for owner in owners[row] or () for hertz in self.frequencies.get(owner, ())]
                unenrolled[row] = int(fused.frequency[row]) if heard and fused.frequency[row] not in heard else None
        else:
            counts = fused.last + front_end.window - fused.first
        columns = fused.first.tolist(), counts.tolist(), devices, names[judged.nearest].tolist()
        verdicts = judged.score.tolist(), judged.p_value.tolist(), claimed, spoofed
        tags = self.pipeline.tags(judged, strangers)
        return map(Decision, itertools.repeat(file), *columns, *verdicts, tags, unenrolled)


def _files(data: PathLike | ArrayLike) -> Sequence[str | None]:
    """None stands for an array."""
    return find_captures(os.fspath(data)) if isinstance(data, str | os.PathLike) else [None]


@contextmanager
def _reported(on_error: Callable[[RadioprintError], None] | None) -> Iterator[None]:
    try:
        yield
    except RadioprintError as error:
        if on_error is None:
            raise
        on_error(error)


def check_options(*, fuse: int | None, false_reject: float | None, block_size: int = BLOCK_SIZE) -> None:
    whole_number("--fuse", 1 if fuse is None else fuse)
    whole_number("block_size", block_size)
    if false_reject is not None and not (isinstance(false_reject, Real) and 0 < false_reject < 1):
        raise RadioprintError(f"--false-reject cannot be {false_reject!r}. Give a share between 0 and 1, such as 0.05.")


def load(path: PathLike) -> Model:
    """Open a model that `Model.save` or ``radioprint train`` wrote."""
    header, pipeline = read_model(os.fspath(path))
    return Model(pipeline=pipeline, path=os.path.abspath(path), **header)  # noqa: PTH100

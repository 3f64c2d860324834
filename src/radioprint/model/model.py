"""A trained model, and identifying with it."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radioprint.capture.csi import from_array
from radioprint.capture.folders import find_captures
from radioprint.capture.frames import format_address
from radioprint.capture.opening import Capture, Hints, array_recording, as_array, open_capture
from radioprint.capture.recording import BLOCK_SIZE
from radioprint.errors import RadioprintError, whole_number
from radioprint.model.decision import Decision
from radioprint.model.file import read_model, write_model
from radioprint.model.pipeline import Judged, Pipeline
from radioprint.scoring.strangers import Strangers
from radioprint.signal.front_end import NO_SENDER, CsiFrontEnd

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """Knows some radios. Get one from `radioprint.train` or `radioprint.load`."""

    method: str
    devices: tuple[str, ...]
    pipeline: Pipeline
    addresses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The devices that may send under each enrolled address."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """A record of the settings and data; it has no effect on decisions."""
    path: str | None = None
    """The file that it was loaded from."""

    def __repr__(self) -> str:
        return f"<radioprint.Model {self.method}, {self.pipeline.front_end.kind}, {len(self.devices)} devices>"

    def save(self, path: PathLike) -> None:
        """Write the model to one file. An existing file is replaced only once the new one is whole."""
        header = {
            "method": self.method,
            "devices": self.devices,
            "addresses": self.addresses,
            "training": self.training,
        }
        write_model(os.fspath(path), header, self.pipeline)

    def identify(
        self,
        data: PathLike | ArrayLike,
        *,
        fuse: int | None = None,
        false_reject: float | None = None,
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
            format, sample_rate, bandwidth: What a file does not say itself.
            block_size: Samples read at a time. It has no effect on the decisions.
        """
        hints: dict[str, Any] = {"format": format, "sample_rate": sample_rate, "bandwidth": bandwidth}
        return list(self.stream(data, fuse=fuse, false_reject=false_reject, block_size=block_size, **hints))

    def stream(
        self,
        data: PathLike | ArrayLike,
        *,
        fuse: int | None = None,
        false_reject: float | None = None,
        format: str | None = None,
        sample_rate: float | None = None,
        bandwidth: int | None = None,
        block_size: int = BLOCK_SIZE,
        on_error: Callable[[RadioprintError], None] | None = None,
    ) -> Iterator[Decision]:
        """Like `identify`, but yields each decision as it is made, in constant memory.

        With `on_error`, a file that cannot be used is passed to it, and the other files are still identified.
        """
        check_options(fuse=fuse, false_reject=false_reject, block_size=block_size)
        hints = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth)
        strangers = Strangers()
        files: Sequence[str | None] = [None]
        if isinstance(data, str | os.PathLike):
            files = []
            with _reported(on_error):
                files = find_captures(os.fspath(data))
        for file in files:
            with _reported(on_error):
                capture, found = self._wrap(data, hints) if file is None else open_capture(file, hints), False
                for judged in self.pipeline.run(capture, fuse=fuse, false_reject=false_reject, block_size=block_size):
                    found = True
                    yield from self.decisions(file, judged, strangers)
                if not found:
                    log.warning("%s: no signal that the model can use, so there is no decision", capture.name)

    def monitor(self, source: Any, **options: Any) -> Iterator[Any]:
        """Watch a live source, and yield its decisions and alarms. `radioprint.monitor.watch` has the options."""
        from radioprint.monitor import watch

        return watch(self, source, **options)

    def _wrap(self, data: Any, hints: Hints) -> Capture:
        array, front_end = as_array(data), self.pipeline.front_end
        if isinstance(front_end, CsiFrontEnd):
            tones = front_end.subcarriers if array.shape[-1:] == (front_end.width,) else None
            return from_array(array[None] if tones and array.ndim == 1 else array, subcarriers=tones)
        recording = array_recording(array, replace(hints, sample_rate=hints.sample_rate or front_end.sample_rate))
        if recording.length == front_end.window:  # exactly one window has no edges to find
            recording = replace(recording, row_length=recording.row_length or recording.length)
        return recording

    def decisions(self, file: str | None, judged: Judged, strangers: Strangers) -> Iterator[Decision]:
        fused, front_end = judged.fused, self.pipeline.front_end
        names = np.array([*self.devices, None], object)
        devices = names[np.where(judged.accepted, judged.nearest, -1)].tolist()
        claims: list[Any] = [itertools.repeat(None), itertools.repeat(False)]
        tags = np.full(len(devices), None)
        tags[~judged.accepted] = strangers.tag(judged.nearest[~judged.accepted])
        if isinstance(front_end, CsiFrontEnd):
            counts = fused.steps
            spelled = {n: None if n == NO_SENDER else format_address(n) for n in np.unique(fused.group).tolist()}
            claimed = [spelled[number] for number in fused.group.tolist()]
            owners = map(self.addresses.get, claimed)  # type: ignore[arg-type]
            claims = [claimed, [bool(own and device not in own) for own, device in zip(owners, devices, strict=True)]]
        else:
            counts = fused.last + front_end.window - fused.first
        columns = fused.first.tolist(), counts.tolist(), devices, names[judged.nearest].tolist()
        return map(
            Decision,
            itertools.repeat(file),
            *columns,
            judged.score.tolist(),
            judged.p_value.tolist(),
            *claims,
            tags.tolist(),
        )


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

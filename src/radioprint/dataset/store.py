"""The labelled windows of a data set, kept on disk."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.dataset.sources import UNLABELLED, Source
from radioprint.errors import RadioprintError
from radioprint.signal.front_end import FrontEnd
from radioprint.signal.windows import Windows

log = logging.getLogger(__name__)

MIN_WINDOWS = {"iq": 6, "csi": 20}
Rows = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Clean windows in the order in which they were captured, with one entry for each in every label array."""

    front_end: FrontEnd
    devices: tuple[str, ...]
    sessions: tuple[str | None, ...]
    sources: tuple[Source, ...]
    values: Samples
    """Mapped from a temporary file."""
    device: Rows
    session: Rows
    recording: Rows
    """The window's place in `sources`."""
    run: Rows
    """One number for the windows that could be fused: a transmission, or one sender's frames in one capture."""
    start: Rows
    frequency: Rows
    """In Hz, or 0. Only CSI has one for each frame."""
    digests: tuple[str, ...]
    """The `signature` of each source, empty where it has no windows."""

    def batches(self, rows: Rows) -> Iterator[Samples]:
        step = max(1, (1 << 18) // self.values.shape[1])
        return (self.values[rows[start : start + step]] for start in range(0, len(rows), step))

    def sample(self, rows: Rows, most: int, *, together: int = 1) -> Rows:
        """About `most` of the rows at the most: an equal share of each device, in evenly spread runs of `together`."""
        device = self.device[rows]
        share, sizes = -(-most // len(self.devices)), np.bincount(device)[device]
        run = places_within(device) // min(together, -(-share // 16))
        return rows[(run * share) % sizes < share]


def read_dataset(sources: Sequence[Source], front_end: FrontEnd) -> Dataset:
    """Cut, clean and label every capture."""
    devices = sorted({device for source in sources for device in source.devices})
    sessions = list(dict.fromkeys(source.session for source in sources))
    place = {device: number for number, device in enumerate(devices)}
    columns, digests = [np.empty((6, 0), np.int64)], []
    try:
        with tempfile.TemporaryFile(prefix="radioprint-") as file:
            for number, source in enumerate(sources):
                places, digest, count = np.array([place[d] for d in source.devices]), "", 0
                for raw in filter(len, front_end.cut(source.capture)):
                    digest = digest or signature(raw)
                    batch = front_end.clean(source.labelled(raw, front_end.extent))
                    label = source.label(batch, front_end.extent)
                    file.write(batch.values.tobytes())
                    fields = places[label], sessions.index(source.session), number, batch.group, batch.start
                    columns.append(np.stack(np.broadcast_arrays(*fields, batch.frequencies())))
                    count += len(batch)
                digests.append(digest if count else "")
                if not count:
                    log.warning("%s: no labelled signal found", source.capture.name)
            device, session, recording, group, start, frequency = np.concatenate(columns, axis=1)
            file.flush()
            shape = len(device), front_end.width
            values = np.memmap(file, np.complex64, "r", shape=shape) if len(device) else np.empty(shape, np.complex64)
    except OSError as error:
        raise RadioprintError(
            f"{tempfile.gettempdir()}: cannot hold the windows ({error.strerror}). Free some space, or set TMPDIR."
        ) from error
    return Dataset(
        front_end=front_end,
        devices=tuple(devices),
        sessions=tuple(sessions),
        sources=tuple(sources),
        values=np.asarray(values),
        device=device,
        session=session,
        recording=recording,
        run=number_runs(recording, group, device),
        start=start,
        frequency=frequency,
        digests=tuple(digests),
    )


def signature(first: Windows) -> str:
    """Recognises a capture again by its first batch of windows, whatever its name, gain or sample type."""
    parts = np.ascontiguousarray(first.values[:64]).view(np.float32)
    return hashlib.sha256((parts[:, 2:] > parts[:, :-2]).tobytes()).hexdigest()[:16]


def number_runs(*keys: Rows) -> Rows:
    """One number, from 0, for each combination of the keys."""
    number = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        distinct, inverse = np.unique(key, return_inverse=True)
        number = np.unique(number * len(distinct) + inverse, return_inverse=True)[1]
    return number


def places_within(groups: Rows) -> Rows:
    """For each item, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places


def first_copies(sources: Sequence[Source], digests: Iterable[str]) -> dict[str, Source]:
    """The first source with each digest. One recording under two labels is refused."""
    first: dict[str, Source] = {}
    for source, digest in zip(sources, digests, strict=True):
        other = first.setdefault(digest, source)
        if digest and other.devices != source.devices:
            raise RadioprintError(
                f"{source.capture.name}: is the same recording as {other.capture.name}, under another label. "
                "Remove the wrong one."
            )
    return first


def trainable(dataset: Dataset, name: str) -> Dataset:
    """Check that there is enough of each device, leaving out senders that were only overheard in passing."""
    first_copies(dataset.sources, dataset.digests)
    least, unit = MIN_WINDOWS[dataset.front_end.kind], "windows" if dataset.front_end.kind == "iq" else "frames"
    counts = np.bincount(dataset.device, minlength=len(dataset.devices))
    kept = counts >= least
    short = {dataset.devices[number]: counts[number] for number in np.flatnonzero(~kept)}
    for source in dataset.sources:
        for device in () if source.overheard else short.keys() & source.devices:
            raise RadioprintError(
                f"{source.capture.name}: too little signal of {device}: {short[device]} {unit}, and training needs "
                f"{least}. Record more of it, or leave it out. `radioprint inspect` shows what was found."
            )
    if short:
        log.warning("Left out %d senders with under %d frames: %s", len(short), least, ", ".join(list(short)[:10]))
    devices = tuple(device for device in dataset.devices if device not in short)
    if len(devices) < 2:
        raise RadioprintError(
            f"{name}: found {'only one device, ' + devices[0] + ',' if devices else 'no device'} with enough signal, "
            "and training needs at least two. Give a folder with one sub-folder for each device, or a CSV manifest "
            "(which also overrides labels inside the files)."
        )
    return replace(dataset, devices=devices, device=np.where(kept, np.cumsum(kept) - 1, UNLABELLED)[dataset.device])

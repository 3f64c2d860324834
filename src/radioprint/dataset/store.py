"""The labelled windows of a data set, kept on disk."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from radioprint.capture.recording import Recording, Samples
from radioprint.dataset.labels import UNLABELLED, Source
from radioprint.dataset.thinning import Quota, Thinner, device_of
from radioprint.dataset.window_file import Rows as Rows
from radioprint.dataset.window_file import WindowFile
from radioprint.errors import RadioprintError
from radioprint.signal.front_end import FrontEnd
from radioprint.signal.windows import Windows

log = logging.getLogger(__name__)

_SIGNED = 64  # windows
MIN_WINDOWS = {"iq": 6, "csi": 20}
_TIDY_SAMPLES = 1 << 22  # at least this many are stored between two thinnings


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Clean windows in the order in which they were captured, with one entry for each in every label array."""

    front_end: FrontEnd
    devices: tuple[str, ...]
    sessions: tuple[str | None, ...]
    sources: tuple[Source, ...]
    values: WindowFile
    device: Rows
    session: Rows
    recording: Rows
    """The window's place in `sources`."""
    run: Rows
    """One number for the windows that could be fused: a transmission, or one sender's frames in one capture."""
    start: Rows
    frequencies: Mapping[str, list[int]]
    """The centre frequencies in Hz at which each device was heard, where its captures say."""
    digests: tuple[str, ...]
    """One of the `signatures` of each source, empty where it has no windows."""
    found: Mapping[str, int]
    """The number of each device's windows in the captures, with those that were thinned out."""

    def batches(self, rows: Rows) -> Iterator[Samples]:
        step = max(1, (1 << 18) // self.values.shape[1])
        return (self.values[rows[start : start + step]] for start in range(0, len(rows), step))

    def sample(self, rows: Rows, most: int, *, together: int = 1) -> Rows:
        """About `most` of the rows at the most: an equal share of each device, in evenly spread runs of `together`."""
        device = self.device[rows]
        share, sizes = -(-most // len(self.devices)), np.bincount(device)[device]
        run = places_within(device) // min(together, -(-share // 16))
        return rows[(run * share) % sizes < share]


def read_dataset(sources: Sequence[Source], front_end: FrontEnd, quota: Quota | None = None) -> Dataset:
    """Cut and label every capture, and clean and store as many windows as the quota allows."""
    devices = sorted({device for source in sources for device in source.devices})
    sessions = {session: number for number, session in enumerate(dict.fromkeys(s.session for s in sources))}
    place = {device: number for number, device in enumerate(devices)}
    collector, digests = _Collector(front_end, len(devices), quota or Quota()), []
    heard: set[tuple[int, int]] = set()
    for number, source in enumerate(sources):
        tuning = source.capture.frequency if isinstance(source.capture, Recording) else None
        places, digest, count = np.array([place[d] for d in source.devices], np.int64), "", 0
        for raw in filter(len, front_end.cut(source.capture)):
            digest = digest or [*signatures([raw])][-1]
            label = source.label(raw, front_end.extent)
            labelled = label != UNLABELLED
            hertz = (replace(raw, frequency=np.full(len(raw), tuning)) if tuning else raw).frequencies()
            changes = (np.diff(hertz, prepend=0) != 0) | (np.diff(label, prepend=UNLABELLED) != 0)
            news = np.flatnonzero(changes & labelled & (hertz > 0))
            heard.update(zip(places[label[news]].tolist(), hertz[news].tolist(), strict=True))
            count += collector.add(raw.select(labelled), places[label[labelled]], number, sessions[source.session])
        digests.append(digest if count else "")
        if not count:
            log.warning("%s: no labelled signal found", source.capture.name)
    keys, collector.file.slots, recording, group, start = collector.tidy()
    frequencies: dict[str, list[int]] = {}
    for number, frequency in sorted(heard):
        frequencies.setdefault(devices[number], []).append(frequency)
    device = device_of(keys)
    if len(device) < collector.found.sum():
        log.info("Using %d of %d windows, spread evenly over the captures", len(device), collector.found.sum())
    return Dataset(
        front_end=front_end,
        devices=tuple(devices),
        sessions=tuple(sessions),
        sources=tuple(sources),
        values=collector.file,
        device=device,
        session=np.array([sessions[source.session] for source in sources], np.int64)[recording],
        recording=recording,
        run=number_runs(recording, group, device),
        start=start,
        frequencies=frequencies,
        digests=tuple(digests),
        found=dict(zip(devices, collector.found.tolist(), strict=True)),
    )


class _Collector:
    """Stores the windows that are still wanted, and from time to time drops those that no longer are."""

    def __init__(self, front_end: FrontEnd, devices: int, quota: Quota) -> None:
        self.file, self.found = WindowFile(front_end.width), np.zeros(devices, np.int64)
        self._front_end, self._thinner = front_end, Thinner(devices, quota)
        self._columns: list[list[Rows]] = [[np.empty(0, np.int64)] for _ in range(5)]
        self._added = 0

    def add(self, batch: Windows, device: Rows, recording: int, session: int) -> int:
        """The number of these windows that hold a signal, taking for granted that those not wanted do."""
        keys = self._thinner.keys(device, batch.start, session)
        wanted = self._thinner.wanted(keys)
        counted = ~wanted
        if wanted.any():
            # Cleaning drops some windows, so each carries its row in place of its group.
            clean = self._front_end.clean(replace(batch, group=np.arange(len(batch))).select(wanted))
            rows, slots = clean.group, self.file.write(clean.values)
            fields = keys[rows], slots, np.full(len(rows), recording), batch.group[rows], batch.start[rows]
            for column, values in zip(self._columns, fields, strict=True):
                column.append(values)
            counted[rows] = True
            self._added += len(rows)
        np.add.at(self.found, device[counted], 1)
        if self._added > max(len(self._columns[0][0]) // 4, _TIDY_SAMPLES // self._front_end.width):
            self.tidy()
        return int(counted.sum())

    def tidy(self) -> list[Rows]:
        """The key, slot, recording, group and start of each window that is kept."""
        keys = np.concatenate(self._columns[0])
        self._thinner.tighten(keys)
        kept, self._added = self._thinner.wanted(keys), 0
        self.file.release(np.concatenate(self._columns[1])[~kept])
        for column in self._columns:
            column[:] = [np.concatenate(column)[kept]]
        return [column[0] for column in self._columns]


def signatures(batches: Iterable[Windows]) -> Iterator[str]:
    """Recognise a capture again, whatever its name, gain or sample type: by its first window, its first two, and so on.

    A model keeps the one for the whole first batch, whose length may differ between releases.
    """
    digest = hashlib.sha256()
    for window in islice((window for batch in batches for window in batch.values), _SIGNED):
        parts = np.ascontiguousarray(window).view(np.float32)
        digest.update((parts[2:] > parts[:-2]).tobytes())
        yield digest.hexdigest()[:16]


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
    renumbered = np.where(kept, np.cumsum(kept) - 1, UNLABELLED)[dataset.device]
    found, frequencies = {d: dataset.found[d] for d in devices}, dataset.frequencies
    frequencies = {device: frequencies[device] for device in devices if device in frequencies}
    return replace(dataset, devices=devices, device=renumbered, found=found, frequencies=frequencies)

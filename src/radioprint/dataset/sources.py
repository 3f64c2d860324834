"""Who sent what. A manifest outranks a capture's own labels, which outrank folders."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from radioprint.capture.csi import from_array
from radioprint.capture.folders import find_captures, is_table
from radioprint.capture.limits import check_count
from radioprint.capture.opening import Capture, Hints, array_recording, as_array, open_capture
from radioprint.capture.recording import Recording
from radioprint.dataset.labels import (
    MAIN_SENDER_SHARE,
    Source,
    by_address,
    count_senders,
    one_device,
    own_labels,
    whole,
)
from radioprint.dataset.manifest import EVERY_SENDER, Row, read_manifest
from radioprint.errors import RadioprintError

log = logging.getLogger(__name__)

MOST_DEVICES = 100_000
_OCCASION = re.compile(
    r"(day|week|session|run|take|trial|round)[ _-]?\d+|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|mon|tue|wed|thu|fri|sat|sun"
    r"|20\d\d[._-]?(0\d|1[0-2])[._-]?[0-3]\d([ _t-].*)?|\d\d?[._-]\d\d?[._-]20\d\d",
    re.IGNORECASE,
)


def find_sources(data: str, hints: Hints) -> list[Source]:
    """Open and label the captures of a folder, a manifest or a single file."""
    if is_table(data):
        sources = _from_manifest(data, hints)
    else:
        captures = (open_capture(name, hints) for name in find_captures(data))
        sources = [label_by_folders(part, Path(data)) for capture in captures for part in _parts(capture)]
        _check_depths(sources, Path(data))
        _check_order(sources, Path(data))
        # Folders that share no device, such as one for each sender, say nothing of sessions.
        heard = {(device, source.session) for source in sources for device in source.devices}
        if len(heard) == len(dict(heard)) == len({session for _, session in heard}) > 1:
            sources = [replace(source, session=source.capture.session) for source in sources]
    _check_devices(data, {device for source in sources if not source.overheard for device in source.devices})
    return [_composed(source) for source in sources]


def array_sources(
    data: ArrayLike,
    labels: ArrayLike | None,
    sessions: ArrayLike | None,
    *,
    sample_rate: float | None,
    subcarriers: ArrayLike | None,
) -> list[Source]:
    """One source for the rows of each device in each session."""
    values, names = as_array(data), np.asarray(labels, object)
    if (sample_rate is None) == (subcarriers is None):
        raise RadioprintError("Arrays do not say what they hold. Give sample_rate= for I/Q, or subcarriers= for CSI.")
    days = np.full(names.shape, None) if sessions is None else np.asarray(sessions, object)
    if values.ndim < 2 or not len(values) or not names.shape == days.shape == values.shape[:1]:
        raise RadioprintError(
            f"The array has shape {values.shape} and its labels {names.shape}. Give one window in each row, and one "
            "label (and session, if any) for each."
        )
    rows = defaultdict(list)
    for row, (label, day) in enumerate(zip(names, days, strict=True)):
        rows[str(label), None if day is None else str(day)].append(row)
    _check_devices("The array", {device for device, _ in rows})
    sources = []
    for (device, session), chosen in rows.items():
        part = values[chosen]
        capture = (
            array_recording(part, Hints(sample_rate=sample_rate))
            if subcarriers is None
            else from_array(part, subcarriers=subcarriers)
        )
        sources.append(Source(replace(capture, name=f"array of {device}"), (device,), whole, session))
    return sources


def _check_depths(sources: list[Source], root: Path) -> None:
    """A folder inside a device's folder could be more of that device, or another one."""
    paths = {Path(source.capture.name).parent: source for source in sources}
    by_folder = {path for path, source in paths.items() if source.devices == (path.name,) and path != root}
    for path in sorted(by_folder):
        if outer := by_folder.intersection(path.parents):
            raise RadioprintError(
                f"{path}: lies inside the folder of the device {outer.pop().name}, so it is unclear whose captures it "
                "holds. Move them into one device's folder, or use a manifest."
            )


def _check_order(sources: list[Source], root: Path) -> None:
    """Taking `device/day/file` for `session/device/file` would train a model that tells the days apart."""
    folders = [Path(source.capture.name).relative_to(root).parts[:-1] for source in sources]
    nested = [parts for parts, s in zip(folders, sources, strict=True) if len(parts) > 1 and s.devices == parts[-1:]]
    if nested and all(_OCCASION.fullmatch(parts[-1]) and not _OCCASION.fullmatch(parts[-2]) for parts in nested):
        outer, inner = nested[0][-2:]
        raise RadioprintError(
            f"{root.joinpath(*nested[0])}: the folder that holds the captures names the device, but {inner} looks like "
            f"a session. Arrange them as {inner}/{outer}, or list them in a manifest with the columns path, device and "
            "session."
        )


def _check_devices(name: str, devices: Collection[str]) -> None:
    check_count(name, len(devices), MOST_DEVICES, "devices", "Check that the labels name radios, not transmissions.")


def _parts(capture: Capture) -> tuple[Capture, ...]:
    return capture.parts if isinstance(capture, Recording) and capture.parts else (capture,)


def label_by_folders(capture: Capture, root: Path) -> Source:
    """Label a capture that no manifest lists, by what it says itself or else by its folders below `root`."""
    own, folders = own_labels(capture), Path(capture.name).relative_to(root).parts[:-1]
    if own is None:
        if not folders:
            raise RadioprintError(
                f"{capture.name}: nothing says which device it holds. Put each device's captures in a folder of its "
                "own, or list them in a CSV manifest with the columns path and device."
            )
        own = one_device(capture, folders[-1])
    # The last folder is the device's, unless the captures carry their labels and lie directly in a session's folder.
    above = folders if len(folders) == 1 and folders[0] not in own.devices else folders[:-1]
    return replace(own, session=capture.session or "/".join(above) or None)


def _from_manifest(name: str, hints: Hints) -> list[Source]:
    listed: dict[Path, tuple[str, list[Row]]] = {}
    table, captures_in = read_manifest(name), cache(find_captures)
    _check_devices(name, {row.device for row in table})
    for row in dict.fromkeys(table):
        for path in captures_in(row.path):
            listed.setdefault(Path(path).resolve(), (path, []))[1].append(row)
    sources = []
    for path, rows in listed.values():
        named = {row.address: row.device for row in rows}
        if (
            len({row.session for row in rows}) > 1
            or any(named[row.address] != row.device for row in rows)
            or (len(named) > 1 and not {None, EVERY_SENDER}.isdisjoint(named))
        ):
            raise RadioprintError(f"{name}: lists {path} under two labels. Keep one, or give each row an address.")
        capture = open_capture(path, hints)
        sources.append(replace(_named(capture, named), session=rows[0].session or capture.session))
    return sources


def _named(capture: Capture, named: dict[str | None, str]) -> Source:
    """Apply a manifest's rows for one capture."""
    senders, device = count_senders(capture), next(iter(named.values()))
    addressed = {address: name for address, name in named.items() if address and address != EVERY_SENDER}
    if not senders:
        if len(set(named.values())) > 1:
            raise RadioprintError(f"{capture.name}: its frames name no sender, so it can have only one device.")
        source = one_device(capture, device)
        return replace(source, addresses={**source.addresses, **addressed})
    if EVERY_SENDER in named:
        return by_address(capture, dict.fromkeys(senders, device))
    if not addressed:
        [(main, count)] = senders.most_common(1)
        if count < MAIN_SENDER_SHARE * senders.total():
            raise RadioprintError(
                f"{capture.name}: holds frames of {len(senders)} senders, but the manifest calls it {device}. Add a "
                f"column 'address' with that device's MAC, or {EVERY_SENDER} if every frame is its own."
            )
        addressed = {main: device}
    if unnamed := sum(count for address, count in senders.items() if address not in addressed):
        log.warning("%s: skipped %d frames of senders that the manifest does not name", capture.name, unnamed)
    return by_address(capture, addressed)


def _composed(source: Source) -> Source:
    """macOS spells an accent in a folder's name as two characters, and a manifest as one."""
    return replace(
        source,
        devices=tuple(unicodedata.normalize("NFC", device) for device in source.devices),
        session=source.session and unicodedata.normalize("NFC", source.session),
        addresses={address: unicodedata.normalize("NFC", device) for address, device in source.addresses.items()},
    )

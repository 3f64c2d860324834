"""A capture with its labels, which say whose each window is."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.frames import CsiCapture, format_address
from radioprint.capture.opening import Capture
from radioprint.capture.recording import Label, Recording
from radioprint.dataset.manifest import normal_address
from radioprint.errors import RadioprintError
from radioprint.signal.windows import MIN_WINDOW, Windows

UNLABELLED = -1
MAIN_SENDER_SHARE = 0.8

Labeller = Callable[[Windows, int], NDArray[np.int64]]


@dataclass(frozen=True)
class Source:
    """A capture and its labels."""

    capture: Capture
    devices: tuple[str, ...]
    label: Labeller
    """For windows of the given extent, each one's place in `devices`, or `UNLABELLED`."""
    session: str | None = None
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The device that each address belongs to."""
    overheard: bool = False
    """The devices are whoever was on the air, not a list that the user made."""

    def labelled(self, batch: Windows, extent: int) -> Windows:
        return batch.select(self.label(batch, extent) != UNLABELLED)

    def owners(self, starts: NDArray[np.int64]) -> NDArray[np.int64]:
        """The label of the I/Q signal that begins at each of these samples."""
        return self.label(Windows(np.empty((len(starts), 0), np.complex64), starts + MIN_WINDOW // 2, starts * 0), 1)


def count_senders(capture: Capture) -> Counter[str]:
    """The number of frames under each address."""
    senders: Counter[str] = Counter()
    for frames in capture.read(Counter()) if isinstance(capture, CsiCapture) else ():
        if frames.sender is None:
            break
        addresses, counts = np.unique(frames.sender[np.diff(frames.index, prepend=-1) > 0], return_counts=True)
        senders.update({format_address(int(a)): int(n) for a, n in zip(addresses, counts, strict=True) if a >= 0})
    return senders


def own_labels(capture: Capture) -> Source | None:
    if capture.device:
        return one_device(capture, capture.device)
    if isinstance(capture, Recording):
        return _by_stretch(capture, capture.labels) if capture.labels else None
    senders = count_senders(capture)
    return replace(by_address(capture, {a: a for a in sorted(senders)}), overheard=True) if senders else None


def label_as(capture: Capture, device: str, addresses: Collection[str]) -> Source:
    """Label a capture that is said to be of one device. Of several senders, those with its addresses are taken."""
    own = own_labels(capture)
    if own is None or capture.device:
        return one_device(capture, device)
    if isinstance(capture, Recording):
        if len(own.devices) > 1 and device not in own.devices:
            raise RadioprintError(
                f"{capture.name}: is annotated with {len(own.devices)} devices, and none is {device}. Give a recording "
                "of this radio alone, or use its name in the annotations."
            )
        ours = [label for label in capture.labels if label.device == device or len(own.devices) == 1]
        return replace(_by_stretch(capture, tuple(ours)), devices=(device,))
    senders = count_senders(capture)
    [(main, count)] = senders.most_common(1)
    chosen = senders.keys() & set(addresses)
    if not chosen and count < MAIN_SENDER_SHARE * senders.total():
        listed = ", ".join(f"{address} ({frames})" for address, frames in senders.most_common(5))
        raise RadioprintError(
            f"{capture.name}: holds frames of {len(senders)} senders: {listed}. Say which is {device} with --address."
        )
    return by_address(capture, dict.fromkeys(chosen or [main], device))


def whole(batch: Windows, extent: int) -> NDArray[np.int64]:
    return np.zeros(len(batch), np.int64)


def one_device(capture: Capture, device: str) -> Source:
    address = normal_address(device) if isinstance(capture, CsiCapture) else None
    return Source(capture, (device,), whole, addresses={address: device} if address else {})


def by_address(capture: Capture, names: dict[str, str]) -> Source:
    places = {device: place for place, device in enumerate(dict.fromkeys(names.values()))}
    by_number = {int(address.replace(":", ""), 16): places[device] for address, device in names.items()}

    def label(batch: Windows, extent: int) -> NDArray[np.int64]:
        senders, inverse = np.unique(batch.group, return_inverse=True)
        return np.array([by_number.get(sender, UNLABELLED) for sender in senders.tolist()], np.int64)[inverse]

    return Source(capture, tuple(places), label, addresses=names)


def _by_stretch(capture: Capture, labels: tuple[Label, ...]) -> Source:
    devices = {device: place for place, device in enumerate(dict.fromkeys(label.device for label in labels))}
    starts, ends = np.array([label[:2] for label in labels]).T.copy()
    places = np.array([devices[label.device] for label in labels])
    reach = np.maximum.accumulate(ends)  # labels are in order of start

    def label(batch: Windows, extent: int) -> NDArray[np.int64]:
        """A window belongs to the label that covers nearly all of it, unless another device's label touches it."""
        low, high = (batch.start.min(), batch.start.max() + extent) if len(batch) else (0, 0)
        first = np.searchsorted(reach, low, "right")
        near = first + np.flatnonzero(ends[first : np.searchsorted(starts, high)] > low)
        found, mixed = np.full(len(batch), UNLABELLED), np.zeros(len(batch), bool)
        touched = found.copy()
        for start, end, place in zip(starts[near], ends[near], places[near], strict=True):
            share = (np.minimum(batch.start + extent, end) - np.maximum(batch.start, start)) / extent
            mixed |= (share > 0.05) & (touched != UNLABELLED) & (touched != place)
            touched[share > 0.05], found[share >= 0.9] = place, place
        return np.where(mixed, UNLABELLED, found)

    return Source(capture, tuple(devices), label)

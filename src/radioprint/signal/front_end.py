"""The input that a model takes, and how a capture is turned into it."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.frames import CsiCapture, Frames
from radioprint.capture.opening import Capture
from radioprint.capture.recording import BLOCK_SIZE, Recording, Samples
from radioprint.errors import RadioprintError
from radioprint.signal import cleanup
from radioprint.signal.traits import Traits, stands_out, unit_power
from radioprint.signal.windows import LONGEST_ROW, Windows, cut_long_rows, cut_rows, cut_stream

log = logging.getLogger(__name__)

NO_SENDER = -1


def known_rate(recording: Recording) -> float:
    if recording.sample_rate is None:
        raise RadioprintError(f"{recording.name}: does not say its sample rate. Give --rate (sample_rate= in Python).")
    return recording.sample_rate


def frame_windows(frames: Frames) -> Windows:
    sender = np.full_like(frames.index, NO_SENDER) if frames.sender is None else frames.sender
    return Windows(frames.csi, frames.index, sender, frequency=frames.frequency)


def report_skipped(name: str, skipped: Counter[str]) -> None:
    for reason, count in skipped.items():
        log.warning("%s: skipped %d frame%s: %s", name, count, "s" * (count != 1), reason)


@dataclass(frozen=True, kw_only=True)
class IqFrontEnd:
    """Windows of unit power, cut from the bursts of an I/Q recording."""

    kind: ClassVar[str] = "iq"
    sample_rate: float
    frequency: float | None
    window: int
    traits: Traits
    longest: float | None = None
    """Samples. Every window of a bare carrier is like a pulse, so a longer burst is taken to be another signal."""

    @property
    def width(self) -> int:
        return self.window

    @property
    def extent(self) -> int:
        """How far `Windows.start` moves from one window to the next."""
        return self.window

    def __str__(self) -> str:
        tuning = f" around {self.frequency / 1e6:.10g} MHz" if self.frequency else ""
        return f"I/Q at {self.sample_rate:.10g} S/s{tuning}, in windows of {self.window} samples"

    def cut(self, capture: Capture, block_size: int = BLOCK_SIZE) -> Iterator[Windows]:
        """Check that the capture suits this input, and cut it up."""
        if not isinstance(capture, Recording):
            raise RadioprintError(f"{capture.name}: holds CSI, but the model takes I/Q. Use a model trained on CSI.")
        if not math.isclose(known_rate(capture), self.sample_rate, rel_tol=1e-6):
            raise RadioprintError(
                f"{capture.name}: is sampled at {capture.sample_rate:.10g} S/s, but the model's rate is "
                f"{self.sample_rate:.10g} S/s. Record at that rate, or train a model for this one."
            )
        offset = capture.frequency - self.frequency if capture.frequency and self.frequency else 0.0
        if abs(offset) > self.sample_rate / 4:
            raise RadioprintError(
                f"{capture.name}: is tuned to {capture.frequency:.12g} Hz, but the model's frequency is "
                f"{self.frequency:.12g} Hz. Record at that frequency, or train a model for this one."
            )
        if capture.row_length is None:
            batches = cut_stream(capture.name, _counting_gaps(capture, block_size), self.sample_rate, self.window)
        elif capture.row_length > max(LONGEST_ROW, self.window):
            batches = cut_long_rows(capture, self.sample_rate, self.window)
        elif capture.row_length >= self.window:
            batches = cut_rows(capture, block_size, self.window)
        else:
            raise RadioprintError(
                f"{capture.name}: its rows have {capture.row_length} samples, but a window has {self.window}. "
                "Give longer rows, or train with a shorter --window."
            )
        if not offset:
            return batches
        mixer = np.exp(2j * np.pi * offset / self.sample_rate * np.arange(self.window)).astype(np.complex64)
        return (replace(batch, values=batch.values * mixer) for batch in batches)

    def clean(self, batch: Windows) -> Windows:
        """Scale to unit power, and drop what is not a signal."""
        if not len(batch):
            return batch
        values, usable = unit_power(batch.values)
        batch = replace(batch, values=values).select(usable)
        return batch.select(stands_out(batch.values, self.traits.lag))

    def matches(self, values: Samples, lasted: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
        """Which clean windows are the kind of signal that training saw."""
        matched = self.traits.match(values)
        return matched if self.longest is None or lasted is None else matched & (lasted <= self.longest)


@dataclass(frozen=True, kw_only=True)
class CsiFrontEnd:
    """CSI rows of one layout, without their gain, common phase and timing slope."""

    kind: ClassVar[str] = "csi"
    extent: ClassVar[int] = 1
    subcarriers: tuple[int, ...]
    bandwidth: int | None
    frame_format: str | None
    smoothness: float = 0.0
    """A row that is less smooth than this is far noisier than those of training, or no channel after all."""

    @classmethod
    def of(cls, frames: Frames) -> "CsiFrontEnd":
        return cls(subcarriers=tuple(frames.subcarriers.tolist()), bandwidth=frames.bandwidth, frame_format=frames.kind)

    @property
    def width(self) -> int:
        return len(self.subcarriers)

    def __str__(self) -> str:
        tones = f"{self.width} subcarriers from {self.subcarriers[0]} to {self.subcarriers[-1]}"
        return ", ".join(filter(None, [self.frame_format, f"{self.bandwidth} MHz" if self.bandwidth else None, tones]))

    def takes(self, other: "CsiFrontEnd") -> bool:
        stated = [(self.bandwidth, other.bandwidth), (self.frame_format, other.frame_format)]
        return self.subcarriers == other.subcarriers and all(a == b or None in (a, b) for a, b in stated)

    def cut(self, capture: Capture, block_size: int = BLOCK_SIZE) -> Iterator[Windows]:
        """The frames of this layout, grouped by sender. The others are counted in a message."""
        if not isinstance(capture, CsiCapture):
            raise RadioprintError(f"{capture.name}: holds I/Q, but the model takes CSI. Use a model trained on I/Q.")
        skipped: Counter[str] = Counter()
        others: Counter[CsiFrontEnd] = Counter()
        taken = False
        for frames in capture.read(skipped):
            if (batch := self.rows(frames, skipped, others)) is not None:
                taken = True
                yield batch
        report_skipped(capture.name, +skipped)
        if others and not taken:
            raise RadioprintError(
                f"{capture.name}: its frames ({'; '.join(map(str, others))}) are not those that the model takes "
                f"({self}). Capture with that bandwidth and frame format, or train a model on these."
            )
        report_skipped(capture.name, other_layouts(others))

    def rows(self, frames: Frames, skipped: Counter[str], others: "Counter[CsiFrontEnd]") -> Windows | None:
        """The rows that hold a channel; None for frames of another layout. What is left out is counted."""
        if not self.takes(layout := self.of(frames)):
            others[layout] += len(np.unique(frames.index))
            return None
        batch = frame_windows(frames)
        kept = batch.select(cleanup.is_channel(batch.values))
        if len(kept) < len(batch):
            skipped["noise or a constant, not a channel"] += len(np.setdiff1d(batch.start, kept.start))
        return kept

    def clean(self, batch: Windows) -> Windows:
        """Remove gain, common phase and timing slope."""
        if not len(batch):
            return batch
        return replace(batch, values=cleanup.align(unit_power(batch.values)[0], np.array(self.subcarriers)))

    def matches(self, values: Samples, lasted: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
        return cleanup.smoothness(values) >= self.smoothness


FrontEnd = IqFrontEnd | CsiFrontEnd


def other_layouts(others: Counter[CsiFrontEnd]) -> Counter[str]:
    """Frames of other layouts, as reasons for skipping."""
    return Counter({f"{layout}, not the model's layout": count for layout, count in others.items()})


def _counting_gaps(recording: Recording, block_size: int) -> Iterator[Samples]:
    missing = 0
    for block in recording.read(block_size):
        if not math.isfinite(np.vdot(block, block).real):  # the quickest pass that any such sample spoils
            missing += int((~np.isfinite(block)).sum())
        yield block
    if missing:
        log.warning("%s: left out %d samples that are NaN or infinite", recording.name, missing)

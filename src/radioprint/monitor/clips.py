"""The signal behind each decision, and the ordinary captures that are made of it."""

import io
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.iq.sigmf_writing import CF32, Annotation, metadata, unused_pair
from radioprint.capture.recording import Samples
from radioprint.files import unused_name
from radioprint.model.annotations import verdict_fields
from radioprint.model.decision import Decision
from radioprint.monitor.sources import Tuning
from radioprint.signal.bursts import SPAN
from radioprint.signal.windows import Windows

_RECENT_SAMPLES = 1 << 23
_LONGEST_CLIP = 1 << 18
_LEAST_LEAD = 4096
_SEPARATOR = 64  # zeros, which end any burst
_MOST_ROWS = 1024  # of one sender that wait for their decision


class Clip(NamedTuple):
    values: Samples
    """Samples, or CSI rows."""
    amount: int
    """Windows or frames."""
    decision: Decision
    signal: tuple[int, int] = (0, 0)
    """The start and length of the decided part of the samples."""
    frequency: NDArray[np.int64] | None = None


class IqClips:
    """Remembers the latest samples, and whose windows lie in them."""

    enough = 64

    def __init__(self, tuning: Tuning, window: int) -> None:
        self._tuning, self._window = tuning, window
        self._blocks: deque[tuple[int, Samples]] = deque()
        self._windows: deque[tuple[NDArray[np.int64], NDArray[np.int64]]] = deque()

    def hear(self, position: int, samples: Samples) -> None:
        self._blocks.append((position, samples))
        oldest = position - _RECENT_SAMPLES
        while self._blocks[0][0] + len(self._blocks[0][1]) < oldest:
            self._blocks.popleft()
        while self._windows and self._windows[0][0][-1] + self._window < oldest:
            self._windows.popleft()

    def note(self, batch: Windows) -> None:
        if len(batch):
            self._windows.append((batch.start, batch.group))

    def clip(self, decision: Decision, group: int, last: int) -> Clip | None:
        """The end of the decision's signal, with the noise before it, and with other transmissions blanked."""
        window, end = self._window, last + self._window
        start = max(decision.start, end - max(_LONGEST_CLIP // window, 8) * window)
        first = start - min(max(_LEAST_LEAD, 2 * (end - start)), SPAN)
        values = np.zeros(end + window - 1 + _SEPARATOR - first, np.complex64)
        for position, samples in self._blocks:
            low, high = max(first, position), min(end + window - 1, position + len(samples))
            if low < high:
                values[low - first : high - first] = samples[low - position : high - position]
        near = [noted for noted in self._windows if noted[0][-1] + 2 * window > first and noted[0][0] < end]
        if not near:
            return None
        starts, groups = map(np.concatenate, zip(*near, strict=True))
        ours = (groups == group) & (starts >= decision.start) & (starts < end)
        others = starts[~ours & (starts + 2 * window > first) & (starts < end)]
        # Another's burst may go on for most of a window after its last, but not into the next of ours.
        following = np.append(starts[ours], end)[np.searchsorted(starts[ours], others)]
        for low, high in zip(others - first, np.minimum(others + 2 * window, following) - first, strict=True):
            values[max(0, low) : max(0, high)] = 0
        own = int(np.count_nonzero(ours & (starts >= start)))
        blank = min(int(np.argmax(values != 0)), start - first)
        return Clip(values[blank:].copy(), own, decision, (start - first - blank, end - start)) if own else None

    def settle(self, batch: Windows) -> None:
        """Old samples go by themselves."""

    def name(self, folder: Path, stem: str) -> Path:
        return unused_pair(folder, stem)[0]

    def files(self, path: Path, clips: Sequence[Clip], description: str) -> dict[Path, bytes]:
        """The annotations have no label, so that `enroll` and `train` take the name that they are given."""
        offsets = np.cumsum([0, *(len(clip.values) for clip in clips)]).tolist()
        annotations = [
            Annotation(offset + clip.signal[0], clip.signal[1], None, verdict_fields(clip.decision))
            for offset, clip in zip(offsets, clips, strict=False)
        ]
        return {
            path.with_suffix(".sigmf-data"): b"".join(clip.values.tobytes() for clip in clips),
            path: metadata(CF32, self._tuning.sample_rate, self._tuning.frequency, description, annotations),
        }


class CsiClips:
    """Holds each sender's rows until they are decided."""

    enough = 300

    def __init__(self, subcarriers: tuple[int, ...]) -> None:
        self._subcarriers = subcarriers
        self._rows: dict[int, deque[tuple[int, int, Samples]]] = {}  # frame, frequency, values

    def note(self, batch: Windows) -> None:
        columns = batch.group.tolist(), batch.start.tolist(), batch.frequencies().tolist(), batch.values
        for sender, frame, frequency, row in zip(*columns, strict=True):
            self._rows.setdefault(sender, deque()).append((frame, frequency, row.copy()))

    def clip(self, decision: Decision, group: int, last: int) -> Clip | None:
        rows = [row for row in self._rows.get(group, ()) if decision.start <= row[0] <= last]
        if not rows:
            return None
        frames, frequency, values = zip(*rows, strict=True)
        return Clip(np.array(values), len(set(frames)), decision, frequency=np.array(frequency))

    def settle(self, batch: Windows) -> None:
        """Forget the senders that have stopped, and what is old of the others."""
        for sender in set(batch.group.tolist()):
            rows = self._rows[sender]
            while len(rows) > _MOST_ROWS:
                rows.popleft()
        for sender in self._rows.keys() - (batch.open or ()):
            del self._rows[sender]

    def name(self, folder: Path, stem: str) -> Path:
        return unused_name(folder / f"{stem}.npz")

    def files(self, path: Path, clips: Sequence[Clip], description: str) -> dict[Path, bytes]:
        csi, content = np.concatenate([clip.values for clip in clips]), io.BytesIO()
        frequency = np.concatenate([clip.frequency for clip in clips if clip.frequency is not None])
        if frequency.all():
            np.savez(content, csi=csi, subcarriers=self._subcarriers, frequency=frequency)
        else:
            np.savez(content, csi=csi, subcarriers=self._subcarriers)
        return {path: content.getvalue()}

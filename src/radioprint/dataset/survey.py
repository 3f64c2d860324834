"""A first look at the training captures, to settle the input that the model will take."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from radioprint.capture.frames import CsiCapture
from radioprint.capture.recording import Recording
from radioprint.dataset.labels import UNLABELLED, Source
from radioprint.dataset.store import MIN_WINDOWS
from radioprint.errors import RadioprintError
from radioprint.signal import cleanup
from radioprint.signal.bursts import whole_bursts
from radioprint.signal.front_end import CsiFrontEnd, FrontEnd, IqFrontEnd, frame_windows, known_rate
from radioprint.signal.traits import Traits, unit_power
from radioprint.signal.windows import LONGEST_ROW, MAX_WINDOW, MIN_WINDOW, choose_window

log = logging.getLogger(__name__)

_SURVEYED = 4  # recordings of each device
_ENOUGH = 1 << 16  # samples of signal in each
_LONGER = 4.0  # times the longest pulse that was seen
_SURVEYED_ROWS = 32  # of each block of CSI
_MIN_SUBCARRIERS = 8


def kind_of(sources: Sequence[Source]) -> str:
    """Whether the sources hold "iq" or "csi"."""
    kinds = {"iq" if isinstance(source.capture, Recording) else "csi": source.capture.name for source in sources}
    if len(kinds) > 1:
        raise RadioprintError(f"{kinds['csi']}: holds CSI, but {kinds['iq']} holds I/Q. Train one model for each.")
    return next(iter(kinds))


def choose_front_end(sources: Sequence[Source], window: int | None = None) -> FrontEnd:
    """The rate, window and kind of signal of I/Q sources, or the frame layout of CSI sources."""
    if kind_of(sources) == "iq":
        return _iq_front_end(sources, window)
    if window is not None:
        raise RadioprintError(f"{sources[0].capture.name}: holds CSI, which has frames, not windows. Omit --window.")
    return _csi_front_end(sources)


def _iq_front_end(sources: Sequence[Source], window: int | None) -> IqFrontEnd:
    if window is not None and not MIN_WINDOW <= window <= MAX_WINDOW:
        raise RadioprintError(f"A window of {window} samples is out of range. Use {MIN_WINDOW} to {MAX_WINDOW}.")
    recordings = [source.capture for source in sources if isinstance(source.capture, Recording)]
    [(sample_rate, _)] = Counter(map(known_rate, recordings)).most_common(1)
    frequencies = Counter(recording.frequency for recording in recordings if recording.frequency)

    surveyed: list[tuple[Source, list[int]]] = []
    seen: Counter[str] = Counter()
    for source, recording in zip(sources, recordings, strict=True):
        wanted = any(seen[device] < _SURVEYED for device in source.devices)
        if wanted and (lengths := _burst_lengths(source, recording, sample_rate)):
            surveyed.append((source, lengths))
            seen.update(source.devices)
    rows = [recording.row_length or 0 for recording in recordings]
    if window is None and min(rows) >= MIN_WINDOW and max(rows) <= LONGEST_ROW:
        window = min(rows)
    if window is None:
        by_device: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for source, lengths in surveyed:
            by_device[source.devices] += lengths
        window = min(filter(None, map(choose_window, by_device.values())), default=None)
    if window is None:
        raise RadioprintError(
            f"{recordings[0].name}: no transmission of {MIN_WINDOW} samples or more was found in it or in any other "
            "recording. Check the frequency, gain and --format; `radioprint inspect --plot` shows what it holds."
        )

    front_end = IqFrontEnd(
        sample_rate=sample_rate,
        frequency=frequencies.most_common(1)[0][0] if frequencies else None,
        window=window,
        traits=Traits(None, (0.0,), (1.0,)),
    )
    sample = [np.empty((0, window), np.complex64)]
    for source, _ in surveyed:
        for batch in front_end.cut(source.capture):
            values, usable = unit_power(source.labelled(batch, window).values)
            if usable.any():
                sample.append(values[np.flatnonzero(usable)[: max(4, (1 << 22) // window // len(surveyed))]])
                break
    if len(sample) == 1:
        return front_end
    traits, longest = Traits.fit(np.concatenate(sample)), max(max(lengths) for _, lengths in surveyed)
    pulsed = traits.family == "carrier" and not any(rows) and longest < _ENOUGH // 4
    return replace(front_end, traits=traits, longest=_LONGER * longest if pulsed else None)


def _burst_lengths(source: Source, recording: Recording, sample_rate: float) -> list[int]:
    """The lengths of a source's first labelled bursts."""
    if recording.row_length and recording.row_length <= LONGEST_ROW:
        return [recording.row_length]
    lengths, total = [], 0
    for start, length, _ in whole_bursts(recording.read(1 << 17), sample_rate, _ENOUGH):
        if source.owners(np.array([start, start + length // 2])).max() != UNLABELLED:
            lengths.append(length)
            if (total := total + length) >= _ENOUGH:
                break
    return lengths


def _csi_front_end(sources: Sequence[Source]) -> CsiFrontEnd:
    """The layout in which the most devices have enough frames."""
    counts: defaultdict[CsiFrontEnd, Counter[str]] = defaultdict(Counter)
    smoothness: defaultdict[CsiFrontEnd, list[float]] = defaultdict(list)
    for source in sources:
        assert isinstance(source.capture, CsiCapture)
        for frames in source.capture.read(Counter()):
            label = source.label(frame_windows(frames), 1)
            found = np.bincount(label[label != UNLABELLED], minlength=len(source.devices))
            counts[CsiFrontEnd.of(frames)].update({source.devices[i]: int(found[i]) for i in np.flatnonzero(found)})
            rows = frames.csi[np.flatnonzero(label != UNLABELLED)[:_SURVEYED_ROWS]]
            if len(rows := rows[cleanup.is_channel(rows)]):
                smoothness[CsiFrontEnd.of(frames)].append(float(np.median(cleanup.smoothness(unit_power(rows)[0]))))

    def merit(layout: CsiFrontEnd) -> tuple[int, int]:
        total = sum((found for other, found in counts.items() if layout.takes(other)), Counter[str]())
        return sum(count >= MIN_WINDOWS["csi"] for count in total.values()), total.total()

    best = max((layout for layout in counts if layout.width >= _MIN_SUBCARRIERS), key=merit, default=None)
    if best is None:
        raise RadioprintError(
            f"{sources[0].capture.name}: no capture has a readable frame of {_MIN_SUBCARRIERS} subcarriers or more. "
            "`radioprint inspect` says what was skipped."
        )
    # The roughest capture sets the bar, with room for more noise and longer echoes.
    roughest = min((value for other, values in smoothness.items() if best.takes(other) for value in values), default=0)
    return replace(best, smoothness=max(0.0, round(2 * float(roughest) - 1.25, 3)))

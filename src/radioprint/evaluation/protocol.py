"""Which devices are known, and which captures are trained and tested on. All of it is settled before any training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.frames import CsiCapture
from radioprint.capture.recording import BLOCK_SIZE
from radioprint.dataset.labels import UNLABELLED, Source, count_senders
from radioprint.dataset.store import MIN_WINDOWS
from radioprint.errors import RadioprintError, whole_number
from radioprint.signal.bursts import whole_bursts
from radioprint.signal.front_end import frame_windows, known_rate
from radioprint.signal.windows import Windows

_KNOWN_SHARE = 0.6
_TRAINED_SHARE, _GAP_SHARE = 0.7, 0.05
_PIECE = 1024  # samples; the grain in which a stream's signal is shared out


class Preset(NamedTuple):
    known: int
    unknown: int
    train_sessions: tuple[str, ...] = ()
    pooled: bool = False
    """Held-out captures of the training sessions count towards the main figures too."""


PRESETS = {
    "oracle": Preset(10, 6),
    "deepcrf": Preset(15, 4, ("P1", "P2")),
    "deepcrf-openness": Preset(12, 7, ("P1", "P2"), pooled=True),
}


class Part(NamedTuple):
    """One device's signal in one source, between two samples or frames."""

    source: int
    device: str
    low: float = 0
    high: float = inf


@dataclass(frozen=True)
class Draw:
    known: tuple[str, ...]
    unknown: tuple[str, ...]
    """In the order in which the openness sweep adds them."""
    train: tuple[Part, ...]
    test: tuple[Part, ...]
    same_session: tuple[Part, ...]
    """Held out from the training sessions; empty unless whole sessions are tested."""
    test_sessions: tuple[str | None, ...]


@dataclass(frozen=True)
class Protocol:
    held_out: str
    """One of "sessions", "recordings" or "stretches"."""
    draws: tuple[Draw, ...]
    pooled: bool


def plan(
    name: str,
    sources: Sequence[Source],
    *,
    known: int | None,
    unknown: int | None,
    draws: int,
    test_sessions: Sequence[str],
    preset: str | None,
    seed: int,
) -> Protocol:
    """Hold out the coarsest unit that the data has, and refuse data that is too small for what was asked."""
    if preset is not None and preset not in PRESETS:
        raise RadioprintError(f"There is no preset {preset!r}. Use one of {', '.join(PRESETS)}.")
    passing = _passers_by(sources)
    parts = [Part(n, device) for n, source in enumerate(sources) for device in source.devices if device not in passing]
    devices = sorted({part.device for part in parts})
    chosen = PRESETS[preset] if preset else None
    if known is None:
        known = chosen.known if chosen else max(2, ceil(_KNOWN_SHARE * len(devices)))
    if unknown is None and chosen:
        unknown = chosen.unknown
    if whole_number("--known", known, 2) + whole_number("--unknown", unknown or 0, 0) > len(devices):
        raise RadioprintError(
            f"{name}: has {len(devices)} device(s), too few for {known} known and {unknown or 0} unknown. "
            "Ask for fewer, or add devices."
        )

    splitter = _Splitter(sources)
    choices = _test_sessions(name, sources, known, test_sessions, chosen.train_sessions if chosen else ())
    result = []
    for number in range(whole_number("--draws", draws)):
        tested = choices[number % len(choices)]
        skipped = (
            set(splitter.sessions) - set(chosen.train_sessions) if chosen and chosen.train_sessions else set(tested)
        )
        test = [part for part in parts if sources[part.source].session in tested]
        train, held = splitter.split([part for part in parts if sources[part.source].session not in skipped])
        test, same = (test, held) if tested else (held, [])
        order = [devices[i] for i in np.random.default_rng([seed, number]).permutation(len(devices))]
        testable = {part.device for part in test}
        eligible = testable & {part.device for part in train}
        ours = [device for device in order if device in eligible][:known]
        if len(ours) < known:
            raise RadioprintError(
                f"{name}: only {len(ours)} device(s) have signal both to train and to test on, and {known} are "
                "needed. Lower --known, or choose another --test-session."
            )
        strangers = [device for device in order if device in testable and device not in ours][:unknown]
        if len(strangers) < (unknown or 0):
            raise RadioprintError(
                f"{name}: the test captures hold {len(strangers)} device(s) beside the known ones, and {unknown} are "
                "needed. Lower --unknown, or choose another --test-session."
            )
        used = {*ours, *strangers}
        train, test, same = (
            [p for p in group if p.device in keep] for group, keep in ((train, set(ours)), (test, used), (same, used))
        )
        result.append(Draw(tuple(sorted(ours)), tuple(strangers), tuple(train), tuple(test), tuple(same), tested))
    stretched = any(part.low for draw in result for part in draw.test)
    held_out = "sessions" if choices[0] else "stretches" if stretched else "recordings"
    return Protocol(held_out, tuple(result), bool(chosen and chosen.pooled))


def _passers_by(sources: Sequence[Source]) -> set[str]:
    """Senders that were overheard too seldom to train and test on."""
    frames: Counter[str] = Counter()
    for source in sources:
        frames.update(count_senders(source.capture) if source.overheard else ())
    return {sender for sender, count in frames.items() if count < 2 * MIN_WINDOWS["csi"]}


def _test_sessions(
    name: str, sources: Sequence[Source], known: int, asked: Sequence[str], trained: Sequence[str]
) -> list[tuple[str | None, ...]]:
    """The sessions that the draws test in turn; one empty choice if no session can be held out."""
    heard: defaultdict[str | None, set[str]] = defaultdict(set)
    for source in sources:
        heard[source.session].update(source.devices)
    if missing := [session for session in (*asked, *trained) if session not in heard]:
        listed = ", ".join(session for session in heard if session) or "none"
        raise RadioprintError(f"{name}: has no session {missing[0]!r}. Its sessions are: {listed}.")
    if asked or trained:
        tested: tuple[str | None, ...] = tuple(asked) or tuple(session for session in heard if session not in trained)
        if not tested or set(tested) & set(trained) or set(tested) == set(heard):
            raise RadioprintError(f"{name}: has too few sessions to train on some and test on others. Add a session.")
        return [tested]
    counts = Counter(device for devices in heard.values() for device in devices)
    shared = {session: sum(counts[device] > 1 for device in devices) for session, devices in heard.items()}
    return [(session,) for session in reversed(heard) if shared[session] >= known] or [()]


class _Splitter:
    """Holds out each device's last recordings in each session, or the end of its only one."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._census: dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]] = {}
        self.sessions = list(dict.fromkeys(source.session for source in sources))

    def split(self, parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
        series = defaultdict(list)
        for part in parts:
            series[part.device, self._sources[part.source].session].append(part)
        train: list[Part] = []
        held: list[Part] = []
        for own in series.values():
            if len(own) > 1:
                trained = min(len(own) - 1, round(0.75 * len(own)))
                train += own[:trained]
                held += own[trained:]
            elif len(places := self._places(own[0])) > 1:
                end, start = (
                    places[int(share * len(places))] for share in (_TRAINED_SHARE, _TRAINED_SHARE + _GAP_SHARE)
                )
                train.append(own[0]._replace(high=int(end)))
                held.append(own[0]._replace(low=int(start)))
        return train, held

    def _places(self, part: Part) -> NDArray[np.int64]:
        """Where in its source a device's signal lies."""
        source = self._sources[part.source]
        if part.source not in self._census:
            self._census[part.source] = _census(source)
        places, labels = self._census[part.source]
        return np.unique(places[labels == source.devices.index(part.device)])


def _census(source: Source) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    capture, nothing = source.capture, np.empty(0, np.int64)
    if isinstance(capture, CsiCapture):
        found = [(frames.index, source.label(frame_windows(frames), 1)) for frames in capture.read(Counter())]
        return np.concatenate([nothing, *(f[0] for f in found)]), np.concatenate([nothing, *(f[1] for f in found)])
    if capture.row_length:
        places = np.arange(0, capture.length, capture.row_length)
    else:
        bursts = whole_bursts(capture.read(BLOCK_SIZE), known_rate(capture))
        places = np.concatenate([nothing, *(np.arange(start, start + length, _PIECE) for start, length, _ in bursts)])
    # A piece at a time, since each is compared with every label that it spans.
    return places, np.concatenate([source.owners(piece) for piece in np.array_split(places, 1 + len(places) // 1024)])


def restricted(sources: Sequence[Source], parts: Sequence[Part]) -> Iterator[Source]:
    """The sources with everything but these parts unlabelled, so that nothing else is ever encoded."""
    by_source = defaultdict(list)
    for part in parts:
        by_source[part.source].append(part)
    return (_restricted(sources[number], own) for number, own in sorted(by_source.items()))


def _restricted(source: Source, parts: Sequence[Part]) -> Source:
    places = np.full(len(source.devices) + 1, UNLABELLED)  # the last entry is for UNLABELLED itself
    places[[source.devices.index(part.device) for part in parts]] = np.arange(len(parts))
    low, high = np.array([(part.low, part.high) for part in parts]).T

    def label(batch: Windows, extent: int) -> NDArray[np.int64]:
        place = places[source.label(batch, extent)]
        return np.where((batch.start >= low[place]) & (batch.start + extent <= high[place]), place, UNLABELLED)

    return replace(source, devices=tuple(part.device for part in parts), label=label, overheard=False)

"""The one inference path: capture -> windows -> embeddings -> fused evidence -> scores and p-values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.opening import Capture
from radioprint.capture.recording import Recording, Samples
from radioprint.model.parallel import map_ahead
from radioprint.scoring.calibration import Calibration
from radioprint.scoring.fleet import FleetScorer
from radioprint.scoring.fusion import Fused, Fuser
from radioprint.scoring.scorer import Labels, Scorer, squared_distances
from radioprint.scoring.strangers import Strangers
from radioprint.scoring.tails import Floats
from radioprint.signal.front_end import FrontEnd, IqFrontEnd
from radioprint.signal.windows import MAX_WINDOW, MIN_WINDOW, Windows

DEFAULT_FALSE_REJECT = 0.05
DEFAULT_FRAMES = 50
_DOUBTFUL = 0.02  # about the share of known radios' decisions that look like no radio

Encoder = Callable[[Samples], Floats]


def embed(encoder: Encoder, batches: Iterable[Samples]) -> Floats:
    return np.concatenate(list(map_ahead(encoder, batches)))


class Evidence(NamedTuple):
    """What is left of a batch of windows once they are encoded."""

    values: Floats
    """The scorer's evidence and, last, 1 for a window that is not the model's kind of signal."""
    start: Labels
    group: Labels
    open: frozenset[int] | None
    frequency: Labels


class Judged(NamedTuple):
    """Decisions, one in each row."""

    fused: Fused
    nearest: Labels
    score: Floats
    p_value: Floats
    accepted: NDArray[np.bool_]
    foreign: NDArray[np.bool_]
    """Not the model's kind of signal."""


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    front_end: FrontEnd
    encoder: Encoder
    scorer: Scorer
    calibration: Calibration
    radius: float = 0.0
    """For a network: unknown decisions whose evidence lies this close are taken to be of one radio."""

    def encode(self, batch: Windows) -> Evidence:
        batch = self.front_end.clean(batch)
        values = np.empty((0, 0))
        if len(batch):
            evidence = self.scorer.evidence(self.encoder(batch.values))
            values = np.column_stack([evidence, ~self.front_end.matches(batch.values, batch.lasted)])
        return Evidence(values, batch.start, batch.group, batch.open, batch.frequencies())

    def fuser(self, capture: Capture, fuse: int | None) -> Fuser:
        """By default: a row of an array, up to a second of a transmission, or 50 frames."""
        front_end = self.front_end
        if fuse or not (isinstance(capture, Recording) and isinstance(front_end, IqFrontEnd)):
            return Fuser(count=fuse or DEFAULT_FRAMES)
        if capture.row_length:
            return Fuser(span=capture.row_length, origin=0)
        return Fuser(span=max(1, int(front_end.sample_rate // front_end.window)) * front_end.window)

    def run(
        self, capture: Capture, *, fuse: int | None, false_reject: float | None, block_size: int
    ) -> Iterator[Judged]:
        fuser = self.fuser(capture, fuse)
        for batch in map_ahead(self.encode, self.front_end.cut(capture, block_size)):
            if (fused := fuser.add(*batch)) is not None:
                yield self.judge(fused, false_reject)
        if (fused := fuser.finish()) is not None:
            yield self.judge(fused, false_reject)

    def judge(self, fused: Fused, false_reject: float | None) -> Judged:
        mean = fused.total / fused.rows[:, None]
        foreign = (mean[:, -1] >= 0.5) | ~np.isfinite(mean).all(1)
        verdict = self.scorer.score(np.where(np.isfinite(mean), mean, 1.0)[:, :-1], fused.rows)
        p_value = np.where(foreign, 0.0, self.calibration.p_values(verdict.rank, fused.rows))
        if verdict.doubtful is not None:
            p_value = np.minimum(p_value, np.where(verdict.doubtful, _DOUBTFUL, 1))
        accepted = self.scorer.published_rule(verdict) if false_reject is None else None
        if accepted is None:
            accepted = p_value >= (false_reject or DEFAULT_FALSE_REJECT)
        score = np.where(foreign, np.minimum(verdict.score, self.calibration.ranks.min()), verdict.score)
        return Judged(fused, verdict.nearest, score, p_value, accepted & ~foreign, foreign)

    def tags(self, judged: Judged, strangers: Strangers) -> list[str | None]:
        """Each unknown decision's stranger."""
        fused, unknown = judged.fused, ~judged.accepted
        tags = np.full(len(unknown), None)
        if unknown.any():
            counts = fused.rows[unknown]
            mean, likeness = fused.total[unknown, :-1] / counts[:, None], self._within_radius
            if isinstance(self.scorer, FleetScorer):
                likeness = self.scorer.likeness
            elif not self.radius:  # a model of format 1 can tell strangers apart only by their nearest radio
                mean = (judged.nearest[unknown, None] == np.arange(self.scorer.device_count)).astype(np.float64)
            tags[unknown] = strangers.tag(likeness, mean, counts, judged.foreign[unknown])
        return tags.tolist()

    def _within_radius(self, mean: Floats, counts: Labels, others: Floats) -> Floats:
        return (self.radius or 1) ** 2 - squared_distances(mean, others)

    def check(self, devices: int) -> None:
        """Pass one window through every part, so that parts which do not fit together fail at once."""
        width = self.front_end.width
        if not (MIN_WINDOW if isinstance(self.front_end, IqFrontEnd) else 1) <= width <= MAX_WINDOW:
            raise ValueError(f"a window of {width} is out of range")
        probe = np.exp(1j * np.arange(width) ** 2 / width).astype(np.complex64)[None]
        self.front_end.matches(probe)
        verdict = self.scorer.score(self.scorer.evidence(self.encoder(probe)), np.ones(1, np.int64))
        self.calibration.p_values(verdict.rank, np.ones(1, np.int64))
        if self.scorer.device_count != devices:
            raise ValueError(f"it names {devices} devices and scores {self.scorer.device_count}")

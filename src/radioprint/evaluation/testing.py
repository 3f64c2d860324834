"""Runs a pipeline over labelled captures, as `identify` would, and keeps each decision beside its truth."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.dataset.labels import Source
from radioprint.dataset.store import places_within
from radioprint.evaluation.runs import DECISION, MAIN
from radioprint.model.parallel import map_ahead, one_blas_thread
from radioprint.model.pipeline import Pipeline
from radioprint.scoring.scorer import Labels
from radioprint.signal.traits import unit_power
from radioprint.signal.windows import Windows
from radioprint.simulate.noise import complex_noise

FUSED = (1, 10, 50)
NOISE_DB = (20, 10, 0)
_NOISY_SAMPLES = 1 << 17  # of each capture
_SHOWN = 40  # windows of each device
_DEVICE_BITS = 14  # beside the 48 of an address


class Tested(NamedTuple):
    decisions: dict[str, NDArray[Any]]
    windows_per_second: float
    sample: Samples
    """A few clean windows of each device, and their truths."""
    sample_truth: Labels


@dataclass(frozen=True, kw_only=True)
class Tester:
    pipeline: Pipeline
    devices: Sequence[str]
    """The known ones, in the pipeline's order, and then the unknown."""
    sessions: Sequence[str | None]
    frequencies: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """On which each known device was enrolled."""
    fuse: int | None
    false_reject: float | None

    def test(self, held_out: Sequence[Source], same_session: Sequence[Source] = ()) -> Tested:
        decisions, sample = defaultdict(list), defaultdict(list)
        windows, seconds = 0, 0.0
        levels = {MAIN: self.fuse} | {f"fused {count}": count for count in FUSED}
        with one_blas_thread():
            for same, source in [(False, source) for source in held_out] + [(True, source) for source in same_session]:
                began, first = time.perf_counter(), list[Windows]()
                count, found = self._decide(source, self._batches(source, first), levels)
                windows, seconds = windows + count, seconds + time.perf_counter() - began
                for snr in NOISE_DB if self.pipeline.front_end.kind == "iq" and not same else ():
                    found |= self._decide(source, _noisy(first, snr), {f"noise {snr}": self.fuse})[1]
                for name, records in found.items():
                    records["session"], records["same_session"] = self.sessions.index(source.session), same
                    decisions[name].append(records)
                for batch in () if same else map(self.pipeline.front_end.clean, first):
                    for truth in np.unique(_truth(batch.group)).tolist():
                        sample[truth].append(_spread(batch.values[_truth(batch.group) == truth]))
        shown = {truth: _spread(np.concatenate(parts)) for truth, parts in sample.items()}
        return Tested(
            {name: np.concatenate(parts) for name, parts in decisions.items()},
            windows / max(seconds, 1e-9),
            np.concatenate([np.empty((0, self.pipeline.front_end.width), np.complex64), *shown.values()]),
            np.repeat(list(shown), [len(values) for values in shown.values()]),
        )

    def _batches(self, source: Source, first: list[Windows]) -> Iterator[Windows]:
        """The labelled windows, with the truth in the low bits of their group. Each device's first go into `first`."""
        front_end, truths = self.pipeline.front_end, np.array([self.devices.index(name) for name in source.devices])
        wanted = np.full(len(truths), max(8, _NOISY_SAMPLES // front_end.width))
        for batch in front_end.cut(source.capture):
            batch = source.labelled(batch, front_end.extent)
            label = source.label(batch, front_end.extent)
            still_open = None if batch.open is None else frozenset(_tagged(g, t) for g in batch.open for t in truths)
            batch = replace(batch, group=_tagged(batch.group, truths[label]), open=still_open)
            if (early := places_within(label) < wanted[label]).any():
                first.append(batch.select(early))
                wanted -= np.bincount(label[early], minlength=len(wanted))
            yield batch

    def _decide(
        self, source: Source, batches: Iterator[Windows], levels: dict[str, int | None]
    ) -> tuple[int, dict[str, NDArray[Any]]]:
        """The number of windows, and the decisions at each level of fusion, from one pass through the encoder."""
        fusers = {name: self.pipeline.fuser(source.capture, fuse) for name, fuse in levels.items()}
        records, count = {name: [np.empty(0, DECISION)] for name in levels}, 0
        for batch in itertools.chain(map_ahead(self.pipeline.encode, batches), [None]):
            count += len(batch.start) if batch else 0
            for name, fuser in fusers.items():
                if (fused := fuser.add(*batch) if batch else fuser.finish()) is not None:
                    judged, made = self.pipeline.judge(fused, self.false_reject), np.zeros(len(fused.group), DECISION)
                    made["truth"] = _truth(fused.group)
                    made["new_frequency"] = self._unenrolled(made["truth"], fused.frequency)
                    for column in ("nearest", "score", "p_value", "accepted"):
                        made[column] = getattr(judged, column)
                    records[name].append(made)
        return count, {name: np.concatenate(parts) for name, parts in records.items()}

    def _unenrolled(self, truth: Labels, frequency: Labels) -> NDArray[np.bool_]:
        new = np.zeros(len(truth), bool)
        for device in np.unique(truth[frequency > 0]).tolist():
            if heard := self.frequencies.get(self.devices[device]):
                new |= (truth == device) & (frequency > 0) & ~np.isin(frequency, heard)
        return new


def _tagged(group: Any, truth: Any) -> Any:
    return group << _DEVICE_BITS | truth


def _truth(group: Labels) -> Labels:
    return group & (1 << _DEVICE_BITS) - 1


def _spread(values: Samples) -> Samples:
    return values[np.linspace(0, len(values) - 1, min(len(values), _SHOWN)).astype(int)]


def _noisy(batches: Sequence[Windows], snr_db: float) -> Iterator[Windows]:
    rng = np.random.default_rng(0)
    for batch in batches:
        values, usable = unit_power(batch.values)
        noise = complex_noise(rng, *values.shape) * np.float32(10 ** (-snr_db / 20))
        yield replace(batch, values=values + noise).select(usable)

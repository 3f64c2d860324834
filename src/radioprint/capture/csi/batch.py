"""From what a format's parser found to `Frames`: numbering frames, dropping dead chains and empty frames."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.tones import Tones
from radioprint.capture.frames import Frames

DEAD_CHAIN = 1e-3
"""A chain with less than this share of the power of its frame's strongest has no antenna, and holds noise."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The frames of one layout in one block of a capture."""

    csi: NDArray[np.complex64]
    """(frames, chains, subcarriers); zeros for a chain that a frame lacks."""
    subcarriers: Tones
    position: NDArray[np.int64]
    """(frames,) ascending; orders these frames among those of the block's other batches."""
    chains: NDArray[np.int64] | None = None
    """(chains,) or (frames, chains) their receive chains, if not 0, 1, ..."""
    bandwidth: int | None = None
    tuned: int | None = None
    """The bandwidth that the receiver was set to, where frames can be narrower."""
    kind: str | None = None
    sender: NDArray[np.int64] | None = None
    time: NDArray[np.float64] | None = None
    frequency: NDArray[np.float64] | None = None


def groups(*columns: NDArray[Any]) -> Iterator[tuple[tuple[int, ...], NDArray[np.int64]]]:
    """Each combination of values that occurs in the integer `columns`, with the ascending rows that hold it."""
    if not len(columns[0]):
        return
    table = np.stack(columns, dtype=np.int64, casting="unsafe")
    if (table == table[:, :1]).all():
        yield tuple(table[:, 0].tolist()), np.arange(table.shape[1])
        return
    order = np.lexsort(table)
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(table[:, order]).any(axis=0))):
        yield tuple(table[:, rows[0]].tolist()), rows


def to_complex(real: NDArray[Any], imaginary: NDArray[Any]) -> NDArray[np.complex64]:
    """Join two parts without a detour through double precision."""
    values = np.empty(real.shape, np.complex64)
    values.real, values.imag = real, imaginary
    return values


def from_pairs(pairs: NDArray[Any]) -> NDArray[np.complex64]:
    """Complex values from (real, imaginary) pairs along the last axis."""
    return pairs.astype(np.float32, order="C").view(np.complex64)


def skip(skipped: Counter[str], reason: str, count: int | np.integer[Any] = 1) -> None:
    """Count skipped frames, leaving no entry for none."""
    if count:
        skipped[reason] += int(count)


def assemble(blocks: Iterable[list[Batch]], skipped: Counter[str], *, all_count: bool = False) -> Iterator[Frames]:
    """Number the usable frames of a capture in order, and give each live chain a row.

    With `all_count`, as for an array, frames that are left out keep their numbers.
    """
    done = 0
    for block in blocks:
        live = [_live_chains(batch.csi, skipped) for batch in block]
        kept = [batch.position[chains.any(axis=1) | all_count] for batch, chains in zip(block, live, strict=True)]
        order = np.sort(np.concatenate(kept)) if kept else np.empty(0, np.int64)
        layouts: dict[object, list[Frames]] = {}
        for batch, chains in zip(block, live, strict=True):
            if chains.any():
                known = (batch.sender is None, batch.time is None, batch.frequency is None)
                layout = (batch.kind, batch.bandwidth, batch.subcarriers.tobytes(), known)
                layouts.setdefault(layout, []).append(_rows(batch, chains, order, done))
        yield from sorted(map(_merge, layouts.values()), key=lambda frames: int(frames.index[0]))
        done += len(order)


def _live_chains(csi: NDArray[np.complex64], skipped: Counter[str]) -> NDArray[np.bool_]:
    parts = np.ascontiguousarray(csi).view(np.float32)
    power = np.einsum("fct,fct->fc", parts, parts)
    if not (np.isfinite(power).all() and power.max(axis=1).all()):  # perhaps only the range of single precision
        with np.errstate(invalid="ignore"):
            power = np.einsum("fct,fct->fc", parts, parts, dtype=np.float64)
    finite = np.isfinite(power)
    power[~finite] = 0
    live = power > DEAD_CHAIN * power.max(axis=1, keepdims=True)
    lost = ~live.any(axis=1)
    skip(skipped, "CSI not finite", (lost & ~finite.all(axis=1)).sum())
    skip(skipped, "CSI all zero", (lost & finite.all(axis=1)).sum())
    return live


def _rows(batch: Batch, live: NDArray[np.bool_], order: NDArray[np.int64], done: int) -> Frames:
    frame, chain = np.nonzero(live)
    return Frames(
        csi=np.ascontiguousarray(batch.csi).reshape(len(frame), -1) if live.all() else batch.csi[live],
        subcarriers=batch.subcarriers.copy(),
        index=done + np.searchsorted(order, batch.position)[frame],
        chain=chain if batch.chains is None else np.broadcast_to(batch.chains, live.shape)[live],
        bandwidth=batch.bandwidth,
        kind=batch.kind,
        sender=None if batch.sender is None else batch.sender[frame],
        time=None if batch.time is None else batch.time[frame],
        frequency=None if batch.frequency is None else batch.frequency[frame],
    )


def _merge(parts: list[Frames]) -> Frames:
    """Put frames of one layout, which were parsed apart, back in order."""
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([part.index for part in parts]), kind="stable")
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])[order]
        for name in ("csi", "index", "chain", "sender", "time", "frequency")
        if getattr(parts[0], name) is not None
    }
    return replace(parts[0], **columns)

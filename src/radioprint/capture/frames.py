"""What every CSI reader yields."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Frames:
    """Channel estimates that share one frame format, bandwidth and set of subcarriers.

    There is one row for each live chain of each frame, ordered by frame and then by chain.
    A frame's rows are never split between two `Frames`.
    """

    csi: NDArray[np.complex64]
    """(rows, subcarriers), in the capture's own scale, without guard and DC bins."""
    subcarriers: NDArray[np.int64]
    """Ascending subcarrier numbers; 0 is the centre of the channel."""
    index: NDArray[np.int64]
    """(rows,) the frame's position among all readable frames of its capture, from 0; in an array, its row."""
    chain: NDArray[np.int64]
    """(rows,) the receive chain. With several transmit streams, a frame has one row for each pair."""
    bandwidth: int | None = None
    """In MHz, where the capture says."""
    kind: str | None = None
    """The frame format ("legacy", "HT", "VHT" or "HE"), where the capture shows it."""
    sender: NDArray[np.int64] | None = None
    """(rows,) the 48-bit address that the frame claims, first octet highest; -1 where a frame names none."""
    time: NDArray[np.float64] | None = None
    """(rows,) seconds on the capture's own clock."""
    frequency: NDArray[np.float64] | None = None
    """(rows,) the centre frequency in Hz."""


@dataclass(frozen=True, kw_only=True)
class CsiCapture:
    """An opened CSI capture. Nothing but its header is in memory."""

    name: str
    """The path as the user gave it."""
    format: str
    read: Callable[[Counter[str]], Iterator[Frames]]
    """Yields blocks of bounded size, and counts each frame that it skips under its reason, e.g. "cut off"."""
    device: str | None = None
    """Labels that a public data set puts in the file's name."""
    session: str | None = None


def format_address(address: int) -> str:
    """Spell a 48-bit address as ``02:00:00:00:00:01``."""
    return address.to_bytes(6, "big").hex(":")

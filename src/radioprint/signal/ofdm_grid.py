"""Finds the symbols of a signal with a cyclic prefix, and turns windows into symbols × subcarriers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.cleanup import turns
from radioprint.signal.structure import power

LONG_PREFIX_EVERY = 7  # symbols, in LTE and 5G
_MIN_SYMBOLS, _MOST_SYMBOLS = 6, 64
_MOST_SHIFT = 6  # whole subcarriers of carrier offset
_PROBED = 8  # symbols from which that shift is found


class Cells(NamedTuple):
    values: Samples
    """(windows, symbols, subcarriers in ascending order), without the carrier offset."""
    offset: NDArray[np.float32]
    """In radians a sample."""
    noise: NDArray[np.float32]
    """The share of the prefixes' power that does not repeat."""
    doubt: NDArray[np.float32]
    """The odds that the offset is wrong by whole subcarriers, roughly, in thousandths."""


@dataclass(frozen=True)
class OfdmGrid:
    kind = "ofdm-grid"
    size: int
    prefix: int
    extra: int
    """What every seventh prefix has more."""
    width: int
    """The number of subcarriers in the band. An even number has one more below the centre than above."""

    @classmethod
    def find(cls, windows: Samples, lag: int) -> "OfdmGrid | None":
        """The usual numerology that explains a repetition at `lag`, if one does.

        Reference symbols on every other subcarrier repeat at half the size.
        """
        grids = [
            cls(size, prefix, extra, width=size)
            for size in (lag, 2 * lag)
            for prefix, extra in [*((size // share, 0) for share in (4, 8, 16)), (9 * size // 128, -(-size // 128))]
            if size % (128 if extra else 16) == 0 and prefix > 2
        ]
        grids = [grid for grid in grids if grid.symbols(windows.shape[1]) >= _MIN_SYMBOLS]
        fits = [float(np.median(grid._contrast(windows))) for grid in grids]
        if max(fits, default=0) < 0.3:
            return None
        grid = grids[int(np.argmax(fits))]
        blocks, offset, _ = grid._blocks(windows)
        levels = np.log(power(grid._transform(blocks, offset)).mean(1) + 1e-9)
        levels = np.fft.fftshift(levels - np.quantile(levels, 0.7, axis=1, keepdims=True), axes=1)
        # Each radio's offset may have moved its band by whole subcarriers, and a fade may hide an edge.
        used = levels > np.maximum(np.quantile(levels, 0.05, axis=1, keepdims=True) / 2, -3)
        widths = grid.size - used.argmax(1) - used[:, ::-1].argmax(1)
        return replace(grid, width=int(np.median(widths)))

    @property
    def period(self) -> int:
        return self.size + self.prefix

    @property
    def reach(self) -> int:
        """The highest subcarrier."""
        return (self.width - 1) // 2

    def symbols(self, window: int) -> int:
        """How many are taken from a window, wherever the first begins."""
        return min(self._most_symbols, (window - self.size) // self.period)

    def pieces(self, window: int) -> int:
        """Into how many parts a long window is cut, since the phase does not hold still for long."""
        return max(1, round(window / (self.period * self._most_symbols + self.size)))

    @property
    def _most_symbols(self) -> int:
        return _MOST_SYMBOLS if self.size < 256 and not self.extra else LONG_PREFIX_EVERY + 2

    @cached_property
    def tones(self) -> NDArray[np.int64]:
        return np.arange(-self.reach, self.reach + 1)

    def cells(self, windows: Samples) -> Cells:
        blocks, offset, noise = self._blocks(windows)
        probe = self._transform(blocks[:, :: -(-blocks.shape[1] // _PROBED)], offset)
        fits = np.log(power(probe).mean(1) + 1e-9) @ self._masks
        second, best = np.sort(fits)[:, -2:].T
        offset += (fits.argmax(1) - _MOST_SHIFT) * np.float32(2 * np.pi / self.size)
        # Mixing the lowest subcarrier down to 0 puts them all in order. The slope undoes the early start.
        values = self._transform(blocks, offset - np.float32(2 * np.pi * self.reach / self.size))
        values = values[:, :, : len(self.tones)] * self.delay(self.prefix // 4)
        values *= turns(-offset[:, None] * self.period * np.arange(blocks.shape[1], dtype=np.float32))[:, :, None]
        return Cells(values, offset, noise, 1000 * np.exp(4 * (second - best)))

    def delay(self, samples: NDArray[np.integer] | int) -> Samples:
        """For each subcarrier, the factor that undoes a delay."""
        return turns(np.multiply.outer(samples, self.tones * (2 * np.pi / self.size)).astype(np.float32))

    def _blocks(self, windows: Samples) -> tuple[Samples, NDArray[np.float32], NDArray[np.float32]]:
        """The symbols' samples, the offset as far as it is within half a subcarrier, and `Cells.noise`."""
        rows, repeats = np.arange(len(windows)), self._repeats(windows)
        start = power(repeats).argmax(1)
        peak = repeats[rows, start]
        # A quarter of the prefix is left for paths that come early.
        start = (start + self.prefix - self.prefix // 4) % self.period
        starts = start[:, None] + self.period * np.arange(self.symbols(windows.shape[1]))
        blocks = sliding_window_view(windows, self.size, axis=1)[rows[:, None], starts]
        return blocks, np.angle(peak) / np.float32(self.size), np.maximum(1 - np.abs(peak), 0)

    def _transform(self, blocks: Samples, offset: NDArray[np.float32]) -> Samples:
        mixed = blocks * turns(-offset[:, None] * np.arange(self.size, dtype=np.float32))[:, None]
        np.fft.fft(mixed, norm="ortho", out=mixed)  # without a norm, NumPy takes four times as long
        return mixed

    @cached_property
    def _masks(self) -> NDArray[np.float32]:
        """(size, shifts): the subcarriers in use, at each shift."""
        shifts = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
        return ((np.arange(self.size)[:, None] - shifts + self.width // 2) % self.size < self.width).astype(np.float32)

    def _repeats(self, windows: Samples) -> Samples:
        """(windows, period): the correlation of prefixes with their symbols' ends, for each place of the first."""
        symbols = self.symbols(windows.shape[1])
        length = symbols * self.period
        products = windows[:, self.size : self.size + length] * windows[:, :length].conj()
        folded = np.full(symbols, 1 / (symbols * self.prefix), np.complex64) @ products.reshape(
            -1, symbols, self.period
        )
        totals = np.cumsum(np.concatenate([folded[:, -1:], folded, folded[:, : self.prefix - 1]], axis=1), axis=1)
        return totals[:, self.prefix :] - totals[:, : self.period]

    def _contrast(self, windows: Samples) -> NDArray[np.float32]:
        """Near 1 for the right period. A wrong one smears the prefixes over the whole symbol."""
        repeats = np.abs(self._repeats(windows))
        return repeats.max(1) - 2 * np.median(repeats, axis=1)

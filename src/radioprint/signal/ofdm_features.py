"""What `auto` measures in OFDM: the flaws that are left in the constellation once the channel is taken out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.signal.equaliser import TONE_CELLS, Reals, cell_power, equalise, smoother
from radioprint.signal.features import Layout, weighted
from radioprint.signal.ofdm_grid import OfdmGrid
from radioprint.signal.structure import pick, power
from radioprint.signal.windows import Embeddings

_SPACINGS = np.sqrt(np.array([2, 0.4], np.float32))  # between the points of QPSK and of 16-QAM, at unit power
_FINEST = 1e-3  # no window measures a flaw more exactly than this, whatever its noise


@dataclass(frozen=True)
class OfdmFeatures:
    """Where the constellation cannot be read, only the offset and the size of the leak have any weight."""

    kind = "ofdm-features"
    grid: OfdmGrid
    pilots: tuple[int, ...]
    """Subcarriers that carry BPSK. They show which axis is I."""
    hollow: bool
    """Whether the centre subcarrier is empty, so that only the leaked carrier lies there."""

    @classmethod
    def fit(cls, windows: Samples, lag: int) -> "OfdmFeatures | None":
        """Learn the layout from a sample of clean training windows; None if they are not OFDM."""
        if (grid := OfdmGrid.find(windows, lag)) is None:
            return None
        squares = np.square(grid.cells(windows).values)
        level = np.abs(squares).mean(1) + 1e-9
        steadiness = np.median((squares[:, :-1].conj() * squares[:, 1:]).real.mean(1) / level**2, axis=0)
        real = (steadiness > 0.5) & (grid.tones != 0)
        hollow = np.median(level[:, grid.reach] / level.mean(1)) < 0.3
        return cls(grid, tuple(grid.tones[real].tolist()) if real.mean() < 0.5 else (), bool(hollow))

    @property
    def layout(self) -> Layout:
        """The offset, the leak's size, the image, the amplifier's bend and, with pilots, the leak's direction."""
        sizes, exposure = [1, 1, 2 if self.pilots else 3, 2, *[2] * bool(self.pilots)], [1, 2, 2, 3, 2]
        return Layout(tuple(sizes), np.repeat(exposure[: len(sizes)], sizes).astype(np.float64))

    def __call__(self, windows: Samples) -> Embeddings:
        count, pieces = len(windows), self.grid.pieces(windows.shape[1])
        cut = windows[:, : windows.shape[1] // pieces * pieces].reshape(count * pieces, -1)
        return self._measure(cut).reshape(count, pieces, -1).sum(1)

    def _measure(self, windows: Samples) -> Embeddings:
        grid = self.grid
        cells, offset, noise, doubt = grid.cells(windows)
        offset += equalise(cells, grid, self._signs) / grid.period
        image, bend, variance = self._flaws(cells)
        leak = cells[:, :, grid.reach].mean(1) / np.sqrt(len(grid.tones))
        clear, read = 1 / (noise + 0.05), 1 / (variance + _FINEST**2)
        groups = [(clear / (1 + doubt), [offset * grid.size]), (clear, [np.abs(leak)])]
        # The constellation is found only up to a quarter turn, which changes the sign of the image and of leak².
        if self.pilots:
            sign = np.copysign(1, np.square(cells[:, :, self._signs > 0]).real.sum((1, 2)))
            groups += [(read, _parts(part)) for part in (image * sign, bend, _doubled(leak) * sign)]
        else:
            groups += [(read, [np.abs(image), *_parts(_doubled(image))]), (read, _parts(bend))]
        return weighted(groups)

    @cached_property
    def _signs(self) -> Reals:
        tones = self.grid.tones
        return (np.where(np.isin(tones, self.pilots), 1, -1) * ((tones != 0) | (not self.hollow))).astype(np.float32)

    def _flaws(self, cells: Samples) -> tuple[Samples, Samples, Reals]:
        """The gains of the mirror image and of the amplifier's cubic term, and the variance of such a gain.

        Each is the correlation of the cells' errors with that shape, over the errors' sensitivity to a change.
        Noise that throws cells onto wrong points shrinks both alike, so it does not bias their ratio.
        """
        symbols, tones = cells.shape[1:]
        parts = cells.view(np.float32)
        probe = parts[:, :: -(-symbols // 8)]
        misfits = np.stack([cell_power(_miss(probe / spacing)).sum(1) for spacing in _SPACINGS])
        spacing = pick(_SPACINGS, np.argmin(misfits, axis=0))
        miss = _miss(parts * (1 / spacing)[:, None, None])
        slope = 1 - 6 * cell_power(miss)  # of the error below, which is 0 half-way between two points
        trust = np.maximum(slope @ smoother(self._signs != 0, 2 * TONE_CELLS / symbols), 0) * (self._signs < 0)
        error = np.square(miss)
        # Preambles and reference symbols are not on the constellation.
        regular = np.clip(1 - 12 * (error @ np.full(2 * tones, 0.5 / tones, np.float32)), 0, None)
        regular = np.minimum(regular / (0.6 * regular.mean(1, keepdims=True) + 1e-6), 1)
        error = 0.25 - error
        error *= miss
        error *= regular[:, :, None]
        errors = error.view(np.complex64)
        errors *= (4 * trust).astype(np.complex64)[:, None]
        gain = np.maximum(np.vecdot(trust, slope) * symbols / spacing, 1)
        # The amplifier's term costs two more transforms, so it is measured on every other one of many symbols.
        # A transform that does its own padding takes twice as long.
        some = slice(None, None, 1 if symbols < 16 else 2)
        signal = np.fft.ifft(np.pad(cells[:, some], ((0, 0), (0, 0), (0, self.grid.size - tones))), norm="ortho")
        level = power(signal)
        signal *= level - level @ np.full((self.grid.size, 1), 2 / self.grid.size, np.float32)
        cubes = np.fft.fft(signal, norm="ortho")[:, :, :tones] * regular[:, some, None]
        size = _dot(cubes, cubes).real / (regular[:, some].sum(1) * tones + 1e-9) + 1e-9
        bend = _dot(cubes, errors[:, some]) / size * (tones / self.grid.size * symbols / cubes.shape[1])
        image = _dot(cells[:, :, ::-1].conj(), errors)
        return image / gain, bend / gain, (_dot(errors, errors).real + 1) / gain**2


def _dot(first: Samples, second: Samples) -> Samples:
    """Over all cells of each window, with the first conjugated."""
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(second), -1))


def _parts(values: Samples) -> list[Reals]:
    return [values.real, values.imag]


def _doubled(values: Samples) -> Samples:
    """With twice the angle, so that the sign does not matter."""
    return values * (values / (np.abs(values) + 1e-9)).astype(np.complex64)


def _miss(parts: Reals) -> Reals:
    """From the nearest point of a lattice whose points lie half-way between whole numbers; in place."""
    parts -= np.floor(parts)
    parts -= 0.5
    return parts

"""What `auto` measures in I/Q: flaws of the transmitter that a room changes little. The spectrum is left out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.cleanup import turns
from radioprint.signal.structure import correlation, envelope_spread, pick, power
from radioprint.signal.traits import Traits, family_of
from radioprint.signal.windows import Embeddings

_NEAR_CARRIER = 8  # samples summed to measure the channel's gain around the carrier
_SLOW = 16  # samples
_CLEAR = 10.0  # a line this far above the median gives the offset more exactly than the autocorrelation
_SEARCHED = 0.35  # radians of error in the coarse phase that the search for the leaked carrier covers


@dataclass(frozen=True)
class IqFeatures:
    kind = "iq-features"
    family: str
    """As in `family_of`."""
    lag: int
    """The phase of the autocorrelation at this lag measures the carrier offset."""

    @classmethod
    def fit(cls, windows: Samples, traits: Traits) -> Self:
        """Choose the family from a sample of clean training windows."""
        family = traits.family or family_of(windows)
        return cls(family, traits.lag or 1 if family == "varying" else 1)

    def __call__(self, windows: Samples) -> Embeddings:
        # Limiting a steady signal stops the channel's tilt from pulling the estimate to one side.
        limited = windows * (power(windows) + 1e-12) ** -0.5 if self.family == "steady" else windows
        offset = np.angle(correlation(limited, self.lag)) / np.float32(self.lag)
        if self.family == "carrier":
            offset, others = _carrier(windows, offset)
        else:
            offset, others = self._modulated(windows, offset)
        phase = offset * self.lag  # as a point on the circle, so that it cannot wrap
        return np.column_stack([np.cos(phase), np.sin(phase), *others, np.ones(len(windows))])

    def _modulated(self, windows: Samples, offset: NDArray[np.float32]) -> tuple[NDArray[np.float32], list[Embeddings]]:
        """Carrier leakage is a line at the offset, and I/Q imbalance a line at twice the offset in the square."""
        steady, (count, length) = self.family == "steady", windows.shape
        # In a steady signal the same lines show in the ripple of the envelope, clear of the modulation.
        carrying = windows * _ripple(windows) if steady else windows
        reach = (_SEARCHED / 5 if steady else _SEARCHED) / self.lag
        block = max(1, min(32, int(1 / reach), length // 16))
        leaks, images = _zoom(carrying, offset, block), _zoom(carrying * windows, 2 * offset, block)
        bins = np.fft.fftfreq(leaks.shape[1], block / (2 * np.pi))
        peak = np.argmax(power(leaks) * (np.abs(bins) < reach), axis=1)
        leak, image = leaks[np.arange(count), peak], images[np.arange(count), 2 * peak % len(bins)]
        around = np.abs(bins) < 2 * reach
        offset = offset + pick(bins, peak) * (power(leak) > _CLEAR * np.median(power(leaks[:, around]), axis=1))
        both = leak**2 * image.conj() / (power(leak) + 1e-12)
        features = [np.abs(leak), np.abs(image), both.real, both.imag]
        if not steady:
            near = windows[:, : length // _NEAR_CARRIER * _NEAR_CARRIER].reshape(count, -1, _NEAR_CARRIER)
            features[0] /= np.sqrt(power(near @ np.ones(_NEAR_CARRIER, np.complex64)).mean(1) / _NEAR_CARRIER + 1e-3)
            features.append(envelope_spread(windows))
        return offset, features


def _ripple(windows: Samples) -> NDArray[np.float32]:
    """The fast part of the envelope. Echoes make a slow part, as the frequency sweeps through their response."""
    level = power(windows)
    blocks = level[:, : level.shape[1] // _SLOW * _SLOW].reshape(len(level), -1, _SLOW)
    ripple = (blocks / (blocks.mean(2, keepdims=True) + 1e-6) - 1).reshape(len(level), -1)
    return np.pad(ripple, ((0, 0), (0, level.shape[1] % _SLOW)))


def _carrier(windows: Samples, offset: NDArray[np.float32]) -> tuple[NDArray[np.float32], list[Embeddings]]:
    """The frequency of a pulse, and how far it slides between its halves as the oscillator warms."""
    half = windows.shape[1] // 2
    lag = min(half // 2, 16)
    back = turns(-offset * lag)
    early, late = (np.angle(correlation(part, lag) * back) / lag for part in (windows[:, :half], windows[:, half:]))
    return offset + (early + late) / 2, [late - early]


def _zoom(windows: Samples, offset: NDArray[np.float32], block: int) -> Samples:
    """Each window's spectrum around its own offset, over 1 / block of the band, at four bins to the resolution."""
    count, blocks = len(windows), windows.shape[1] // block
    within = turns(offset[:, None] * np.arange(block, dtype=np.float32))
    sums = np.vecdot(within[:, None], windows[:, : blocks * block].reshape(count, blocks, block))
    sums *= turns(-offset[:, None] * np.arange(0, blocks * block, block, dtype=np.float32))
    spectrum: Any = np.fft.fft(sums, 4 * blocks, norm="forward")
    return spectrum * (4 / block)

"""What `auto` measures in CSI: the ripple that no indoor channel could have made."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.features import Layout
from radioprint.signal.structure import power
from radioprint.signal.windows import Embeddings

_MOST_FEATURES = 96  # complex ones
_PILOTS = {28: (7, 21), 58: (11, 25, 53), 122: (11, 39, 75, 103)}  # up to each highest subcarrier
_FEWEST_TONES = 40  # a frame with fewer has none to spare


@dataclass(frozen=True)
class CsiRipple:
    """Divides each frame by a smooth fit of itself. The room's echoes are in the fit, and the radio's flaws remain."""

    kind = "csi-ripple"
    columns: NDArray[np.int64]
    """The subcarriers that are used."""
    smooth: NDArray[np.float32]
    """(columns, terms), orthonormal."""
    rough: NDArray[np.float32]
    """(columns, features), orthonormal and at right angles to `smooth`."""

    @classmethod
    def fit(cls, subcarriers: tuple[int, ...], terms: int) -> "CsiRipple":
        """`terms` is for a 20 MHz channel of 52 subcarriers, and grows with the width of the frame.

        Receivers filter their estimate, but not on the pilots or beside the centre, so those are left out.
        """
        away = np.abs(subcarriers)
        pilots = next((pilots for highest, pilots in _PILOTS.items() if away.max() <= highest), ())
        columns = np.flatnonzero(~np.isin(away, [*pilots, away.min()]) | (len(away) < _FEWEST_TONES))
        tones = np.array(subcarriers, np.float64)[columns]
        count = min(len(tones) // 2, max(1, round(terms * np.ptp(tones) / 52)))
        polynomials = legvander(2 * (tones - tones[0]) / np.ptp(tones) - 1, count - 1)
        smooth, rough = np.split(np.linalg.qr(polynomials, "complete")[0].astype(np.float32), [count], axis=1)
        return cls(columns, smooth.copy(), rough[:, :: -(-rough.shape[1] // _MOST_FEATURES)].copy())

    @property
    def layout(self) -> Layout:
        size = 2 * self.rough.shape[1]
        return Layout((size,), np.full(size, 2.0), paired=True)

    def __call__(self, csi: Samples) -> Embeddings:
        csi = np.take(csi, self.columns, axis=1)
        channel = csi @ self.smooth @ self.smooth.T
        ripple = (csi - channel) * channel.conj() * (1 / (power(channel) + 0.05))  # a fade would blow its noise up
        weight = 1 / (np.vecdot(ripple, ripple).real / csi.shape[1] + 2e-4)
        embeddings = np.empty((len(csi), 2 * self.rough.shape[1] + 1), like=csi)
        embeddings[:, :-1], embeddings[:, -1] = (ripple @ self.rough).view(np.float32) * weight[:, None], weight
        return embeddings

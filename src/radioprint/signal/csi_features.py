"""What `auto` measures in CSI, in models of format 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.structure import power
from radioprint.signal.windows import Embeddings

_MOST_FEATURES = 128  # subcarriers; a wider frame is reduced to this many evenly spread ones


@dataclass(frozen=True)
class CsiResidual:
    """Divides each frame by a smooth fit of itself. The room's echoes are in the fit, and the radio's flaws remain."""

    kind = "csi-residual"
    basis: NDArray[np.float32]
    """(subcarriers, terms), orthonormal."""

    def __call__(self, csi: Samples) -> Embeddings:
        channel = np.empty_like(csi)
        channel.real, channel.imag = (
            np.ascontiguousarray(part) @ self.basis @ self.basis.T for part in (csi.real, csi.imag)
        )
        ripple = (csi - channel) * channel.conj() / (power(channel) + 0.05)  # a fade would blow its noise up
        weight = 1 / (np.vecdot(ripple, ripple).real / csi.shape[1] + 2e-4)
        features = np.ascontiguousarray(ripple[:, :: -(-csi.shape[1] // _MOST_FEATURES)]).view(np.float32)
        return np.column_stack([features * weight[:, None], weight]).astype(np.float64)

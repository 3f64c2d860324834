"""What `auto` measures in I/Q that is not OFDM: `IqFeatures`, in groups, and weighted by each window's noise."""

from dataclasses import dataclass

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.signal.features import Layout, weighted
from radioprint.signal.iq_features import IqFeatures
from radioprint.signal.structure import envelope_spread
from radioprint.signal.windows import Embeddings

# The size and the exposure of each group. The first is the carrier offset.
_GROUPS = {
    "carrier": [(2, 1), (1, 3)],
    "steady": [(2, 1), (1, 3), (1, 3), (2, 3)],
    "varying": [(2, 1), (1, 4), (1, 4), (2, 4), (1, 8)],
}
_EXAMINED = 1024  # samples
_CLEAN = 0.05  # an envelope that varies less than this is not the better for it


@dataclass(frozen=True)
class Moments(IqFeatures):
    kind = "iq-moments"

    @property
    def layout(self) -> Layout:
        sizes, exposure = zip(*_GROUPS[self.family], strict=True)
        return Layout(sizes, np.repeat(exposure, sizes).astype(np.float64))

    def __call__(self, windows: Samples) -> Embeddings:
        features = super().__call__(windows)[:, :-1].T
        # Where the envelope is meant to be steady, its spread is noise, echoes or another signal.
        weight = np.ones(len(windows), np.float32)
        if self.family != "varying":
            weight /= envelope_spread(windows[:, :_EXAMINED]) + _CLEAN
        return weighted([(weight, list(group)) for group in np.split(features, np.cumsum(self.layout.sizes)[:-1])])

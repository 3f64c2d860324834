from dataclasses import dataclass
import numpy as np
from radioprint.signal.structure import correlation

@dataclass(frozen=True)
class IqFeatures:
    kind = "iq-features"
    lag: int
    @classmethod
    def fit(cls, windows, traits):
        return cls(traits.lag or 1)
    def __call__(self, windows):
        r = correlation(windows, self.lag); r = r / abs(r)
        return np.column_stack([r.real, r.imag, np.ones(len(r))]).astype(np.float64)

"""The path from a radio to the receiver of an I/Q recording: its multipath and its signal-to-noise ratio."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from radioprint.simulate import tgn
from radioprint.simulate.noise import Signal, complex_noise

SNR_RANGE_DB = (15.0, 30.0)
_SNR_WANDER_DB = 0.5
_GAIN_WANDER = 0.1
_SINC_REACH = 12  # samples kept on each side of a ray that falls between two samples


@dataclass(frozen=True, eq=False)
class Link:
    """Rays with `delays` in seconds and complex `gains`, both of shape (rays,), and the SNR at the receiver."""

    delays: NDArray[np.float64]
    gains: Signal
    snr_db: float

    @classmethod
    def draw(cls, rng: np.random.Generator, delay_scale: float) -> Self:
        """Any TGn channel, with or without line of sight, its delays stretched by `delay_scale`."""
        model = str(rng.choice(tgn.MODELS))
        delays, _ = tgn.delay_profile(model)
        gains = tgn.draw_taps(rng, model, 1, line_of_sight=rng.random() < 0.5)[0]
        return cls(delays * delay_scale, gains, rng.uniform(*SNR_RANGE_DB))

    def moved(self, rng: np.random.Generator) -> Self:
        """The same path a little later."""
        gains = self.gains * (1 + _GAIN_WANDER * complex_noise(rng, len(self.gains)))
        return replace(self, gains=gains, snr_db=rng.normal(self.snr_db, _SNR_WANDER_DB))

    def propagate(self, signal: Signal, sample_rate: float) -> Signal:
        """Sum the rays, without noise. The result is as long as `signal`, and a delay of 0 moves nothing."""
        lags = self.delays * sample_rate
        offsets = np.arange(-_SINC_REACH, np.ceil(lags.max()) + _SINC_REACH + 1) - lags[:, None]
        lanczos = np.sinc(offsets) * np.sinc(offsets / _SINC_REACH) * (np.abs(offsets) < _SINC_REACH)
        return np.convolve(signal, self.gains @ lanczos)[_SINC_REACH : _SINC_REACH + len(signal)]

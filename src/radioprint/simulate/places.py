"""The places where CSI is captured, and the channels that they give."""

from dataclasses import dataclass

import numpy as np

from radioprint.simulate import tgn
from radioprint.simulate.noise import Signal
from radioprint.simulate.waveforms import WIFI_SUBCARRIERS


@dataclass(frozen=True)
class Place:
    """A TGn model, an SNR, and the largest Doppler shift in turns per frame (0 where nothing moves)."""

    model: str
    line_of_sight: bool
    snr_db: float
    doppler: float = 0.0

    def draw_channel(self, rng: np.random.Generator, frames: int) -> Signal:
        """The channel of one spot in this place: (frames, 52). Each ray's Doppler shift follows from its bearing."""
        delays, _ = tgn.delay_profile(self.model)
        taps = tgn.draw_taps(rng, self.model, 1, line_of_sight=self.line_of_sight)
        shifts = self.doppler * np.cos(rng.uniform(0, np.pi, len(delays)))
        turning = np.exp(2j * np.pi * np.outer(np.arange(frames), shifts))
        return (taps * turning) @ tgn.delay_responses(delays, WIFI_SUBCARRIERS, tgn.SUBCARRIER_SPACING)


PLACES = {
    "P1": Place("B", line_of_sight=True, snr_db=35),
    "P2": Place("C", line_of_sight=True, snr_db=33),
    "P3": Place("D", line_of_sight=True, snr_db=31),
    "P4": Place("B", line_of_sight=False, snr_db=30),
    "P5": Place("C", line_of_sight=False, snr_db=29),
    "P6": Place("C", line_of_sight=False, snr_db=26),
    "P7": Place("D", line_of_sight=False, snr_db=25),
    "P8": Place("D", line_of_sight=False, snr_db=22),
    "P9": Place("D", line_of_sight=False, snr_db=24, doppler=0.08),  # walking at 1 m/s, 100 frames a second
}

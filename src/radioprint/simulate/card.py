"""One Wi-Fi card, as it shows in the CSI that a receiver measures from its frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from radioprint.simulate import tgn
from radioprint.simulate.impairments import imbalance_gains
from radioprint.simulate.noise import Signal, complex_noise
from radioprint.simulate.radio import DRIFT, Radio
from radioprint.simulate.waveforms import WIFI_LONG_TRAINING, WIFI_SUBCARRIERS

RIPPLE_RMS = 0.04
"""The RMS departure of a card's filter from a flat one, amplitude and phase together."""

# Ripple is a sum of sinusoids across frequency, each as fast as an echo of this delay would cause. Indoor echoes end
# at 390 ns, so no room can mimic the faster ones.
_RIPPLE_DELAYS = np.outer((-1, 1), np.arange(1, 9) * 125e-9).ravel()


def _draw_ripple(rng: np.random.Generator) -> Signal:
    weights = complex_noise(rng, len(_RIPPLE_DELAYS)) * (RIPPLE_RMS / len(_RIPPLE_DELAYS) ** 0.5)
    return weights @ tgn.delay_responses(_RIPPLE_DELAYS, WIFI_SUBCARRIERS, tgn.SUBCARRIER_SPACING)


@dataclass(frozen=True, eq=False)
class Card:
    """A `radio`, of whose flaws only I/Q imbalance shows in CSI, and a filter whose log gain is `ripple`: (52,)."""

    radio: Radio
    ripple: Signal

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        """One unit off the production line."""
        return cls(Radio.draw(rng), _draw_ripple(rng))

    def drifted(self, rng: np.random.Generator) -> Self:
        """The same unit in another session."""
        return type(self)(self.radio.drifted(rng), self.ripple + DRIFT * _draw_ripple(rng))

    def response(self) -> Signal:
        """The CSI of this card over a flat channel without noise: (52,).

        Imbalance adds the long training symbol's value at −k to subcarrier k. The receiver divides by the value at k,
        so the image adds or subtracts as the two signs agree or differ.
        """
        direct, image = imbalance_gains(self.radio.gain_imbalance_db, self.radio.phase_imbalance_deg)
        return (direct + image * WIFI_LONG_TRAINING[::-1] / WIFI_LONG_TRAINING) * np.exp(self.ripple)

"""One physical transmitter: the values of its flaws, and the order in which they act."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from radioprint.simulate import impairments
from radioprint.simulate.noise import Signal

DRIFT = 0.03
"""How far each flaw of a radio or card strays in a session, as a share of its spread between units."""

POPULATION = {
    "oscillator_ppm": (0.0, 10.0),
    "gain_imbalance_db": (0.0, 0.4),
    "phase_imbalance_deg": (0.0, 2.5),
    "leakage_dbc": (-30.0, 4.0),
    "leakage_phase_deg": (0.0, 180.0),
    "backoff_db": (12.0, 1.5),
    "am_pm_deg": (10.0, 4.0),
    "linewidth_dbhz": (13.0, 2.0),
}
"""The mean and standard deviation of each flaw among cheap radios of one model."""


@dataclass(frozen=True)
class Radio:
    """A transmitter's flaws. `impairments` defines each; `linewidth_dbhz` is the line width in dB above 1 Hz."""

    oscillator_ppm: float
    gain_imbalance_db: float
    phase_imbalance_deg: float
    leakage_dbc: float
    leakage_phase_deg: float
    backoff_db: float
    am_pm_deg: float
    linewidth_dbhz: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        """One unit off the production line."""
        return cls(**{flaw: rng.normal(mean, spread) for flaw, (mean, spread) in POPULATION.items()})

    def drifted(self, rng: np.random.Generator) -> Self:
        """The same unit in another session."""
        values = {flaw: rng.normal(getattr(self, flaw), DRIFT * spread) for flaw, (_, spread) in POPULATION.items()}
        return replace(self, **values)

    def transmit(self, rng: np.random.Generator, packet: Signal, sample_rate: float, frequency: float) -> Signal:
        """What leaves the antenna for a `packet` of unit power, as baseband around the nominal `frequency` in Hz."""
        signal = impairments.unbalance(packet, self.gain_imbalance_db, self.phase_imbalance_deg)
        signal = impairments.leak(signal, self.leakage_dbc, self.leakage_phase_deg)
        signal = impairments.shift(signal, self.oscillator_ppm * 1e-6 * frequency, sample_rate)
        phase = impairments.draw_phase_noise(rng, len(signal), 10 ** (self.linewidth_dbhz / 10), sample_rate)
        return impairments.amplify(signal * np.exp(1j * phase), self.backoff_db, self.am_pm_deg)

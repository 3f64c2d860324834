"""Simulated radios with known flaws, for trying radioprint without hardware."""

from radioprint.simulate.iq import SimulatedRecording, simulate_iq, write_iq
from radioprint.simulate.radio import Radio
from radioprint.simulate.waveforms import WAVEFORMS

__all__ = ["WAVEFORMS", "Radio", "SimulatedRecording", "simulate_iq", "write_iq"]

"""Simulated radios with known flaws, for trying radioprint without hardware."""

from radioprint.simulate.card import Card
from radioprint.simulate.csi import SimulatedCapture, simulate_csi, write_csi
from radioprint.simulate.iq import SimulatedRecording, simulate_iq, write_iq
from radioprint.simulate.places import PLACES
from radioprint.simulate.radio import Radio
from radioprint.simulate.tgn import K_FACTOR_DB, delay_profile, draw_responses
from radioprint.simulate.waveforms import WAVEFORMS

__all__ = [
    "K_FACTOR_DB",
    "PLACES",
    "WAVEFORMS",
    "Card",
    "Radio",
    "SimulatedCapture",
    "SimulatedRecording",
    "delay_profile",
    "draw_responses",
    "simulate_csi",
    "simulate_iq",
    "write_csi",
    "write_iq",
]

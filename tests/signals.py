"""Small synthetic captures whose right answers are known."""

import subprocess
import sys

import numpy as np

RATE = 250_000
PULSE, PULSES, PERIOD, LEAD = 120, 24, 700, 6000
SENSORS = {"attic": -0.2, "cellar": 0.05, "garden": 0.3}
STRANGER = -0.41
CARDS = ("card0", "card1", "card2")
TONES = np.delete(np.arange(-26, 27), 26)


def noise(shape, seed=0):
    rng = np.random.default_rng(seed)
    return ((rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)).astype(np.complex64)


def pulse_rows(offset, count, seed=0, length=PULSE):
    """On-off pulses of a carrier `offset` cycles a sample from the centre, 17 dB over their noise."""
    rng = np.random.default_rng([seed, 1])
    phase = (offset + 0.001 * rng.standard_normal()) * np.arange(length) + rng.random((count, 1))
    return (0.5 * np.exp(2j * np.pi * phase) + 0.07 * noise((count, length), seed)).astype(np.complex64)


def transmission(offset, seed=0):
    """Noise, then one train of pulses, then noise."""
    samples = 0.07 * noise(2 * LEAD + PULSES * PERIOD, seed + 1000)
    for number, pulse in enumerate(pulse_rows(offset, PULSES, seed)):
        samples[LEAD + number * PERIOD :][:PULSE] = pulse
    return samples


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.asarray(samples, np.complex64).tofile(path)
    return path


def write_sensors(folder, sensors=SENSORS, takes=5, seed=0):
    for number, (name, offset) in enumerate(sensors.items()):
        for take in range(takes):
            write(folder / name / f"g{take}_433.92M_250k.cf32", transmission(offset, seed + 20 * number + take))
    return folder


def ofdm(length, seed=0, size=64, prefix=16, used=52):
    rng = np.random.default_rng(seed)
    grid = np.zeros((length // size + 1, size), complex)
    tones = np.delete(np.arange(-used // 2, used // 2 + 1), used // 2)
    grid[:, tones] = np.exp(0.5j * np.pi * rng.integers(4, size=(len(grid), used)))
    symbols = np.fft.ifft(grid) * size / np.sqrt(used)
    return np.c_[symbols[:, -prefix:], symbols].ravel()[:length].astype(np.complex64)


def card_frames(card, count, seed=0, tones=TONES):
    """CSI of a card with a strong ripple of its own, in a mild room, with each frame's own gain, phase and slope."""
    rng = np.random.default_rng([card, seed])
    room = 1 + 0.15 * np.exp(2j * np.pi * (rng.random() + tones * rng.uniform(0.002, 0.01)))
    frame = np.exp(2j * np.pi * (rng.random((count, 1)) + tones * rng.uniform(-0.03, 0.03, (count, 1))))
    clean = room * (1 + 0.15 * noise(len(tones), 500 + card)) + 0.02 * noise((count, len(tones)), seed + 7 * card)
    return (clean * frame * rng.uniform(20, 60, (count, 1))).astype(np.complex64)


def write_cards(folder, cards=3, sessions=2, takes=2, frames=100):
    for session, card, take in np.ndindex(sessions, cards, takes):
        path = folder / f"P{session + 1}" / f"card{card}" / f"take{take}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, csi=card_frames(card, frames, 10 * session + take), subcarriers=TONES)
    return folder


def run(*arguments, **options):
    """The real command, in a process of its own."""
    line = [sys.executable, "-m", "radioprint", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result

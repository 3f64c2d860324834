"""Flawless packets of each waveform: complex baseband of shape (samples,), with random data and length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from radioprint.simulate.noise import Signal, unit_power


def _signs(text: str) -> NDArray[np.float64]:
    return np.array([{"+": 1.0, "-": -1.0}[sign] for sign in text])


def _qam(rng: np.random.Generator, levels: int, *shape: int) -> Signal:
    """Random points of a square constellation of unit power, with `levels` values on each axis."""
    i, q = 2 * rng.integers(levels, size=(2, *shape)) - (levels - 1)
    return (i + 1j * q) / np.sqrt(2 * (levels**2 - 1) / 3)


def _shift_register(state: Sequence[int], taps: Sequence[int], count: int) -> NDArray[np.int64]:
    """`count` bits that begin with `state`; bit n + len(state) is the sum, modulo 2, of the bits n + tap."""
    bits = list(state)
    for n in range(count - len(state)):
        bits.append(sum(bits[n + tap] for tap in taps) % 2)
    return np.array(bits)


def _ofdm(grid: Signal, subcarriers: NDArray[np.int64], size: int, prefixes: Sequence[int]) -> Signal:
    """Turn each row of `grid` (symbols, subcarriers) into `size` samples behind a cyclic prefix of its own length."""
    spectra = np.zeros((len(grid), size), complex)
    spectra[:, subcarriers] = grid
    symbols = zip(np.fft.ifft(spectra), prefixes, strict=True)
    return unit_power(np.concatenate([symbol[np.arange(-prefix, size) % size] for symbol, prefix in symbols]))


WIFI_SUBCARRIERS = np.delete(np.arange(-26, 27), 26)
WIFI_LONG_TRAINING = _signs("++--++-+-++++++--++-+-++++" + "+--++-+-+-----++--+-+-++++")
_WIFI_SHORT_TRAINING = np.sqrt(13 / 6) * (1 + 1j) * _signs("+-+--+--++++")  # on every fourth subcarrier
_WIFI_PILOTS = np.isin(WIFI_SUBCARRIERS, (-21, -7, 7, 21))
_WIFI_PILOT_POLARITY = 1 - 2 * _shift_register([1] * 7, (0, 3), 7 + 127)[7:]


def wifi_packet(rng: np.random.Generator) -> Signal:
    """802.11a at 20 MS/s: both training fields, a BPSK header symbol and 16-QAM data; 10,000 to 16,000 samples."""
    count = int(rng.integers(121, 197))
    short = np.zeros(52, complex)
    short[WIFI_SUBCARRIERS % 4 == 0] = _WIFI_SHORT_TRAINING
    body = _qam(rng, 4, count, 52)
    body[0] = rng.choice((-1, 1), 52)
    body[:, _WIFI_PILOTS] = np.outer(np.resize(_WIFI_PILOT_POLARITY, count), _signs("+++-"))
    # Each training field is 160 samples: one symbol whose prefix is a symbol and a half long.
    return _ofdm(np.vstack([short, WIFI_LONG_TRAINING, body]), WIFI_SUBCARRIERS, 64, [96, 96] + [16] * count)


_LORA_CHIPS = 2**7
_LORA_OVERSAMPLING = 4


def _chirps(symbols: Sequence[int]) -> Signal:
    """An up-chirp for each symbol, begun that many chips into the sweep. The phase is continuous throughout."""
    start = np.array(symbols)[:, None]
    chip = (start + np.arange(_LORA_CHIPS * _LORA_OVERSAMPLING) / _LORA_OVERSAMPLING) % _LORA_CHIPS
    turns = (chip**2 - start**2) / (2 * _LORA_CHIPS) - (chip - start) / 2
    return np.exp(2j * np.pi * turns).ravel()


def lora_packet(rng: np.random.Generator) -> Signal:
    """LoRa SF7, 125 kHz wide at 500 kS/s: 8 up-chirps, sync word 0x12, 2¼ down-chirps and 13 to 23 data symbols."""
    down = _chirps([0]).conj()
    data = rng.integers(_LORA_CHIPS, size=rng.integers(13, 24)).tolist()
    return np.concatenate([_chirps([0] * 8 + [8, 16]), down, down, down[: len(down) // 4], _chirps(data)])


_NR_SUBCARRIERS = np.arange(-150, 150)
_NR_SLOT_PREFIXES = [40, 36, 36, 36, 36, 36, 36] * 2


@cache
def _nr_reference(slot: int, symbol: int) -> Signal:
    """A demodulation reference symbol of cell 0: QPSK from the length-31 Gold code, on every other subcarrier."""
    start = 2**17 * (14 * slot + symbol + 1)
    count = 1600 + len(_NR_SUBCARRIERS)
    first = _shift_register([1] + [0] * 30, (0, 3), count)
    second = _shift_register([start >> bit & 1 for bit in range(31)], (0, 1, 2, 3), count)
    signs = 1 - 2 * (first ^ second)[1600:]
    reference = np.zeros(len(_NR_SUBCARRIERS), complex)
    reference[::2] = signs[::2] + 1j * signs[1::2]
    return reference


def nr_packet(rng: np.random.Generator) -> Signal:
    """A 5G-like CP-OFDM uplink at 7.68 MS/s: 2 or 3 slots of 16-QAM on 300 subcarriers, references at 2 and 11."""
    slots = int(rng.integers(2, 4))
    grid = _qam(rng, 4, slots, 14, len(_NR_SUBCARRIERS))
    for slot in range(slots):
        for symbol in (2, 11):
            grid[slot, symbol] = _nr_reference(slot, symbol)
    return _ofdm(grid.reshape(14 * slots, -1), _NR_SUBCARRIERS, 512, _NR_SLOT_PREFIXES * slots)


@dataclass(frozen=True)
class Waveform:
    """A source of packets, its rate and carrier in Hz, and how much longer than indoors its echoes are."""

    draw_packet: Callable[[np.random.Generator], Signal]
    sample_rate: float
    frequency: float
    delay_scale: float


WAVEFORMS = {
    "wifi": Waveform(wifi_packet, sample_rate=20e6, frequency=2437e6, delay_scale=1),
    "lora": Waveform(lora_packet, sample_rate=500e3, frequency=868.1e6, delay_scale=20),
    "5g": Waveform(nr_packet, sample_rate=7.68e6, frequency=1950e6, delay_scale=6),
}

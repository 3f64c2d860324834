"""Simulated CSI captures: frames from a card, in a place, as a commodity receiver reports them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radioprint.errors import RadioprintError
from radioprint.simulate import tgn
from radioprint.simulate.arguments import check_arguments, device_name, empty_folder, stream, take_path
from radioprint.simulate.card import Card
from radioprint.simulate.noise import Signal, add_noise, unit_power
from radioprint.simulate.places import PLACES
from radioprint.simulate.waveforms import WAVEFORMS, WIFI_SUBCARRIERS

_GAIN_SPREAD_DB = 2.0
_TIMING_ERROR = 100e-9  # seconds either way: two samples


@dataclass(frozen=True, eq=False)
class SimulatedCapture:
    """One take of one card. `csi` is (frames, 52), at the signed `subcarriers` around `frequency` in Hz."""

    device: str
    session: str
    take: int
    csi: NDArray[np.complex64]
    subcarriers: NDArray[np.int64]
    frequency: float


def simulate_csi(
    *, radios: int = 8, sessions: int = 9, recordings: int = 3, frames: int = 200, seed: int = 0
) -> Iterator[SimulatedCapture]:
    """Yield `recordings` takes of `frames` frames for each card in each of the first `sessions` places.

    A take depends on the seed and on its own card, place and number, not on how many others there are.

    >>> first = next(simulate_csi())
    >>> first.device, first.session, first.csi.shape
    ('radio01', 'P1', (200, 52))
    """
    check_arguments(seed, radios=radios, sessions=sessions, recordings=recordings, frames=frames)
    if sessions > len(PLACES):
        raise RadioprintError(
            f"The number of sessions is {sessions}, but a CSI session is a place and the simulator has {len(PLACES)}. "
            f"Use {len(PLACES)} or fewer."
        )
    takes = product(range(1, sessions + 1), range(1, radios + 1), range(1, recordings + 1))
    return (_capture(frames, seed, number, session, take) for session, number, take in takes)


def write_csi(
    folder: str | PathLike[str],
    *,
    radios: int = 8,
    sessions: int = 9,
    recordings: int = 3,
    frames: int = 200,
    seed: int = 0,
) -> list[Path]:
    """Write the takes of `simulate_csi` as `.npz` files under a new or empty `folder`, and return their paths."""
    takes = simulate_csi(radios=radios, sessions=sessions, recordings=recordings, frames=frames, seed=seed)
    with empty_folder(folder) as root:
        return [_write_npz(root, capture) for capture in takes]


def _capture(frames: int, seed: int, number: int, session: int, take: int) -> SimulatedCapture:
    card = Card.draw(stream(seed, number)).drifted(stream(seed, number, session))
    name, place = list(PLACES.items())[session - 1]
    rng = stream(seed, number, session, take)
    received = add_noise(rng, unit_power(card.response() * place.draw_channel(rng, frames)), place.snr_db)
    csi = (received * _draw_receiver_errors(rng, frames)).astype(np.complex64)
    return SimulatedCapture(device_name(number), name, take, csi, WIFI_SUBCARRIERS.copy(), WAVEFORMS["wifi"].frequency)


def _draw_receiver_errors(rng: np.random.Generator, frames: int) -> Signal:
    """The gain, common phase and timing slope that a receiver puts on each frame: (frames, 52)."""
    gains = 10 ** (rng.normal(0, _GAIN_SPREAD_DB, frames) / 20) * np.exp(2j * np.pi * rng.random(frames))
    timing = rng.uniform(-_TIMING_ERROR, _TIMING_ERROR, frames)
    return gains[:, None] * tgn.delay_responses(timing, WIFI_SUBCARRIERS, tgn.SUBCARRIER_SPACING)


def _write_npz(root: Path, capture: SimulatedCapture) -> Path:
    path = take_path(root, capture.session, capture.device, capture.take).with_suffix(".npz")
    np.savez(path, csi=capture.csi, subcarriers=capture.subcarriers, frequency=capture.frequency)
    return path

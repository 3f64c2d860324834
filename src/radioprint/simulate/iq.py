"""Simulated I/Q recordings: packets from a radio, through a link, into a receiver."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radioprint.errors import RadioprintError
from radioprint.simulate.arguments import check_arguments, device_name, empty_folder, stream, take_path
from radioprint.simulate.link import Link
from radioprint.simulate.noise import Signal, add_noise, unit_power
from radioprint.simulate.radio import Radio
from radioprint.simulate.waveforms import WAVEFORMS, Waveform

_LEVEL = 0.1  # a packet's RMS as a share of full scale, which leaves 20 dB for its peaks


@dataclass(frozen=True, eq=False)
class SimulatedRecording:
    """One take of one radio. `samples` has a full scale of 1; `packets` holds (start, count) in samples."""

    device: str
    session: str
    take: int
    samples: NDArray[np.complex64]
    sample_rate: float
    frequency: float
    packets: list[tuple[int, int]]


def simulate_iq(
    *, waveform: str = "wifi", radios: int = 8, sessions: int = 3, recordings: int = 3, packets: int = 8, seed: int = 0
) -> Iterator[SimulatedRecording]:
    """Yield `recordings` takes of `packets` packets for each session and radio.

    A take depends on the seed and on its own radio, session and number, not on how many others there are.

    >>> first = next(simulate_iq(waveform="lora"))
    >>> first.device, first.session, first.take, len(first.packets)
    ('radio01', 'day1', 1, 8)
    """
    if waveform not in WAVEFORMS:
        raise RadioprintError(f"The simulator has no waveform {waveform!r}. Use one of {', '.join(WAVEFORMS)}.")
    check_arguments(seed, radios=radios, sessions=sessions, recordings=recordings, packets=packets)
    takes = product(range(1, sessions + 1), range(1, radios + 1), range(1, recordings + 1))
    return (_record(WAVEFORMS[waveform], packets, seed, number, day, take) for day, number, take in takes)


def write_iq(
    folder: str | PathLike[str],
    *,
    waveform: str = "wifi",
    radios: int = 8,
    sessions: int = 3,
    recordings: int = 3,
    packets: int = 8,
    seed: int = 0,
) -> list[Path]:
    """Write the takes of `simulate_iq` as SigMF under a new or empty `folder`, and return their metadata files."""
    takes = simulate_iq(
        waveform=waveform, radios=radios, sessions=sessions, recordings=recordings, packets=packets, seed=seed
    )
    description = f"Simulated by radioprint, not recorded: {waveform} packets, seed {seed}."
    with empty_folder(folder) as root:
        return [_write_sigmf(root, recording, description) for recording in takes]


def _record(waveform: Waveform, packets: int, seed: int, number: int, day: int, take: int) -> SimulatedRecording:
    session_rng, rng = stream(seed, number, day), stream(seed, number, day, take)
    radio = Radio.draw(stream(seed, number)).drifted(session_rng)
    link = Link.draw(session_rng, waveform.delay_scale).moved(rng)
    rate, frequency = waveform.sample_rate, waveform.frequency
    sent = [radio.transmit(rng, waveform.draw_packet(rng), rate, frequency) for _ in range(packets)]
    air, spans = _space_out(rng, [unit_power(link.propagate(packet, rate)) for packet in sent])
    samples = (_LEVEL * add_noise(rng, air, link.snr_db)).astype(np.complex64)
    return SimulatedRecording(device_name(number), f"day{day}", take, samples, rate, frequency, spans)


def _space_out(rng: np.random.Generator, packets: list[Signal]) -> tuple[Signal, list[tuple[int, int]]]:
    """Put silence of a half to one times the longest packet around each packet; return their (start, count) too."""
    counts = [len(packet) for packet in packets]
    gaps = rng.integers((max(counts) + 1) // 2, max(counts), len(packets) + 1)
    starts = np.cumsum(gaps + np.array([0, *counts])).tolist()
    air = np.zeros(starts.pop(), np.complex64)
    for start, packet in zip(starts, packets, strict=True):
        air[start : start + len(packet)] = packet
    return air, list(zip(starts, counts, strict=True))


def _write_sigmf(root: Path, recording: SimulatedRecording, description: str) -> Path:
    from sigmf import SigMFFile

    path = take_path(root, recording.session, recording.device, recording.take)
    data, meta = path.with_suffix(".sigmf-data"), path.with_suffix(".sigmf-meta")
    data.write_bytes(np.rint(recording.samples.view(np.float32) * 2**15).clip(-(2**15), 2**15 - 1).astype("<i2").data)
    fields = {"core:datatype": "ci16_le", "core:sample_rate": recording.sample_rate, "core:description": description}
    pair = SigMFFile(data_file=data, global_info=fields)
    pair.add_capture(0, metadata={"core:frequency": recording.frequency})
    for start, count in recording.packets:
        pair.add_annotation(start, count, metadata={"core:label": recording.device})
    pair.tofile(meta, skip_validate=True)  # validating takes twice as long as simulating; the tests do it
    return meta

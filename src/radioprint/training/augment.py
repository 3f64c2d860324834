"""DeepCRF's augmentation: a denoised frame, sent through a random indoor channel, with noise."""

import numpy as np
import torch
from torch import Tensor

from radioprint.capture.recording import Samples
from radioprint.dataset.store import Dataset, Rows, number_runs, places_within
from radioprint.scoring.scorer import Labels
from radioprint.signal.cleanup import align
from radioprint.signal.front_end import CsiFrontEnd
from radioprint.simulate.tgn import MODELS, SUBCARRIER_SPACING, draw_responses

DENOISED_FRAMES = 40
SNR_DB = (8.0, 43.0)
_CHANNELS_EACH = 4096
_MOST_DENOISED = 1 << 20  # frames


def denoise(dataset: Dataset, rows: Rows) -> tuple[Samples, Labels]:
    """Means of 40 consecutive frames of one sender and chain, each divided by its own mean; and their devices."""
    chain = places_within(number_runs(dataset.run[rows], dataset.start[rows]))
    series = number_runs(dataset.run[rows], chain)
    means, labels = [], []
    for own in np.split(rows[np.argsort(series, kind="stable")], np.cumsum(np.bincount(series))[:-1]):
        for part in np.array_split(own, max(1, len(own) // DENOISED_FRAMES)):
            frames = dataset.values[part]
            level = frames.mean(1, keepdims=True).real.clip(0.1)  # cleaning has made it real; a deep fade is near 0
            means.append((frames / level).mean(0))
            labels.append(dataset.device[part[0]])
    return np.array(means), np.array(labels)


class ChannelAugmenter:
    """Draws batches on the training device, from a bank of TGn B, C and D channels with and without line of sight."""

    def __init__(self, dataset: Dataset, rows: Rows, device: torch.device, seed: int) -> None:
        front_end = dataset.front_end
        assert isinstance(front_end, CsiFrontEnd)
        rng, tones = np.random.default_rng(seed), np.array(front_end.subcarriers)
        spacing = SUBCARRIER_SPACING / (4 if front_end.frame_format == "HE" else 1)
        bank = [
            draw_responses(rng, model, tones, _CHANNELS_EACH, line_of_sight=direct, spacing=spacing)
            for model in MODELS
            for direct in (False, True)
        ]
        frames, labels = denoise(dataset, dataset.sample(rows, _MOST_DENOISED, together=10 * DENOISED_FRAMES))
        self._channels = torch.from_numpy(np.concatenate(bank)).to(device)
        self._frames, self._labels = torch.from_numpy(frames).to(device), torch.from_numpy(labels).to(device)
        self._tones = tones

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """`count` frames (count, subcarriers, 2), cleaned as real ones are, and their devices."""
        device = self._frames.device
        frame = torch.randint(len(self._frames), (count,), generator=generator, device=device)
        channel = torch.randint(len(self._channels), (count,), generator=generator, device=device)
        csi = _unit_power(self._frames[frame] * self._channels[channel])
        snr = torch.empty(count, 1, device=device).uniform_(*SNR_DB, generator=generator)
        noise = torch.randn(csi.shape, dtype=csi.dtype, generator=generator, device=device) * 10 ** (-snr / 20)
        return torch.view_as_real(align(_unit_power(csi + noise), self._tones, torch)), self._labels[frame]


def _unit_power(csi: Tensor) -> Tensor:
    return csi * csi.abs().square().mean(1, keepdim=True).rsqrt()

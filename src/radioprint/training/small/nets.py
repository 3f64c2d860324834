"""The small networks. Each takes (batch, width, 2), and ends in a linear layer called `last`."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from radioprint.training.deepcrf_net import FLAT

FLOOR = -1.0
HOP = 8


def _image(windows: Tensor) -> Tensor:
    return windows.unsqueeze(1).permute(0, 3, 1, 2)


def _flat(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1)


class Small(nn.Module):
    last: nn.Linear

    @torch.no_grad()
    def rescale(self, scale: Tensor, shift: Tensor) -> None:
        """Make each output `scale` times what it was, plus `shift`."""
        self.last.weight.mul_(scale[:, None])
        self.last.bias.mul_(scale).add_(shift)


class Pruned(Small):
    """MTPL's encoder with fewer channels, which are real and have their batch norm folded in.

    Each channel is scaled so that the ReLU's floor lies at -1 and the padding at 0. A block is then one convolution
    with a clamp, and a pooling.
    """

    def __init__(self, window: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(*pair, (1, 3), padding=(0, 1)) for pair in itertools.pairwise((2, *widths))
        )
        self.last = nn.Linear(widths[-1] * (window >> len(widths)), outputs)

    def forward(self, windows: Tensor) -> Tensor:
        signal = _image(windows)
        for conv in self.convs:
            signal = functional.hardtanh(functional.max_pool2d(conv(signal), (1, 2)), FLOOR, torch.inf)
        return self.last(_flat(signal))


class FilterBank(Small):
    """For I/Q: the mean power behind each of some learned filters of 16 samples, then a small dense network.

    The filters are real and have a bias, so they see the spectrum, the carrier offset, I/Q imbalance and leakage.
    """

    def __init__(self, outputs: int, filters: int, rank: int = 16) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(4 * HOP + 1, filters) / 10)
        self.norm = nn.BatchNorm1d(filters)
        self.dense = nn.Sequential(nn.Linear(filters, filters), nn.ReLU(), nn.Linear(filters, rank))
        self.last = nn.Linear(rank, outputs)

    def forward(self, windows: Tensor) -> Tensor:
        frames = functional.pad(windows.flatten(1).unfold(1, 4 * HOP, 2 * HOP), (0, 1), value=1.0)
        moments = frames.mT @ frames / frames.shape[1]  # so no filter is ever run along the window
        return self.last(self.dense(self.norm((moments @ self.filters * self.filters).sum(1))))


class PlainCsi(Small):
    """For CSI: convolutions and ReLUs alone, which ONNX Runtime fuses. DeepCRF's norms and GELUs it does not."""

    def __init__(self, subcarriers: int, outputs: int, channels: int, hidden: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.flat = nn.Buffer(torch.tensor(FLAT), persistent=False)
        self.convs = nn.ModuleList()
        for stride in strides:
            self.convs.append(nn.Conv2d(channels if self.convs else 2, channels, (1, 3), (1, stride), (0, 1)))
            subcarriers = -(-subcarriers // stride)
        self.dense = nn.Sequential(nn.Linear(channels * subcarriers, hidden), nn.ReLU())
        self.last = nn.Linear(hidden, outputs)

    def forward(self, csi: Tensor) -> Tensor:
        maps = _image(functional.layer_norm(csi - self.flat, csi.shape[1:]))
        for conv in self.convs:
            maps = conv(maps).relu_()
        return self.last(self.dense(_flat(maps)))

"""DeepCRF's encoder for CSI, for any number of subcarriers.

Feature maps are (batch, subcarriers, channels), so each convolution is a matrix product over a few neighbours.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = 64
BRANCH = CHANNELS // 4
FEATURES = 52
FLAT = (1.0, 0.0)
"""The CSI of no channel at all, taken off the input. Radios differ from it by a few percent, which dropout on the
constant would drown: stage I then maps every frame to one point."""


def _image(maps: Tensor) -> Tensor:
    """The same memory seen as a channels-last image of one row."""
    return maps.unsqueeze(1).permute(0, 3, 1, 2)


def _maps(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _activate(maps: Tensor) -> Tensor:
    """A layer norm over the whole map with no learned scale, then GELU."""
    return functional.gelu(functional.layer_norm(maps, maps.shape[1:]))


class Conv(nn.Conv2d):
    """A convolution across subcarriers that keeps their number."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__(inputs, outputs, (1, taps), padding=(0, taps // 2))

    def forward(self, input: Tensor) -> Tensor:
        return _maps(super().forward(_image(input)))


class Block(nn.Module):
    """Four branches side by side."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(CHANNELS, 3 * BRANCH)  # the first step of three branches
        self.three, self.five = Conv(BRANCH, BRANCH, 3), Conv(BRANCH, BRANCH, 5)
        self.pooled = nn.Linear(CHANNELS, BRANCH)

    def forward(self, maps: Tensor) -> Tensor:
        one, three, five = self.narrow(maps).split(BRANCH, -1)
        pooled = self.pooled(_maps(functional.max_pool2d(_image(maps), (1, 3), 1, (0, 1))))
        branches = one, self.three(functional.gelu(three.contiguous())), self.five(functional.gelu(five.contiguous()))
        return torch.cat([_activate(branch) for branch in (*branches, pooled)], -1)


class DeepCrfEncoder(nn.Module):
    """(batch, subcarriers, 2) -> (batch, 52)"""

    def __init__(self, subcarriers: int) -> None:
        super().__init__()
        self.shared = nn.Conv2d(1, CHANNELS, (3, 1), padding=(1, 0))
        self.joint = Conv(2 * CHANNELS, CHANNELS, 3)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.dropout = nn.Dropout(0.5)
        self.linear = nn.Linear(CHANNELS * ((subcarriers + 1) // 2), FEATURES)
        self.flat = nn.Buffer(torch.tensor(FLAT), persistent=False)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)  # random biases would put a constant back

    def first_kernel(self) -> Tensor:
        """The filters that both parts share, as one convolution from 2 channels to 128: (128, 2, 1, 3)."""
        both = torch.eye(2, device=self.shared.weight.device)[:, None, :, None, None]
        return (both * self.shared.weight.transpose(2, 3)).flatten(0, 1)

    def forward(self, csi: Tensor) -> Tensor:
        assert self.shared.bias is not None
        maps = _maps(
            functional.conv2d(_image(csi - self.flat), self.first_kernel(), self.shared.bias.repeat(2), padding=(0, 1))
        )
        maps = _activate(self.joint(_activate(maps)))
        for block in self.blocks:
            maps = block(maps)
        maps = _maps(functional.max_pool2d(_image(maps), (1, 3), (1, 2), (0, 1)))
        return self.linear(self.dropout(maps.flatten(1)))

"""MTPL's complex-valued encoder and decoder.

A complex signal of C channels is a real tensor (batch, 2C, 1, length), real parts first, in channels-last memory.
With kernel A + jB, the complex convolution is one real convolution with the block kernel [[A, -B], [B, A]].
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from radioprint.training.block_end import block_end

CHANNELS = 64
MAX_BLOCKS = 9
FEATURES = 128


def block_count(window: int) -> int:
    """Each block halves the length, so a short window has fewer."""
    return min(MAX_BLOCKS, window.bit_length() - 1)


class ComplexConv(nn.Module):
    """A complex convolution with three taps that keeps the length."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * inputs)
        self.real = nn.Parameter(torch.empty(outputs, inputs, 1, 3).uniform_(-bound, bound))
        self.imag = nn.Parameter(torch.empty(outputs, inputs, 1, 3).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(2 * outputs).uniform_(-bound, bound))

    def kernel(self) -> Tensor:
        """(2 · outputs, 2 · inputs, 1, 3)"""
        return torch.cat([torch.cat([self.real, -self.imag], 1), torch.cat([self.imag, self.real], 1)])

    def forward(self, signal: Tensor) -> Tensor:
        kernel = self.kernel().contiguous(memory_format=torch.channels_last)
        return functional.conv2d(signal, kernel, self.bias, padding=(0, 1))


class ComplexUpConv(ComplexConv):
    """A transposed complex convolution of stride 2, giving `length` samples: twice its input's, or one fewer."""

    def __init__(self, inputs: int, outputs: int, length: int) -> None:
        super().__init__(inputs, outputs)
        self.length = length

    def forward(self, signal: Tensor) -> Tensor:
        kernel = self.kernel().transpose(0, 1).contiguous(memory_format=torch.channels_last)
        extra = 1 - self.length % 2
        return functional.conv_transpose2d(signal, kernel, self.bias, (1, 2), (0, 1), (0, extra))


class ComplexEncoder(nn.Module):
    """(batch, window, 2) -> (batch, 128)"""

    def __init__(self, window: int) -> None:
        super().__init__()
        blocks = block_count(window)
        self.convs = nn.ModuleList(ComplexConv(CHANNELS if block else 1, CHANNELS) for block in range(blocks))
        self.norms = nn.ModuleList(nn.BatchNorm2d(2 * CHANNELS) for _ in range(blocks))
        self.linear = nn.Linear(2 * CHANNELS * (window >> blocks), FEATURES)

    def forward(self, windows: Tensor) -> Tensor:
        signal = windows.unsqueeze(1).permute(0, 3, 1, 2)  # interleaved I and Q already are channels-last
        for conv, norm in zip(self.convs, self.norms, strict=True):
            signal = block_end(conv(signal), norm, pooled=True)
        return self.linear(signal.permute(0, 2, 3, 1).flatten(1))


class ComplexDecoder(nn.Module):
    """(batch, features) -> (batch, window, 2)"""

    def __init__(self, features: int, window: int) -> None:
        super().__init__()
        lengths = [math.ceil(window / 2**halvings) for halvings in range(block_count(window), -1, -1)]
        self.linear = nn.Linear(features, 2 * CHANNELS * lengths[0])
        self.convs = nn.ModuleList(ComplexUpConv(CHANNELS, CHANNELS, length) for length in lengths[1:-1])
        self.norms = nn.ModuleList(nn.BatchNorm2d(2 * CHANNELS) for _ in self.convs)
        self.last = ComplexUpConv(CHANNELS, 1, window)

    def forward(self, features: Tensor) -> Tensor:
        signal = self.linear(features).unflatten(1, (1, -1, 2 * CHANNELS)).permute(0, 3, 1, 2)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            signal = block_end(conv(signal), norm, pooled=False)
        return self.last(signal).permute(0, 2, 3, 1).squeeze(1)

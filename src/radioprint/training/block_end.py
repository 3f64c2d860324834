"""The end of a block of the complex networks: ReLU, batch norm and, in the encoder, pooling by 2.

A batch's maps are hundreds of megabytes each. Torch's layers make a new one at every step, forwards and backwards, and
on a CPU that takes longer than the convolutions. Here the work is done in place, a few windows at a time.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_VALUES_A_THREAD = 1 << 17


def block_end(signal: Tensor, norm: nn.Module, *, pooled: bool) -> Tensor:
    """`signal` is (batch, channels, 1, length), and is overwritten."""
    assert isinstance(norm, nn.BatchNorm2d)
    if norm.training and signal.is_cpu and not torch.compiler.is_compiling():
        return _InPlace.apply(signal, norm.weight, norm.bias, norm, pooled)  # type: ignore[no-untyped-call]
    signal = norm(signal.relu_())
    return functional.max_pool2d(signal, (1, 2)) if pooled else signal


def _maps(signal: Tensor) -> Tensor:
    return signal.permute(0, 2, 3, 1)[:, 0]


def _signal(maps: Tensor) -> Tensor:
    return maps[:, None].permute(0, 3, 1, 2)


def _pieces(maps: Tensor, other: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    windows = max(1, _VALUES_A_THREAD * torch.get_num_threads() // maps[0].numel())
    return zip(maps.split(windows), other.split(windows), strict=True)


def _pairs(maps: Tensor) -> tuple[Tensor, Tensor]:
    return maps[:, :-1:2], maps[:, 1::2]


class _InPlace(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, signal: Tensor, weight: Tensor, bias: Tensor, norm: Any, pooled: bool) -> Tensor:
        signal = signal.detach().relu_()
        mean, variance = torch.batch_norm_update_stats(signal, norm.running_mean, norm.running_var, norm.momentum)
        maps, sharpness = _maps(signal), (variance + norm.eps).rsqrt()
        scale = weight * sharpness
        shift = bias - mean * scale
        result = maps.new_empty(len(maps), maps.shape[1] // (1 + pooled), maps.shape[2])
        for piece, place in _pieces(maps, result):
            normed = torch.addcmul(shift, piece, scale)
            place.copy_(torch.maximum(*_pairs(normed)) if pooled else normed)
        context.kept = maps, mean, sharpness, scale, pooled
        return _signal(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, mean, sharpness, scale, pooled = context.kept
        del context.kept
        sign = torch.where(scale < 0, -1.0, 1.0)  # under a negative scale, pooling picks the smaller input
        of_bias, of_weight = torch.zeros_like(scale), torch.zeros_like(scale)
        for piece, incoming in _pieces(maps, _maps(gradient)):
            picked = torch.maximum(*_pairs(piece * sign)).mul_(sign) if pooled else piece
            of_bias += incoming.sum((0, 1), dtype=scale.dtype)
            of_weight += (picked - mean).mul_(incoming).sum((0, 1)) * sharpness
        # Through the mean and the variance, every input gets a gradient that is linear in its value.
        count = maps.numel() // len(scale)
        slope = -scale * sharpness * of_weight / count
        level = -scale * of_bias / count - slope * mean
        for piece, incoming in _pieces(maps, _maps(gradient)):
            total, direct = torch.addcmul(level, piece, slope), incoming * scale
            if pooled:
                (first, second), (to_first, to_second) = _pairs(piece), _pairs(total)
                share = ((first - second) * sign).ge_(0).mul_(direct)
                to_first += share
                to_second += direct.sub_(share)
            else:
                total += direct
            piece.sign_().mul_(total)
        return _signal(maps), of_weight, of_bias, None, None

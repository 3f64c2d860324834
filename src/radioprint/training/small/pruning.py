"""The first weights of a narrow encoder, fitted to a trained one by least squares.

Maps are (batch, length, channels), kept in pieces that fit the cache. A layer is a matrix whose last row is its bias.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from radioprint.training.complex_net import FEATURES, ComplexConv, ComplexEncoder
from radioprint.training.small.nets import FLOOR, Pruned

_POSITIONS_IN_A_PIECE = 1 << 13
_POSITIONS_FITTED = 40_000
_PRIOR = 30.0  # how many positions the trained weights count for


@torch.no_grad()
def prune(trained: ComplexEncoder, widths: Sequence[int], windows: Tensor) -> Pruned:
    """Block by block, keep the channels that best predict the trained network's next layer on these windows, and
    fit that layer to them. So each block also makes up for the errors of those before it."""
    pruned = Pruned(windows.shape[1], FEATURES, widths[: len(trained.convs)])
    layers = [_matrix(layer) for layer in (*trained.convs, trained.linear)]
    true = narrow = list(windows.split(max(1, _POSITIONS_IN_A_PIECE // windows.shape[1])))
    fitted = layers[0]
    for block, (conv, norm) in enumerate(zip(pruned.convs, trained.norms, strict=True)):
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        state = norm.state_dict()
        deviation = (state["running_var"] + norm.eps).sqrt()
        scale = state["weight"] / deviation
        shift = state["bias"] - scale * state["running_mean"]
        padding = (-shift / scale).nan_to_num(0).clamp(deviation / 4, deviation * 4)  # what batch norm turns into 0
        own = fitted / padding
        own[-1] += FLOOR
        true = [_pool((_taps(maps) @ layers[block]).relu_() * scale + shift) for maps in true]
        narrow = [_pool(_taps(maps) @ own).clamp_(min=FLOOR) for maps in narrow]

        following, rows = layers[block + 1], _taps if block + 1 < len(pruned.convs) else _whole
        taps = (len(following) - 1) // len(scale)
        slope, level = (padding * scale).repeat(taps), (padding * scale + shift).repeat(taps)
        prior = torch.cat([slope[:, None] * following[:-1], following[-1:] + level @ following[:-1]]).double()
        gram, cross = _moments(narrow, true, rows, following)
        trust = _PRIOR + max(0.0, len(gram) - float(gram[-1, -1]))  # and for each position too few to fit by
        kept, fitted = _eliminate(gram + trust * torch.eye(len(gram)), cross + trust * prior, taps, conv.out_channels)
        conv.load_state_dict(
            {"weight": own[:-1, kept].unflatten(0, (1, 3, -1)).permute(3, 2, 0, 1), "bias": own[-1, kept]}
        )
        narrow = [maps[..., kept] for maps in narrow]
    pruned.last.load_state_dict({"weight": fitted[:-1].T, "bias": fitted[-1]})
    return pruned


def _matrix(layer: nn.Module) -> Tensor:
    assert isinstance(layer, ComplexConv | nn.Linear)
    weights = layer.kernel().permute(2, 3, 1, 0).flatten(0, 2) if isinstance(layer, ComplexConv) else layer.weight.T
    return torch.cat([weights, layer.bias[None]])


def _taps(maps: Tensor, step: int = 1) -> Tensor:
    """What a convolution sees at every `step`th position, and a 1."""
    padded = functional.pad(maps, (0, 0, 1, 1))
    middle = maps[:, ::step]
    return torch.cat([padded[:, :-2:step], middle, padded[:, 2::step], torch.ones_like(middle[..., :1])], 2)


def _whole(maps: Tensor, step: int) -> Tensor:
    """What the linear layer sees."""
    return functional.pad(maps.flatten(1), (0, 1), value=1.0)[:, None]


def _pool(maps: Tensor) -> Tensor:
    return torch.maximum(maps[:, :-1:2], maps[:, 1::2])


def _moments(
    narrow: list[Tensor], true: list[Tensor], rows: Callable[[Tensor, int], Tensor], layer: Tensor
) -> tuple[Tensor, Tensor]:
    """The normal equations for getting the layer's true output from the narrow maps."""
    step = max(1, sum(map(len, narrow)) * narrow[0].shape[1] // _POSITIONS_FITTED)
    gram, cross = torch.zeros(len(layer), len(layer)).double(), torch.zeros_like(layer).double()
    for ours, theirs in zip(narrow, true, strict=True):
        inputs, outputs = rows(ours, step).flatten(0, 1).double(), (rows(theirs, step).flatten(0, 1) @ layer).double()
        gram.addmm_(inputs.T, inputs)
        cross.addmm_(inputs.T, outputs)
    return gram, cross


def _eliminate(gram: Tensor, cross: Tensor, taps: int, count: int) -> tuple[Tensor, Tensor]:
    """Drop, one at a time, the channel whose loss adds the least squared error. Returns the rest, and their weights."""
    inverse = torch.linalg.inv(gram)
    weights, rows = inverse @ cross, torch.arange(len(gram) - 1).reshape(taps, -1).T  # each channel's rows
    while len(rows) > count:
        blocks = inverse[rows[:, :, None], rows[:, None]]
        corrections = torch.linalg.solve(blocks, weights[rows])
        least = int((weights[rows] * corrections).sum((1, 2)).argmin())
        columns = inverse[:, rows[least]]
        weights = weights - columns @ corrections[least]
        inverse = inverse - columns @ torch.linalg.solve(blocks[least], columns.T)
        rows = torch.cat([rows[:least], rows[least + 1 :]])
    return rows[:, 0], torch.cat([weights[rows.T.flatten()], weights[-1:]]).float()

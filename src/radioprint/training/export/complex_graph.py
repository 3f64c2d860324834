"""The complex encoder as an ONNX graph that gives the same result with under half of the multiplications.

Maps are (positions, batch, 128). Three rewrites, all exact up to rounding:

* Winograd's F(6, 3) gets six outputs of a three-tap convolution from eight matrix products, not eighteen.
* With batch norm scale s and shift t, pool(s · relu(u + b) + t) = clamp(pool(s · u), -s · b) + (s · b + t). The
  scale goes into the kernel, the clamp runs on the pooled half, and the constant goes into the next layer's bias.
* Long maps are worked in pieces that fit the processor's cache.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import nn

from radioprint.model.network import run_size
from radioprint.scoring.tails import Floats
from radioprint.training.complex_net import CHANNELS, ComplexConv, ComplexDecoder, ComplexEncoder, ComplexUpConv
from radioprint.training.export.graph import INPUT, Graph

_WIDE = 2 * CHANNELS
_TILE = 6
_TILES_IN_CACHE = 320
_LARGEST_CARRIED = 16.0
_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])

Positions = NDArray[np.int64]
Reader = Callable[[Positions], str]
"""Gives a map's rows at these positions, and its padding for positions outside it."""


def _powers(count: int) -> Floats:
    """Evaluates a polynomial of `count` coefficients at the seven points and at infinity."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OF_KERNEL, _OF_INPUT = _powers(3), np.linalg.inv(_powers(_TILE + 2)).T
_OF_PRODUCTS = _powers(_TILE).T[[0, 2, 4, 1, 3, 5]]  # even outputs first, so that pooling is one Max of two halves


@dataclass(frozen=True)
class _Block:
    kernel: Floats
    """(taps, inputs, outputs), scaled by the batch norm."""
    bias: Floats
    """Added before the clamp. Only the first block's matrix product has room for it."""
    limit: Floats
    rising: NDArray[np.bool_]
    """Where the scale is positive, so that `limit` is a floor and not a ceiling."""
    shift: Floats | None
    """Added after the clamp, where it is too large to be carried into the next layer without losing digits."""
    offset: Floats
    """What must still be added to the stored map to get the true one."""


def _fold(conv: ComplexConv, norm: nn.BatchNorm2d, incoming: Floats) -> _Block:
    kernel = conv.kernel().detach().double().numpy()[:, :, 0].T
    state = {name: value.double().numpy() for name, value in norm.state_dict().items()}
    scale = state["weight"] / np.sqrt(state["running_var"] + norm.eps)
    bias = scale * (conv.bias.detach().numpy() + incoming @ kernel.sum(0))
    early = bias * (conv.real.shape[1] == 1)
    offset = bias - early + state["bias"] - scale * state["running_mean"]
    carried = np.abs(offset).max() < _LARGEST_CARRIED
    return _Block(kernel * scale, early, early - bias, scale >= 0, None if carried else offset, offset * carried)


def add_complex_encoder(graph: Graph, encoder: ComplexEncoder) -> str:
    """The embedding of the graph's input."""
    blocks: list[_Block] = []
    for conv, norm in zip(encoder.convs, encoder.norms, strict=True):
        assert isinstance(conv, ComplexConv) and isinstance(norm, nn.BatchNorm2d)
        blocks.append(_fold(conv, norm, blocks[-1].offset if blocks else np.zeros(2)))
    builder = _Builder(graph)
    read, length = builder.first(blocks[0]), graph.width // 2
    for block in blocks[1:]:
        read, length = builder.winograd(block, read, length), length // 2
    maps = graph.op("Add", read(np.arange(length)), blocks[-1].offset)
    return graph.linear(graph.op("Flatten", graph.op("Transpose", maps, perm=[1, 0, 2])), encoder.linear)


def add_complex_decoder(graph: Graph, features: str, decoder: ComplexDecoder) -> str:
    """The rebuilt windows, (batch, width, 2)."""

    def grow(maps: str, conv: nn.Module) -> str:
        assert isinstance(conv, ComplexUpConv)
        kernel, extra = conv.kernel()[:, :, 0].transpose(0, 1), 1 - conv.length % 2
        return graph.op("ConvTranspose", maps, kernel, conv.bias, strides=[2], pads=[1, 1], output_padding=[extra])

    maps = graph.op("Transpose", graph.reshape(graph.linear(features, decoder.linear), 0, -1, _WIDE), perm=[0, 2, 1])
    for conv, norm in zip(decoder.convs, decoder.norms, strict=True):
        statistics = (norm.state_dict()[name] for name in ("weight", "bias", "running_mean", "running_var"))
        maps = graph.op("BatchNormalization", graph.op("Relu", grow(maps, conv)), *statistics)
    return graph.op("Transpose", grow(maps, decoder.last), perm=[0, 2, 1])


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        batch = graph.op("Shape", INPUT, end=1)
        self._map_shape = graph.op("Concat", [-1], batch, [_WIDE], axis=0)
        self._row_shape = graph.op("Concat", [1], batch, [_WIDE], axis=0)

    def first(self, block: _Block) -> Reader:
        """The first block has one input channel, so it is direct: each pooled output sees four samples."""
        graph, length = self._graph, self._graph.width // 2
        padded = graph.op("Pad", INPUT, [0, 1, 0, 0, 1 - graph.width % 2, 0])
        pairs = graph.op("Transpose", graph.reshape(padded, 0, -1, 4), perm=[1, 0, 2])
        halves = graph.op("Slice", pairs, [0], [length]), graph.op("Slice", pairs, [1], [length + 1])
        fours = graph.op(
            "Pad", graph.op("Concat", *halves, axis=2), [0, 0, 0, 0, 0, 1], np.array(1.0)
        )  # 1 for the bias
        taps = block.kernel.reshape(6, _WIDE)
        kernels = [graph.constant(np.vstack([np.pad(taps, (rows, (0, 0))), block.bias])) for rows in ((0, 2), (2, 0))]
        clamp, padding = self._clamp(block, 1), self._padding(block)

        def read(positions: Positions) -> str:
            low, high = max(0, int(positions.min())), min(length, int(positions.max()) + 1)
            samples = graph.reshape(graph.op("Slice", fours, [low], [high]), -1, 9)
            maps = clamp([graph.op("MatMul", samples, kernel) for kernel in kernels])
            inside = (positions >= 0) & (positions < length)
            if not inside.all():
                maps = graph.op("Concat", maps, padding, axis=0)
            return graph.op("Gather", maps, np.where(inside, positions - low, high - low))

        return read

    def winograd(self, block: _Block, read: Reader, length: int) -> Reader:
        graph, pooled = self._graph, _TILE // 2
        # The file holds the three taps; ONNX Runtime expands them once, as it loads.
        kernel = graph.reshape(graph.op("MatMul", _OF_KERNEL, block.kernel.reshape(3, -1)), -1, _WIDE, _WIDE)
        of_input, of_products = graph.constant(_OF_INPUT), graph.constant(_OF_PRODUCTS)
        clamp, tiles = self._clamp(block, pooled), np.arange(-(-(length // 2) // pooled))
        pieces, stored = [], []
        for part in np.array_split(tiles, -(-len(tiles) // max(1, _TILES_IN_CACHE // run_size(graph.width)))):
            maps = read(np.arange(_TILE + 2)[:, None] + _TILE * part - 1)
            maps = graph.op("MatMul", of_input, graph.reshape(maps, 0, -1))
            maps = graph.op("MatMul", graph.reshape(maps, 0, -1, _WIDE), kernel)
            maps = graph.op("MatMul", of_products, graph.reshape(maps, 0, -1))
            pieces.append(clamp(graph.split(graph.reshape(maps, -1, pooled * _WIDE), 2)))
            stored.append((np.arange(pooled)[:, None] + pooled * part).ravel())
        whole = graph.op("Concat", *pieces, self._padding(block), axis=0)
        return partial(self._gather, whole, np.argsort(np.concatenate(stored)), length // 2)

    def _gather(self, maps: str, row_of: Positions, length: int, positions: Positions) -> str:
        inside = (positions >= 0) & (positions < length)
        return self._graph.op("Gather", maps, np.where(inside, row_of[positions.clip(0, length - 1)], len(row_of)))

    def _padding(self, block: _Block) -> str:
        return self._graph.op("Expand", -block.offset, self._row_shape)

    def _clamp(self, block: _Block, repeats: int) -> Callable[[list[str]], str]:
        """Pools two halves whose rows hold `repeats` positions, and applies what is left of the ReLU."""
        graph = self._graph
        plain = block.rising.all() and not block.limit.any()
        floor = np.tile(np.where(block.rising, block.limit, -np.inf), repeats)
        ceiling = np.tile(np.where(block.rising, np.inf, block.limit), repeats)

        def clamp(halves: list[str]) -> str:
            maps = graph.op("Max", *halves)
            maps = graph.op("Relu", maps) if plain else graph.op("Max", maps, floor)
            if not block.rising.all():
                maps = graph.op("Min", maps, ceiling)
            if block.shift is not None:
                maps = graph.op("Add", maps, np.tile(block.shift, repeats))
            return graph.op("Reshape", maps, self._map_shape)

        return clamp

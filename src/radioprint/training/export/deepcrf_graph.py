"""DeepCRF's encoder as an ONNX graph. Maps are (batch, subcarriers, channels), as in training."""

import numpy as np
from torch import Tensor

from radioprint.training.deepcrf_net import BRANCH, CHANNELS, Block, DeepCrfEncoder
from radioprint.training.export.graph import INPUT, Graph


def add_deepcrf_encoder(graph: Graph, encoder: DeepCrfEncoder) -> str:
    """The embedding of the graph's input."""
    assert encoder.shared.bias is not None
    maps = graph.op("Sub", INPUT, encoder.flat)
    maps = _activate(graph, _conv(graph, maps, encoder.first_kernel(), encoder.shared.bias.repeat(2)), 2 * CHANNELS)
    maps = _activate(graph, _conv(graph, maps, encoder.joint.weight, encoder.joint.bias), CHANNELS)
    for block in encoder.blocks:
        assert isinstance(block, Block)
        one, three, five = graph.split(graph.linear(maps, block.narrow), 3, axis=2)
        branches = [
            one,
            _conv(graph, graph.op("Gelu", three), block.three.weight, block.three.bias),
            _conv(graph, graph.op("Gelu", five), block.five.weight, block.five.bias),
            graph.linear(_pool(graph, maps, 1), block.pooled),
        ]
        maps = graph.op("Concat", *(_activate(graph, branch, BRANCH) for branch in branches), axis=2)
    return graph.linear(graph.op("Flatten", _pool(graph, maps, 2)), encoder.linear)


def _conv(graph: Graph, maps: str, kernel: Tensor, bias: Tensor | None) -> str:
    assert bias is not None
    outputs, _, _, taps = kernel.shape
    padded = graph.op("Pad", maps, [0, taps // 2, 0, 0, taps // 2, 0])
    neighbours = graph.op(
        "Concat", *(graph.op("Slice", padded, [t], [t + graph.width], [1]) for t in range(taps)), axis=2
    )
    return graph.op("Add", graph.op("MatMul", neighbours, kernel.permute(3, 2, 1, 0).reshape(-1, outputs)), bias)


def _activate(graph: Graph, maps: str, channels: int) -> str:
    return graph.op("Gelu", graph.op("LayerNormalization", maps, np.ones((graph.width, channels)), axis=1))


def _pool(graph: Graph, maps: str, stride: int) -> str:
    padded = graph.op("Pad", maps, [0, 1, 0, 0, 1, 0], mode="edge")
    return graph.op("Max", *(graph.op("Slice", padded, [t], [t + graph.width], [1], [stride]) for t in range(3)))

"""The small networks as ONNX graphs, in float32 and in the operators that ONNX Runtime fuses."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from radioprint.model.network import NetworkEncoder
from radioprint.training.export.graph import INPUT, Graph
from radioprint.training.small.nets import FLOOR, HOP, FilterBank, PlainCsi, Pruned, Small


def export_small(small: Small, width: int, *, halved: bool = False) -> NetworkEncoder:
    """With `halved`, the file holds the weights as float16."""
    graph = Graph(width, halved=halved)
    if isinstance(small, Pruned):
        value = _convolutions(graph, INPUT, small.convs, pooled=True)
    elif isinstance(small, PlainCsi):
        csi = graph.op("LayerNormalization", graph.op("Sub", INPUT, small.flat), np.ones((width, 2)), axis=1)
        value = graph.sequence(_convolutions(graph, csi, small.convs, pooled=False), small.dense)
    else:
        assert isinstance(small, FilterBank)
        value = graph.sequence(_powers(graph, small), small.dense)
    return NetworkEncoder(graph.finish(graph.linear(value, small.last)))


def _convolutions(graph: Graph, windows: str, convs: Iterable[nn.Module], *, pooled: bool) -> str:
    maps = graph.op("Transpose", graph.reshape(windows, 0, 1, graph.width, 2), perm=[0, 3, 1, 2])
    for conv in convs:
        assert isinstance(conv, nn.Conv2d) and conv.bias is not None
        maps = graph.op("Conv", maps, conv.weight, conv.bias, pads=[0, 1, 0, 1], strides=conv.stride)
        if pooled:
            maps = graph.op("MaxPool", graph.op("Clip", maps, np.array(FLOOR)), kernel_shape=[1, 2], strides=[1, 2])
        else:
            maps = graph.op("Relu", maps)
    return graph.op("Flatten", graph.op("Transpose", maps, perm=[0, 2, 3, 1]))


def _powers(graph: Graph, bank: FilterBank) -> str:
    hops = graph.width // HOP
    parts = graph.reshape(graph.op("Slice", INPUT, [0], [hops * HOP], [1]), 0, hops, 2 * HOP)
    frames = graph.op("Concat", *(graph.op("Slice", parts, [n], [hops - 1 + n], [1]) for n in (0, 1)), axis=2)
    frames = graph.op("Pad", frames, [0, 0, 0, 0, 0, 1], np.array(1.0))
    moments = graph.op("MatMul", graph.op("Transpose", frames, perm=[0, 2, 1]), frames)
    filters = graph.constant(bank.filters)
    products = graph.op("Mul", graph.op("MatMul", moments, filters), filters)
    powers = graph.op("Flatten", graph.op("MatMul", np.full((1, len(bank.filters)), 1 / (hops - 1)), products))
    statistics = (bank.norm.state_dict()[name] for name in ("weight", "bias", "running_mean", "running_var"))
    return graph.op("BatchNormalization", powers, *statistics)

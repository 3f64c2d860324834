"""The ONNX nodes that a trace leaves behind."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 20, 9


class Tape:
    """Values are names; anything else becomes a constant. What is asked for twice is recorded once."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._known: dict[str, str] = {}
        self._before_reshape: dict[str, str] = {}

    def constant(self, value: Any) -> str:
        """Named by its content, so that two tapes can share it."""
        tensor = numpy_helper.from_array(np.asarray(value))
        tensor.name = "c" + hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]
        self._constants[tensor.name] = tensor
        return tensor.name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        if (key := repr((kind, names, attributes))) not in self._known:
            self._known[key] = self.ops(kind, names, 1, **attributes)[0]
        return self._known[key]

    def ops(self, kind: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        """An operator with `count` outputs."""
        outputs = [f"{self._prefix}{len(self._nodes)}.{number}" for number in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def reshape(self, name: str, shape: tuple[int, ...]) -> str:
        source = self._before_reshape.get(name, name)
        result = self.op("Reshape", source, np.array(shape, np.int64), allowzero=1)
        self._before_reshape[result] = source
        return result

    def splice(self, model: bytes, value: str) -> str:
        """Run another graph of one input and one output."""
        graph = onnx.compose.add_prefix_graph(onnx.load_from_string(model).graph, "network.")
        self._nodes += [helper.make_node("Identity", [value], [graph.input[0].name]), *graph.node]
        self._constants |= {tensor.name: tensor for tensor in graph.initializer}
        return graph.output[0].name

    def graph(
        self, name: str, inputs: Iterable[onnx.ValueInfoProto], outputs: Iterable[tuple[str, onnx.ValueInfoProto]]
    ) -> onnx.GraphProto:
        """The nodes that the outputs depend on. Each output is a value, and how the graph declares it."""
        outputs = list(outputs)
        nodes = [helper.make_node("Identity", [value], [declared.name]) for value, declared in outputs]
        needed = {value for value, _ in outputs}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                node.name = node.output[0]  # ONNX Runtime 1.20 cannot optimise nodes without one
                nodes.append(node)
                needed.update(node.input)
        constants = [tensor for key, tensor in self._constants.items() if key in needed]
        return helper.make_graph(nodes[::-1], name, list(inputs), [declared for _, declared in outputs], constants)

"""A small builder for ONNX graphs."""

import itertools
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn

Value = str | NDArray[Any] | torch.Tensor | list[int]

INPUT, OUTPUT = "windows", "embedding"


class Graph:
    """Takes `INPUT` (batch, width, 2). Values are names; arrays, tensors and lists become constants."""

    def __init__(self, width: int, *, halved: bool = False) -> None:
        """With `halved`, matrices are stored as float16, and widened as the graph loads."""
        self.width, self._halved = width, halved
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def constant(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value.detach().cpu() if isinstance(value, torch.Tensor) else value)
        halve = self._halved and isinstance(value, torch.Tensor) and array.ndim > 1
        array = array.astype(np.float16 if halve else np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        name = self._constants[-1].name
        return self.op("Cast", name, to=TensorProto.FLOAT) if halve else name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        return self._node(kind, inputs, 1, attributes)[0]

    def split(self, value: str, parts: int, axis: int = 0) -> list[str]:
        return self._node("Split", (value,), parts, {"axis": axis, "num_outputs": parts})

    def reshape(self, value: Value, *shape: int) -> str:
        return self.op("Reshape", value, list(shape))

    def linear(self, value: str, layer: nn.Linear) -> str:
        return self.op("Add", self.op("MatMul", value, layer.weight.T), layer.bias)

    def sequence(self, value: str, layers: nn.Sequential) -> str:
        """Linear layers and activations."""
        for layer in layers:
            if isinstance(layer, nn.Linear):
                value = self.linear(value, layer)
            else:
                value = self.op({nn.ReLU: "Relu", nn.GELU: "Gelu"}[type(layer)], value)
        return value

    def finish(self, value: str) -> bytes:
        self._nodes.append(helper.make_node("Identity", [value], [OUTPUT]))
        graph = helper.make_graph(
            self._nodes,
            "radioprint",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", self.width, 2])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", None])],
            self._constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()

    def _node(self, kind: str, inputs: tuple[Value, ...], count: int, attributes: dict[str, Any]) -> list[str]:
        outputs = [next(self._names) for _ in range(count)]
        self._nodes.append(helper.make_node(kind, [self.constant(value) for value in inputs], outputs, **attributes))
        return outputs

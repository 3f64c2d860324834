"""Runs a model's own ONNX graph in torch, which is how it gets onto a GPU: the same arithmetic, in float32."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from radioprint.capture.recording import Samples
from radioprint.errors import RadioprintError
from radioprint.scoring.tails import Floats
from radioprint.training.export.graph import INPUT, OUTPUT
from radioprint.training.team import pick_device

_SAMPLES_AT_ONCE = 1 << 20
_ONE_AT_A_TIME = threading.Lock()  # cuDNN's flags are global


def _pad(value: Tensor, pads: Tensor, fill: Tensor | None = None, *, mode: bytes = b"constant") -> Tensor:
    for axis, (before, after) in enumerate(pads.reshape(2, -1).T.tolist()):
        if (before or after) and mode == b"edge":
            places = torch.arange(-before, value.shape[axis] + after, device=value.device)
            value = value.index_select(axis, places.clamp(0, value.shape[axis] - 1))
        elif before or after:
            sizes = [0, 0] * (value.ndim - 1 - axis) + [before, after]
            value = functional.pad(value, sizes, value=0.0 if fill is None else float(fill))
    return value


def _slice(value: Tensor, start: Tensor, end: Tensor, axis: Tensor | int = 0, step: Tensor | int = 1) -> Tensor:
    return value[(slice(None),) * int(axis) + (slice(int(start), int(end), int(step)),)]


def _reshape(value: Tensor, shape: Tensor) -> Tensor:
    return value.reshape([size or value.shape[axis] for axis, size in enumerate(shape.tolist())])


def _conv(value: Tensor, kernel: Tensor, bias: Tensor, *, pads: Sequence[int], strides: Sequence[int]) -> Tensor:
    return functional.conv2d(value, kernel, bias, strides, pads[:2])


# The operators that `export` writes, with the inputs and attributes that it gives them.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "BatchNormalization": lambda x, scale, shift, mean, variance: functional.batch_norm(
        x, mean, variance, scale, shift
    ),
    "Cast": lambda x, to: x.float(),
    "Clip": lambda x, floor: x.clamp(min=float(floor)),
    "Concat": lambda *values, axis: torch.cat(values, axis),
    "Conv": _conv,
    "ConvTranspose": lambda x, kernel, bias, strides, pads, output_padding: functional.conv_transpose1d(
        x, kernel, bias, strides, pads[0], output_padding
    ),
    "Expand": lambda x, shape: x.expand(shape.tolist()),
    "Flatten": lambda x: x.flatten(1),
    "Gather": lambda x, places: x[places],
    "Gelu": functional.gelu,
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, scale, axis: functional.layer_norm(x, x.shape[axis:], scale),
    "MatMul": torch.matmul,
    "Max": lambda *values: functools.reduce(torch.maximum, values),
    "MaxPool": lambda x, kernel_shape, strides: functional.max_pool2d(x, kernel_shape, strides),
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Pad": _pad,
    "ReduceMean": lambda x, axes: x.mean(axes.tolist(), keepdim=True),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda x, end: torch.tensor(x.shape[:end]),
    "Slice": _slice,
    "Split": lambda x, axis, num_outputs: x.chunk(num_outputs, axis),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
}


class TorchGraph:
    """An encoder with the outputs of `NetworkEncoder`."""

    def __init__(self, graph: bytes, device: str) -> None:
        self._device, body = pick_device(device), onnx.load_model_from_string(graph).graph
        if unknown := {node.op_type for node in body.node} - set(_OPERATORS):
            raise RadioprintError(f"The model uses {min(unknown)}, which runs only on the CPU. Use --device cpu.")
        places = {node.input[1] for node in body.node if node.op_type == "Gather"}
        self._constants = {}
        for constant in body.initializer:
            value = torch.tensor(numpy_helper.to_array(constant))
            # Sizes and single numbers stay behind: reading one back would wait for the GPU.
            moved = constant.name in places or (value.is_floating_point() and value.ndim > 0)
            self._constants[constant.name] = value.to(self._device) if moved else value
        last_use = {name: number for number, node in enumerate(body.node) for name in node.input}
        self._steps = [
            (
                functools.partial(
                    _OPERATORS[node.op_type], **{item.name: helper.get_attribute_value(item) for item in node.attribute}
                ),
                list(node.input),
                list(node.output),
                {name for name in node.input if last_use[name] == number},
            )
            for number, node in enumerate(body.node)
        ]

    def __call__(self, windows: Samples) -> Floats:
        pairs = torch.view_as_real(torch.tensor(windows))
        parts = [self._run(part) for part in pairs.split(max(1, _SAMPLES_AT_ONCE // windows.shape[1]))]
        return np.concatenate([part.cpu().numpy() for part in parts], dtype=np.float64)

    def _run(self, pairs: Tensor) -> Tensor:
        # TensorFloat-32, cuDNN's default, keeps three digits, which would move decisions.
        with _ONE_AT_A_TIME, torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            values = self._constants | {INPUT: pairs.to(self._device)}
            for operator, inputs, outputs, finished in self._steps:
                result = operator(*(values[name] for name in inputs))
                values.update(zip(outputs, result if isinstance(result, tuple) else [result], strict=True))
                for name in finished:
                    del values[name]
            return values[OUTPUT]

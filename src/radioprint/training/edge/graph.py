"""The pipeline as a graph: a loop that judges each window and sums the evidence, and a judgement of that sum."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from radioprint.model.network import NetworkEncoder
from radioprint.model.pipeline import Pipeline
from radioprint.scoring.fusion import Fused
from radioprint.signal.cleanup import is_channel
from radioprint.signal.front_end import CsiFrontEnd
from radioprint.signal.windows import Windows
from radioprint.training.edge.tape import Tape
from radioprint.training.edge.traced import Traced, blank

INPUT = "windows"
OUTPUTS = {"device": np.int64, "nearest": np.int64, "score": np.float64, "p_value": np.float64}
UNKNOWN = -1


@dataclass(frozen=True)
class _Noted(Windows):
    """Drops no window, and notes which it was asked to keep."""

    kept: list[Any] = field(default_factory=list)

    def select(self, chosen: Any) -> Windows:
        self.kept.append(chosen)
        return self


def pipeline_graph(pipeline: Pipeline, false_reject: float | None) -> onnx.GraphProto:
    body, size = _loop_body(pipeline, false_reject)
    tape = Tape("f")
    batch = tape.reshape(tape.op("Shape", INPUT, end=1), ())
    start = [tape.constant(value) for value in (True, np.zeros((1, size)), np.zeros(1, np.int64))]
    total, count, *alone = tape.ops("Loop", [batch, *start], 2 + len(OUTPUTS), body=body)
    rows = Traced(tape, (count,), (1,), np.dtype(np.int64))
    fused = _decide(pipeline, Traced(tape, (total,), (1, size), np.dtype(np.float64)), rows, rows > 0, false_reject)
    outputs = [(value, _declared(name, OUTPUTS[name], ["batch"])) for name, value in zip(OUTPUTS, alone, strict=True)]
    outputs += [_output(f"fused_{name}", value) for name, value in (fused | {"count": rows[0]}).items()]
    graph = tape.graph("radioprint", [_declared(INPUT, np.float32, ["batch", pipeline.front_end.width, 2])], outputs)
    # The loop sees the constants of the graph around it, so the scorer's arrays are stored once.
    shared = {tensor.name for tensor in graph.initializer}
    inner = next(node for node in graph.node if node.op_type == "Loop").attribute[0].g
    del inner.initializer[:]
    inner.initializer.extend(tensor for tensor in body.initializer if tensor.name not in shared)
    return graph


def _loop_body(pipeline: Pipeline, false_reject: float | None) -> tuple[onnx.GraphProto, int]:
    """One turn of the loop, and the number of values in a window's evidence."""
    tape, width = Tape("w"), pipeline.front_end.width
    pairs = Traced(tape, (tape.op("Gather", INPUT, "turn"),), (width, 2), np.dtype(np.float32))
    evidence, usable = _encode(pipeline, pairs.reshape(1, -1).view(np.complex64))
    going = Traced(tape, ("going",), (), np.dtype(bool))
    total = Traced(tape, ("total",), evidence.shape, np.dtype(np.float64))
    count = Traced(tape, ("count",), (1,), np.dtype(np.int64))
    carried = going, total, count
    inputs = [_declared("turn", np.int64, ()), *(_declared(v.names[0], v.dtype, v.shape) for v in carried)]
    results = {"going": going, "total": total + np.where(usable, evidence, 0), "count": count + usable}
    results |= _decide(pipeline, evidence, np.ones(1, np.int64), usable, false_reject)
    outputs = [_output(f"next_{name}", value) for name, value in results.items()]
    return tape.graph("window", inputs, outputs), evidence.shape[1]


def _encode(pipeline: Pipeline, window: Any) -> tuple[Any, Any]:
    """A window's evidence, and whether `identify` would use it."""
    if isinstance(pipeline.encoder, NetworkEncoder):
        pipeline = replace(pipeline, encoder=partial(_network, pipeline.encoder))
    batch = _Noted(window, np.zeros(1, np.int64), np.zeros(1, np.int64))
    if isinstance(pipeline.front_end, CsiFrontEnd):
        batch.select(is_channel(window))  # as when a capture is cut
    return pipeline.encode(batch).values, np.stack(batch.kept).all(0)


def _network(encoder: NetworkEncoder, windows: Any) -> Any:
    pairs = windows.view(np.float32).reshape(*windows.shape, 2)
    name = pairs.tape.splice(encoder.graph, *pairs.names)
    return Traced(pairs.tape, (name,), encoder(blank(windows)).shape, np.dtype(np.float32)).astype(np.float64)


def _decide(pipeline: Pipeline, total: Any, rows: Any, usable: Any, false_reject: float | None) -> dict[str, Any]:
    """The `OUTPUTS` of one decision. Where nothing is `usable`, `identify` makes none."""
    unused = np.zeros(1, np.int64)
    judged = pipeline.judge(Fused(unused, unused, unused, unused, rows, rows, total), false_reject)
    return {
        "device": np.where(usable & judged.accepted, judged.nearest, UNKNOWN)[0],
        "nearest": np.where(usable, judged.nearest, UNKNOWN)[0],
        "score": np.where(usable, judged.score, -np.inf)[0],
        "p_value": np.where(usable, judged.p_value, 0.0)[0],
    }


def _declared(name: str, dtype: Any, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _output(name: str, value: Traced) -> tuple[str, onnx.ValueInfoProto]:
    return value.names[0], _declared(name, value.dtype, value.shape)

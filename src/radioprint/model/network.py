"""Runs a trained network in ONNX Runtime."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.errors import RadioprintError
from radioprint.model.graph_check import check_graph
from radioprint.scoring.tails import Floats


def run_size(width: int) -> int:
    """How many windows go through the network at once: enough to reuse its weights, few enough for the cache."""
    return min(32, max(1, 38400 // width))


@dataclass(frozen=True)
class NetworkEncoder:
    kind = "network"
    graph: bytes
    """ONNX, from "windows" (batch, width, 2) to "embedding"."""

    def __post_init__(self) -> None:
        check_graph(self.graph)

    def on(self, device: str) -> Callable[[Samples], Floats]:
        """An encoder that runs the same graph on "cpu" or "cuda". One for a GPU needs torch, and cannot be saved."""
        if device == "cpu":
            return self
        if device != "cuda":
            raise RadioprintError(f"There is no device {device!r} to identify on. Use cpu or cuda.")
        try:
            runner = import_module("radioprint.training.torch_graph")
        except ModuleNotFoundError as error:
            raise RadioprintError(
                f"--device cuda needs the package {error.name}, which is missing. Install it, or use --device cpu."
            ) from error
        return runner.TorchGraph(self.graph, device)

    @cached_property
    def _session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # official builds report usage unless this is set before they load
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches run side by side, which is faster than sharing each layer
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the one that was checked
        return onnxruntime.InferenceSession(self.graph, options, providers=["CPUExecutionProvider"], enable_fallback=0)

    def __call__(self, windows: Samples) -> Floats:
        pairs, step = windows.view(np.float32).reshape(*windows.shape, 2), run_size(windows.shape[1])
        parts = [self._session.run(None, {"windows": pairs[i : i + step]})[0] for i in range(0, len(pairs), step)]
        return np.concatenate(parts, dtype=np.float64)

    def __getstate__(self) -> dict[str, bytes]:
        return {"graph": self.graph}

"""Runs a trained network in ONNX Runtime."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.scoring.tails import Floats


def run_size(width: int) -> int:
    """How many windows go through the network at once: enough to reuse its weights, few enough for the cache."""
    return min(32, max(1, 38400 // width))


@dataclass(frozen=True)
class NetworkEncoder:
    kind = "network"
    graph: bytes
    """ONNX, from "windows" (batch, width, 2) to "embedding"."""

    @cached_property
    def _session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # official builds report usage unless this is set before they load
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches run side by side, which is faster than sharing each layer
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, windows: Samples) -> Floats:
        pairs, step = windows.view(np.float32).reshape(*windows.shape, 2), run_size(windows.shape[1])
        parts = [self._session.run(None, {"windows": pairs[i : i + step]})[0] for i in range(0, len(pairs), step)]
        return np.concatenate(parts, dtype=np.float64)

    def __getstate__(self) -> dict[str, bytes]:
        return {"graph": self.graph}

"""A whole model as one ONNX graph, made by tracing the NumPy code that `identify` runs. It does not need torch."""

from radioprint.training.edge import elementwise, functions  # noqa: F401  (they register their rules)
from radioprint.training.edge.file import export

__all__ = ["export"]

"""Tell which physical radio sent a signal, or that it is unknown.

::

    import radioprint as rp

    model = rp.train("captures/")
    model.save("lab.radioprint")
    for decision in rp.load("lab.radioprint").identify("tonight/"):
        print(decision.start, decision.device, decision.p_value)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from radioprint.errors import RadioprintError

if TYPE_CHECKING:
    from radioprint.evaluation.custom import CustomMethod
    from radioprint.evaluation.evaluate import evaluate
    from radioprint.evaluation.report import Report
    from radioprint.evaluation.study import compare
    from radioprint.inspection import inspect
    from radioprint.model.decision import Decision
    from radioprint.model.model import Model, load
    from radioprint.training.train import train

__all__ = [
    "CustomMethod",
    "Decision",
    "Model",
    "RadioprintError",
    "Report",
    "compare",
    "evaluate",
    "inspect",
    "load",
    "train",
]

# Loaded on first use, so that the command starts fast.
_HOMES = {
    "CustomMethod": "evaluation.custom",
    "Report": "evaluation.report",
    "compare": "evaluation.study",
    "evaluate": "evaluation.evaluate",
    "Decision": "model.decision",
    "Model": "model.model",
    "inspect": "inspection",
    "load": "model.model",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'radioprint' has no attribute {name!r}")
    return getattr(import_module(f"radioprint.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""The exported file: the graph, and what its user needs to know of the model."""

import json
from pathlib import Path
from typing import Any

from onnx import helper

from radioprint.capture.opening import explained
from radioprint.errors import RadioprintError
from radioprint.files import check_writable, write_whole
from radioprint.model.file import PARTS
from radioprint.model.model import Model, check_options
from radioprint.scoring.plda import PldaScorer
from radioprint.training.edge.graph import pipeline_graph
from radioprint.training.edge.tape import IR_VERSION, OPSET

_PRODUCER = "radioprint"


def export(model: Model, name: str, false_reject: float | None) -> None:
    check_options(fuse=None, false_reject=false_reject)
    called, false_reject = model.path or "The model", false_reject and float(false_reject)
    if isinstance(model.pipeline.scorer, PldaScorer):
        raise RadioprintError(f"{called}: is `auto` of format 1, which cannot be exported. Train it again, once.")
    if not {type(model.pipeline.encoder), type(model.pipeline.scorer)} <= set(PARTS.values()):
        raise RadioprintError(f"{called}: has a part of your own, which cannot be exported. Use a built-in method.")
    _check_destination(name)
    exported = helper.make_model(
        pipeline_graph(model.pipeline, false_reject),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name=_PRODUCER,
    )
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in _facts(model, false_reject).items()})
    write_whole(Path(name), exported.SerializeToString())


def _facts(model: Model, false_reject: float | None) -> dict[str, Any]:
    front_end = model.pipeline.front_end
    settings = {key: value for key, value in vars(front_end).items() if key not in ("traits", "longest", "smoothness")}
    facts = {"devices": model.devices, "method": model.method, "false_reject": false_reject}
    return facts | {"kind": front_end.kind, "width": front_end.width} | settings


def _check_destination(name: str) -> None:
    """Only an earlier export is replaced. Its producer's name is among its first bytes."""
    path = Path(name)
    with explained(name):
        replaceable = not path.exists()
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(4 + len(_PRODUCER))
            replaceable = not head or head[2:] == bytes([0x12, len(_PRODUCER)]) + _PRODUCER.encode()
    if not replaceable:
        raise RadioprintError(
            f"{name}: exists and is not an exported graph, so it is left alone. Name a file like lab.onnx."
        )
    check_writable(path)

"""The command that exports."""

from typing import Annotated

from typer import Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import cell


def export(
    model_file: opt.ModelFile,
    output: Annotated[str, Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    false_reject: opt.FalseReject = None,
) -> None:
    """Write one ONNX graph from windows to device and score."""
    model = rp.load(model_file)
    model.export(output, false_reject=false_reject)
    width, devices = model.pipeline.front_end.width, len(model.devices)
    print(cell(f"Wrote {output}: takes windows (batch, {width}, 2), and knows {devices} devices"))

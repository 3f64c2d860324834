"""The command that trains."""

from typing import Annotated

from typer import Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import cell


def train(
    data: opt.Data,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option(metavar="NAME", help="auto, mtpl (I/Q), c2t-openmax (CSI), ...")] = "auto",
    seed: opt.Seed = 0,
    epochs: opt.Epochs = None,
    steps: opt.Steps = None,
    window: opt.Window = None,
    device: opt.Device = None,
    changes: opt.Set = None,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Learn the radios in labelled captures."""
    from radioprint.model.file import check_destination

    check_destination(output)
    model = rp.train(
        data,
        method=method,
        seed=seed,
        epochs=epochs,
        steps=steps,
        window=window,
        device=device,
        settings=opt.settings(changes),
        **opt.hints(format, rate, bandwidth),
    )
    model.save(output)
    print(cell(f"Wrote {output}: {model.method}, {len(model.devices)} devices ({', '.join(model.devices)})"))

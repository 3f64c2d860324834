"""The command that trains."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import cell

log = logging.getLogger(__name__)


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
    slim: Annotated[
        bool, Option(help="mtpl, c2t-openmax: keep a narrower, faster network if it agrees with the trained one.")
    ] = True,
    distil: Annotated[str | None, Option(metavar="MODEL", help="Make a small student of this model's network.")] = None,
    checkpoint: Annotated[
        str | None, Option(metavar="FILE", help="Where a network's training is saved as it goes. Default: beside -o.")
    ] = None,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Learn the radios in labelled captures."""
    from radioprint.model.file import check_destination
    from radioprint.training.job import is_leader

    checkpoint = checkpoint or f"{output}.checkpoint"
    for other, what in ((checkpoint, "checkpoint"), (distil, "teacher")):
        if other and Path(other).resolve() == Path(output).resolve():
            raise rp.RadioprintError(f"{output}: is also the {what}, which would be lost. Give -o another name.")
    if is_leader():
        check_destination(output)
    else:
        logging.getLogger("radioprint").setLevel(logging.ERROR)
    model = rp.train(
        data,
        method=method,
        seed=seed,
        epochs=epochs,
        steps=steps,
        window=window,
        device=device,
        settings=opt.settings(changes),
        slim=slim,
        distil=distil,
        checkpoint=checkpoint,
        **opt.hints(format, rate, bandwidth),
    )
    if not is_leader():
        return
    _say_what_is_replaced(output, model)
    model.save(output)
    if "network" in model.training:  # any other method has left the file unread, and it may be another training's
        Path(checkpoint).unlink(missing_ok=True)
    print(cell(f"Wrote {output}: {model.method}, {len(model.devices)} devices ({', '.join(model.devices)})"))


def _say_what_is_replaced(output: str, model: "rp.Model") -> None:
    """Training starts afresh, and knows nothing of what `enroll` and `revoke` did to an earlier model."""
    with suppress(rp.RadioprintError):
        earlier = rp.load(output)
        if lost := sorted(set(earlier.devices) - set(model.devices)):
            log.warning("%s: no longer knows %s. `radioprint enroll` adds a radio.", output, ", ".join(lost))
        if back := sorted(set(earlier.revoked) & set(model.devices)):
            log.warning("%s: knows %s again, which had been revoked. Run `radioprint revoke`.", output, ", ".join(back))

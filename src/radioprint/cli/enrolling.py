"""The commands that change a model's radios."""

import os
from typing import Annotated

from typer import Argument, Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import cell

Name = Annotated[str, Argument(metavar="NAME", help="The radio's name.")]


def enroll(
    model_file: opt.ModelFile,
    name: Name,
    paths: opt.Paths,
    address: Annotated[str | None, Option(metavar="MAC", help="In CSI of several senders, the radio's own.")] = None,
    force: Annotated[bool, Option("--force", help="Even if the captures match another enrolled radio.")] = False,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Add a radio, or more captures of one, without training."""
    from radioprint.files import in_turn

    if os.path.isfile(name) or (os.sep in name and os.path.exists(name)):  # noqa: PTH110, PTH113
        raise rp.RadioprintError(f"{name}: is a path, where the radio's name belongs. Give MODEL, NAME and then PATH.")
    with in_turn(model_file):
        model = rp.load(model_file)
        before = len(model.devices)
        model.enroll(name, *paths, address=address, force=force, **opt.hints(format, rate, bandwidth)).save(model_file)
    done = f"Enrolled {name}" if len(model.devices) > before else f"Added captures of {name}"
    print(cell(f"{done}: {model_file} has {len(model.devices)} devices"))


def revoke(model_file: opt.ModelFile, name: Name) -> None:
    """Take a radio out, so that it is unknown from now on."""
    from radioprint.files import in_turn

    with in_turn(model_file):
        model = rp.load(model_file).revoke(name)
        model.save(model_file)
    print(cell(f"Revoked {name}: {model_file} has {len(model.devices)} devices"))

"""Options that several commands share."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that `train` wrote.")]
Data = Annotated[
    str, Argument(metavar="DATA", help="A folder of [session/]device/file, a CSV manifest, or labelled captures.")
]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files, or folders of them.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]

Format = Annotated[
    str | None, Option(metavar="TYPE", help="Sample type of raw I/Q whose name does not say: cu8, cs8, cs16, cf32, ...")
]
Rate = Annotated[str | None, Option(metavar="S/s", help="Sample rate of I/Q that does not say, e.g. 250k or 5e6.")]
Bandwidth = Annotated[int | None, Option(metavar="MHZ", help="Bandwidth of CSI that does not say.")]

Seed = Annotated[int, Option(metavar="N", help="The same seed and data give the same result.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the data, for each stage of a network.")]
Steps = Annotated[int | None, Option(metavar="N", help="A cap on a network's updates.")]
Window = Annotated[int | None, Option(metavar="N", help="Samples in an I/Q window. Default: from the bursts.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where to train. Default: a GPU if there is one.")]
Set = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="One of the method's own settings.")]

Fuse = Annotated[
    int | None,
    Option(metavar="N", help="Windows or frames in a decision. Default: a transmission (up to 1 s), or 50 frames."),
]
FalseReject = Annotated[
    float | None,
    Option(metavar="P", help="Share of decisions on known radios that may be unknown. Default: 0.05; mtpl's own rule."),
]
Csi = Annotated[bool, Option("--csi", help="Wi-Fi CSI, not I/Q.")]


def hints(format: str | None, rate: str | None, bandwidth: int | None) -> dict[str, Any]:
    from radioprint.capture.iq.names import parse_hertz

    return {"format": format, "sample_rate": None if rate is None else parse_hertz(rate), "bandwidth": bandwidth}


def settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} is not NAME=VALUE.", param_hint="--set")
    return dict(pair.split("=", 1) for pair in pairs or [])

"""The command that identifies."""

from pathlib import Path
from typing import Annotated

import typer

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import complain, print_json


def identify(
    model_file: opt.ModelFile,
    paths: opt.Paths,
    fuse: opt.Fuse = None,
    false_reject: opt.FalseReject = None,
    json: opt.Json = False,
    annotate: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each recording here as SigMF, with its decisions.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="cpu|cuda", help="Where a network runs. Default: cpu.")] = None,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Say which radio sent each transmission."""
    from radioprint.cli.decisions import DecisionTable, Visits
    from radioprint.model.annotations import Annotator
    from radioprint.scoring.strangers import Strangers

    failures: list[rp.RadioprintError] = []

    def note(error: rp.RadioprintError) -> None:
        failures.append(error)
        complain(error)

    model = rp.load(model_file)
    table, hints = DecisionTable(model), opt.hints(format, rate, bandwidth)
    options = {"fuse": fuse, "false_reject": false_reject, "device": device, **hints}
    annotator = annotate and Annotator(annotate, model, **hints)
    strangers, visits = Strangers(), Visits()
    for path in paths:
        decisions = model.stream(path, on_error=note, strangers=strangers, **options)
        for decision in annotator.passing(decisions) if annotator else decisions:
            visits.add(decision)
            if json:
                print_json(decision.to_json())
            else:
                table.print(decision)
    visits.report()
    raise typer.Exit(bool(failures))

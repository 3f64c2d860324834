"""The commands that measure: evaluate and compare."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import cell, print_json, print_table

_SHOWN = ("closed_accuracy", "auroc", "oscr", "false_rejects", "false_accepts")


def evaluate(
    model_file: opt.ModelFile,
    data: opt.Data,
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Write the report here.")] = None,
    json: opt.Json = False,
    fuse: opt.Fuse = None,
    false_reject: opt.FalseReject = None,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Measure a model on labelled captures."""
    from radioprint.evaluation.metrics import METRICS

    report = rp.evaluate(
        model_file, data, output, fuse=fuse, false_reject=false_reject, **opt.hints(format, rate, bandwidth)
    )
    [overall] = report.overall.values()
    if json:
        print_json({name: overall[name] for name in ("method", "decisions", *METRICS)} | report.to_json())
        return
    print_table([(label, f"{overall[name]:.3f}") for name, label in METRICS.items() if overall[name] is not None])
    print_findings(report)


def compare(
    data: opt.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the report and the finished runs.")],
    methods: Annotated[list[str] | None, Option(metavar="A,B,...", help="Default: all that suit the data.")] = None,
    ablate: Annotated[list[str] | None, Option(metavar="mtpl|c2t-openmax", help="Add that paper's ablation.")] = None,
    known: Annotated[int | None, Option(metavar="N", help="Default: three fifths of the devices.")] = None,
    unknown: Annotated[int | None, Option(metavar="N", help="Default: the rest.")] = None,
    draws: Annotated[int, Option(metavar="N", help="Of the known and unknown devices.")] = 3,
    test_session: Annotated[list[str] | None, Option(metavar="NAME", help="Default: another in each draw.")] = None,
    preset: Annotated[str | None, Option(metavar="oracle|deepcrf|deepcrf-openness", help="A paper's protocol.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Trainings at once, each in its own process.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")] = None,
    json: opt.Json = False,
    fuse: opt.Fuse = None,
    false_reject: opt.FalseReject = None,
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
    """Train and test several methods under one protocol."""
    from radioprint.evaluation.report.tables import comparison

    report = rp.compare(
        data,
        output,
        methods=" ".join(methods).replace(",", " ").split() if methods else None,
        ablate=ablate or (),
        known=known,
        unknown=unknown,
        draws=draws,
        test_sessions=test_session or (),
        preset=preset,
        jobs=jobs,
        cluster=cluster,
        fuse=fuse,
        false_reject=false_reject,
        seed=seed,
        epochs=epochs,
        steps=steps,
        window=window,
        device=device,
        settings=opt.settings(changes),
        **opt.hints(format, rate, bandwidth),
    )
    if json:
        print_json(report.to_json())
    else:
        table = comparison(report, report.methods, only=_SHOWN)
        print_table([table.header, *table.rows])
        print_findings(report)
    raise typer.Exit(not report.overall)


def print_findings(report: "rp.Report") -> None:
    print(*map(cell, ["", report.protocol, *report.findings]), sep="\n")

"""The commands. Each imports what it needs when it runs, so that the program starts fast."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import radioprint as rp
from radioprint.cli import enrolling, exporting, identifying, monitoring, studies, training
from radioprint.cli import options as opt
from radioprint.cli.output import cell, complain, print_json, print_table, spoken

app = typer.Typer(
    help="Tell which physical radio sent a signal, or that it is unknown.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="Default: a new radioprint-demo folder.")] = None,
    csi: opt.Csi = False,
    seed: opt.Seed = 0,
) -> None:
    """Simulate radios, train on some, identify them all, and write a report."""
    from radioprint.demo import run_demo
    from radioprint.files import unused_name

    result = run_demo(folder or unused_name(Path("radioprint-demo")), csi=csi, seed=seed)
    rows = [
        (radio, "yes" if radio in result.known else "no", len(decisions), result.right(radio))
        for radio, decisions in result.decisions.items()
    ]
    print(f"Simulated radios in {result.session}, a session that training did not see:")
    print_table([("radio", "known", "decisions", "right"), *rows])
    right, total = sum(row[3] for row in rows), sum(row[2] for row in rows)
    print(f"{right} of {total} right ({right / total:.0%}): the known radio's name, or unknown for a stranger.")
    print(cell(f"Report: {result.report}"))
    print(cell(f"Next: radioprint identify {result.model} {result.folder / result.session}"))


@app.command()
def inspect(
    paths: opt.Paths,
    json: opt.Json = False,
    plot: Annotated[bool, Option("--plot", help="Draw what was found, to -o or a new inspect.png.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="PICTURE", help="Implies --plot.")] = None,
    format: opt.Format = None,
    rate: opt.Rate = None,
    bandwidth: opt.Bandwidth = None,
) -> None:
    """Show what a capture, data set or model holds."""
    from radioprint.capture.opening import Hints
    from radioprint.inspection import examine

    if plot and not output and Path(paths[-1]).suffix.lower() == ".png":
        output = Path(paths.pop())  # as in "inspect FILE --plot found.png"
    hints, captures, failed = Hints(**opt.hints(format, rate, bandwidth)), [], False
    for path in paths:
        try:
            for summary, capture in examine(path, hints):
                captures += [capture] if capture else []
                if "error" in summary:
                    failed = True
                    complain(summary["error"])
                elif json:
                    print_json(summary)
                else:
                    print(cell(summary.pop("file")))
                    print_table([("", key.replace("_", " "), spoken(value)) for key, value in summary.items()])
        except rp.RadioprintError as error:
            failed = True
            complain(error)
    if plot or output:
        from radioprint.files import unused_name
        from radioprint.plots import plot_captures

        plot_captures(captures, output or unused_name(Path("inspect.png")))
    raise typer.Exit(failed)


app.command()(training.train)
app.command()(identifying.identify)
app.command()(enrolling.enroll)
app.command()(enrolling.revoke)
app.command()(studies.evaluate)
app.command()(studies.compare)
app.command()(monitoring.monitor)
app.command()(exporting.export)


@app.command()
def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    waveform: Annotated[str | None, Option(metavar="wifi|lora|5g", help="Default: wifi.")] = None,
    csi: opt.Csi = False,
    radios: Annotated[int, Option(metavar="N")] = 8,
    sessions: Annotated[int | None, Option(metavar="N", help="Default: 3 days, or 9 places for CSI.")] = None,
    recordings: Annotated[int, Option(metavar="N", help="Of each radio in each session.")] = 3,
    seed: opt.Seed = 0,
) -> None:
    """Write captures of simulated radios."""
    from radioprint.simulate import write_csi, write_iq

    if csi and waveform not in (None, "wifi"):
        raise typer.BadParameter("CSI is always Wi-Fi. Leave one of them out.", param_hint="--csi and --waveform")
    counts = {"radios": radios, "recordings": recordings, "seed": seed} | (
        {} if sessions is None else {"sessions": sessions}
    )
    paths = write_csi(folder, **counts) if csi else write_iq(folder, waveform=waveform or "wifi", **counts)
    print(cell(f"Wrote {len(paths)} simulated captures to {folder}"))

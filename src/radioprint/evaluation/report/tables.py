"""The tables of a report, as text cells."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from radioprint.evaluation.metrics import METRICS
from radioprint.evaluation.summary import SPEEDS, Row

if TYPE_CHECKING:
    from radioprint.evaluation.report import Report


_LABELS = METRICS | SPEEDS


class Table(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


def _cell(row: Row | None, name: str) -> str:
    if row is None or row[name] is None:
        return "-"
    if name in SPEEDS:
        return f"{row[name]:,.{0 if row[name] >= 10 else 1}f}"
    return f"{row[name]:.3f}" + ("" if row[f"{name}_sd"] is None else f" ± {row[f'{name}_sd']:.3f}")


def comparison(
    report: "Report", methods: Sequence[str], title: str = "Comparison", only: Collection[str] = _LABELS
) -> Table:
    columns = {n: _LABELS[n] for n in only if any(r[n] is not None for r in report.overall.values())}
    rows = []
    for method in methods:
        failures = sum(run.error is not None for run in report.runs if run.method == method)
        row = report.overall.get(method)
        name = method + (f" ({failures} failed)" if row and failures else "")
        rows.append(
            [name, *(_cell(row, column) for column in columns)] if row else [f"{name} (failed)", *"-" * len(columns)]
        )
    note = "Mean ± standard deviation over the draws. OSCR counts a known radio only if it is also named rightly."
    return Table(title, note, ["Method", *columns.values()], rows)


def _by(
    report: "Report", methods: Sequence[str], breakdowns: Sequence[str], name: str, title: str, note: str = ""
) -> Iterator[Table]:
    found = {(row["method"], row["breakdown"], row["value"]): row for row in report.rows if row[name] is not None}
    columns = list(dict.fromkeys(key[1:] for breakdown in breakdowns for key in found if key[1] == breakdown))
    if columns:
        rows = [[method, *(_cell(found.get((method, *column)), name) for column in columns)] for method in methods]
        yield Table(
            f"{METRICS[name]} {title}", note, ["Method", *(_heading(report, *column) for column in columns)], rows
        )


def _heading(report: "Report", breakdown: str, value: Any) -> str:
    if breakdown == "unknowns":
        openness = next(
            row["openness"] for row in report.rows if (row["breakdown"], row["value"]) == (breakdown, value)
        )
        return f"{value} ({openness:.1%})"
    forms = {"same session": "{} (trained in)", "noise": "{} dB", "promised": "{:.0%}"}
    return forms.get(breakdown, "{}").format(value)


def main_methods(report: "Report") -> list[str]:
    ablated = tuple(f"{paper}: " for paper in report.setup.get("ablations", ()))
    return [method for method in report.methods if not method.startswith(ablated)]


def tables(report: "Report") -> Iterator[Table]:
    methods = main_methods(report)
    main = "oscr" if any(row["oscr"] is not None for row in report.overall.values()) else "closed_accuracy"
    sweep = "by number of unknown devices", "The openness is in brackets."
    yield comparison(report, methods)
    for name in dict.fromkeys([main, "closed_accuracy", "auroc"]):
        yield from _by(report, methods, ["split"], name, "in the sessions of training and in a new one")
    for name in dict.fromkeys([main, "closed_accuracy", "auroc", "false_rejects"]):
        note = "Known radios on a frequency that they were enrolled on, and on a new one. Strangers count in both."
        yield from _by(report, methods, ["frequency"], name, "by frequency", note)
    for paper in report.setup.get("ablations", ()):
        rows = [paper, *(method for method in report.methods if method.startswith(f"{paper}: "))]
        yield comparison(report, rows, f"Ablation of {paper}")
        yield from _by(report, rows, ["unknowns"], "open_accuracy", f"of the {paper} ablation, {sweep[0]}", sweep[1])
    for name in ("auroc", "open_accuracy"):
        yield from _by(report, methods, ["unknowns"], name, *sweep)
    for name in ("open_accuracy", "auroc", "oscr"):
        yield from _by(report, methods, ["same session", "session"], name, "by session")
    unit = "frames" if report.setup["kind"] == "csi" else "windows"
    for name in dict.fromkeys([main, "closed_accuracy", "auroc"]):
        yield from _by(report, methods, ["fused"], name, f"by {unit} in a decision")
    note = "The ratio of the recorded signal to the added noise, on the start of each capture."
    yield from _by(report, methods, ["noise"], main, "with added noise", note)
    for name in ("false_rejects", "false_accepts"):
        yield from _by(report, methods, ["promised"], name, "by the false-reject rate asked for")

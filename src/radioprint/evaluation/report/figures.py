"""The figures of a report."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radioprint.evaluation.metrics import METRICS, confusion, curve, device_weights
from radioprint.evaluation.report.tables import main_methods
from radioprint.evaluation.runs import MAIN, Run
from radioprint.evaluation.summary import main_part

if TYPE_CHECKING:
    from radioprint.evaluation.report import Report

_LINES, _MARKERS = ("-", "--", "-.", ":"), "osD^vP*Xhp"
_MOST_NAMED = 30  # devices on the axes of a confusion matrix


class Plate(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def plates(report: "Report") -> Iterator[Plate]:
    done = {m: [run for run in report.runs if run.method == m and run.error is None] for m in main_methods(report)}
    if not (runs := {method: own for method, own in done.items() if own}):
        return
    first = [own[0] for own in runs.values()]
    if any(row["auroc"] is not None for row in report.overall.values()):
        yield _curves(report, runs)
        yield _openness(report, list(runs))
    yield _promises(report, list(runs))
    yield _confusions(report, first)
    if drawn := [run for run in first if "tail" in run.pictures]:
        yield _tails(report, drawn)
    if drawn := [run for run in first if any(name.startswith("map") for name in run.pictures)]:
        yield _maps(drawn)
    if drawn := [run for run in first if "screening" in run.pictures]:
        yield _screening(drawn)


def _text(name: str) -> str:
    """Dollar signs would start mathematics."""
    return "".join(letter for letter in name if letter.isprintable()).replace("$", r"\$")


def _panels(count: int, columns: int = 3, size: tuple[float, float] = (3.3, 3.0)) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(4.6, size[0] * columns), size[1] * rows + 0.5), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _legend(figure: Figure, axes: Axes) -> None:
    columns = max(2, int(figure.get_figwidth() / 1.6))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)


def _style(number: int, method: str) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": _LINES[number % 4], "linewidth": 1.4, "label": f" {_text(method)}"}


def _main(report: "Report", run: Run, condition: str = MAIN) -> tuple[NDArray[Any], NDArray[Any]]:
    """The decisions on known and on unknown radios."""
    decisions = main_part(run.decisions[condition], report.pooled)
    return decisions[decisions["truth"] < len(run.known)], decisions[decisions["truth"] >= len(run.known)]


def _curves(report: "Report", runs: dict[str, list[Run]]) -> Plate:
    figure, panels = _panels(2, size=(4.4, 3.6))
    grid = np.linspace(0, 1, 401)
    for axes, named in zip(panels, (False, True), strict=True):
        for number, (method, own) in enumerate(runs.items()):
            heights = [
                np.interp(grid, *_curve(ours, others, named))
                for ours, others in (_main(report, run) for run in own)
                if len(ours) and len(others)
            ]
            if heights:
                axes.plot(grid, np.mean(heights, axis=0), **_style(number, method))
        ylabel = "Known accepted and named rightly" if named else "Known accepted"
        axes.set(title="OSCR" if named else "ROC", xlabel="Unknown accepted", ylabel=ylabel, ylim=(0, 1.02))
    _legend(figure, panels[0])
    return Plate("curves", "ROC and OSCR curves", "The mean over the draws, as the threshold moves.", figure)


def _trend(axes: Axes, report: "Report", methods: Sequence[str], breakdown: str, across: str, name: str) -> None:
    for number, method in enumerate(methods):
        rows = [row for row in report.select(method, breakdown).values() if row[name] is not None]
        x, y = [100 * row[across] for row in rows], [row[name] for row in rows]
        axes.plot(x, y, marker=_MARKERS[number % 10], markersize=4, **_style(number, method))


def _openness(report: "Report", methods: Sequence[str]) -> Plate:
    figure, panels = _panels(4, columns=2, size=(4.4, 2.8))
    for axes, name in zip(panels, ("auroc", "oscr", "open_accuracy", "macro_f1"), strict=True):
        _trend(axes, report, methods, "unknowns", "openness", name)
        axes.set(xlabel="Openness (%)", ylabel=METRICS[name])
    _legend(figure, panels[0])
    return Plate("openness", "Metrics against openness", "Unknown devices are added one at a time.", figure)


def _promises(report: "Report", methods: Sequence[str]) -> Plate:
    figure, [axes] = _panels(1, size=(6, 3.8))
    axes.plot([0, 20], [0, 0.2], color="0.6", linewidth=0.8, label=" promise kept")
    _trend(axes, report, methods, "promised", "value", "false_rejects")
    axes.set(xlabel="False rejects asked for (%)", ylabel="False rejects observed (%)", ylim=(0, None))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
    _legend(figure, axes)
    caption = "Above the grey line, known radios come out unknown more often than was asked."
    return Plate("promises", "Promised and observed false rejects", caption, figure)


def _curve(ours: NDArray[Any], others: NDArray[Any], named: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    correct = (ours["truth"] == ours["nearest"]) | (not named)
    return curve(ours["score"], correct, others["score"], (device_weights(ours), device_weights(others)))


def _confusions(report: "Report", runs: Sequence[Run]) -> Plate:
    figure, panels = _panels(len(runs), size=(3.5, 3.3) if len(runs) > 1 else (5.5, 4.5))
    for axes, run in zip(panels, runs, strict=True):
        counts = confusion(main_part(run.decisions[MAIN], report.pooled), len(run.known))
        image = axes.imshow(counts / np.maximum(1, counts.sum(1, keepdims=True)), cmap="Blues", vmin=0, vmax=1)
        axes.set(title=_text(run.method), xlabel="Answer", ylabel="Truth")
        if len(counts) <= _MOST_NAMED:
            names = [*(_text(name[-20:]) for name in run.known), "(unknown)"]
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
            axes.set_yticks(range(len(names)), names, fontsize=7)
    figure.colorbar(image, ax=panels, shrink=0.7 / -(-len(runs) // 3), label="Share of the row")
    return Plate("confusion", "Confusion matrix", "In the first draw. All unknown devices share the last row.", figure)


def _tails(report: "Report", runs: Sequence[Run]) -> Plate:
    figure, panels = _panels(len(runs))
    for axes, run in zip(panels, runs, strict=True):
        distances = [-part["score"] for part in _main(report, run, "fused 1")]
        for label, colour, own in zip(("known", "unknown"), ("C0", "C3"), distances, strict=True):
            if len(own):
                beyond = np.geomspace(1, max(1e-3, 1 / len(own)), 300)
                axes.plot(np.quantile(own, 1 - beyond), beyond, color=colour, label=label)
        axes.plot(*run.pictures["tail"].T, "k--", linewidth=1, label="fitted in training")
        low, high = np.quantile(np.concatenate(distances), [0, 0.995])
        axes.set(
            title=_text(run.method),
            yscale="log",
            ylim=(1e-3, 1.3),
            xlabel="Distance (minus the score)",
            ylabel="Share beyond",
        )
        if high > low:
            axes.set_xlim(low, high)
    _legend(figure, panels[0])
    caption = (
        "Single windows of the first draw. The dashed line is what training expects of known radios: "
        "for mtpl its generalised Pareto tail, otherwise the calibration."
    )
    return Plate("tails", "Known and unknown distances", caption, figure)


def _device_colours(truth: NDArray[Any]) -> Any:
    return colormaps["tab20"]((2 * truth.astype(int) + truth.astype(int) // 10) % 20)


def _maps(runs: Sequence[Run]) -> Plate:
    maps = [(run, name, points) for run in runs for name, points in run.pictures.items() if name.startswith("map")]
    figure, panels = _panels(len(maps), columns=max(3, 4 if len(maps) == 2 * len(runs) else 0), size=(2.9, 2.4))
    for axes, (run, name, points) in zip(panels, maps, strict=True):
        ours = points[:, 2] < len(run.known)
        axes.scatter(points[ours, 0], points[ours, 1], c=_device_colours(points[ours, 2]), s=8, linewidths=0)
        axes.scatter(points[~ours, 0], points[~ours, 1], c="k", marker="x", s=10, linewidths=0.6)
        axes.set(title=f"{_text(run.method)}, {name.split()[1]} unknown", xticks=[], yticks=[])
    caption = "Single test windows of the first draw, one colour for each known device; unknown ones are black crosses."
    return Plate("tsne", "t-SNE of the embeddings", caption, figure)


def _screening(runs: Sequence[Run]) -> Plate:
    figure, panels = _panels(2 * len(runs), columns=2, size=(4.4, 3.4))
    for number, run in enumerate(runs):
        points = run.pictures["screening"]
        for axes, kept in zip(panels[2 * number :], (1, 0), strict=False):
            own = points[points[:, 3] == kept]
            axes.scatter(points[:, 0], points[:, 1], c="0.92", s=6, linewidths=0)
            axes.scatter(own[:, 0], own[:, 1], c=_device_colours(own[:, 2]), s=6, linewidths=0)
            share = f"{'kept' if kept else 'dropped'} ({len(own) / len(points):.0%})"
            axes.set(title=f"{_text(run.method)}: {share}", xticks=[], yticks=[])
    caption = "Real and augmented training logits on their two main axes, one colour for each device."
    return Plate("screening", "What screening keeps and drops", caption, figure)

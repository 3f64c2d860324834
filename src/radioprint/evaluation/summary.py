"""From runs to the numbers of a report: each metric under each condition, with its spread over the draws."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.evaluation.metrics import METRICS, measure, openness
from radioprint.evaluation.runs import MAIN, Run

PROMISES = (0.01, 0.02, 0.05, 0.1, 0.2)
SPEEDS = {"train_seconds": "Training (s)", "windows_per_second": "Windows a second"}

Row = dict[str, Any]


def main_part(decisions: NDArray[Any], pooled: bool) -> NDArray[Any]:
    return decisions if pooled else decisions[~decisions["same_session"]]


def _conditions(run: Run, pooled: bool) -> Iterator[tuple[str, Any, NDArray[Any]]]:
    """(breakdown, value, the decisions that it covers)"""
    everything = run.decisions[MAIN]
    main = main_part(everything, pooled)
    yield "overall", None, main
    if everything["same_session"].any():
        yield "split", "same session", everything[everything["same_session"]]
        yield "split", "held-out session", everything[~everything["same_session"]]
    if main["new_frequency"].any():
        yield "frequency", "enrolled", main[~main["new_frequency"]]
        yield "frequency", "new", main[main["new_frequency"] | (main["truth"] >= len(run.known))]
    for count in range(len(run.unknown) + 1):
        yield "unknowns", count, main[main["truth"] < len(run.known) + count]
    for number, session in enumerate(run.sessions):
        if session is not None and len(own := everything[everything["session"] == number]):
            yield "same session" if own["same_session"].any() else "session", session, own
    for name, decisions in run.decisions.items():
        if name != MAIN:
            breakdown, value = name.split()
            yield breakdown, int(value), main_part(decisions, pooled)
    for promise in PROMISES:
        judged = main.copy()
        judged["accepted"] = main["p_value"] >= promise
        yield "promised", promise, judged


def summarise(runs: Sequence[Run], pooled: bool) -> list[Row]:
    """One row for each method and condition: the mean of each metric, and its standard deviation as "<metric>_sd"."""
    draws: defaultdict[tuple[str, str, Any], list[Row]] = defaultdict(list)
    for run in runs:
        for breakdown, value, decisions in _conditions(run, pooled) if run.error is None else ():
            found: Row = {"decisions": len(decisions), **measure(decisions, len(run.known))}
            if breakdown == "overall":
                found |= {name: getattr(run, name) for name in SPEEDS}
            if breakdown in ("overall", "unknowns"):
                found["openness"] = openness(len(run.known), len(run.unknown) if value is None else value)
            draws[run.method, breakdown, value].append(found)
    rows = []
    for (method, breakdown, value), results in draws.items():
        row = {"method": method, "breakdown": breakdown, "value": value, "draws": len(results)}
        row["decisions"] = sum(found["decisions"] for found in results)
        row["openness"] = fmean(found["openness"] for found in results) if "openness" in results[0] else None
        for name in (*METRICS, *SPEEDS):
            values = [found[name] for found in results if found.get(name) is not None]
            row[name] = float(np.mean(values)) if values else None
            row[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        rows.append(row)
    return rows

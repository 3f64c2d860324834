"""The result of `compare` or `evaluate`, and its files."""

import csv
import io
import json
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from radioprint.evaluation.metrics import measure
from radioprint.evaluation.report.findings import describe_protocol, findings
from radioprint.evaluation.runs import MAIN, Run
from radioprint.evaluation.summary import Row, main_part, summarise
from radioprint.files import write_whole
from radioprint.model.model import PathLike

log = logging.getLogger(__name__)


class Report:
    """The figures of a study.

    Attributes:
        rows: One dict for each method and condition, as in ``results.csv``.
        overall: Each method's main row, by its name. A method that failed in every draw has none.
        findings: A few plain lines on what the figures say.
    """

    def __init__(self, runs: Sequence[Run], setup: Mapping[str, Any]) -> None:
        self.runs, self.setup, self.pooled = runs, setup, bool(setup.get("pooled"))
        self.rows = summarise(runs, self.pooled)
        self.overall = {row["method"]: row for row in self.rows if row["breakdown"] == "overall"}
        self.protocol = describe_protocol(runs, setup)
        self.findings = findings(runs, self.rows, setup)

    def to_json(self) -> dict[str, Any]:
        """What ``results.json`` holds."""
        return {
            "findings": self.findings,
            "protocol": {"description": self.protocol, **self.setup},
            "overall": self.overall,
            "runs": [self._run_summary(run) for run in self.runs],
            "rows": self.rows,
        }

    def save(self, folder: PathLike) -> Path:
        """Write ``report.html``, ``results.json``, ``results.csv`` and ``figures/``, and return the page's path."""
        from radioprint.evaluation.report.page import render

        root = Path(folder)
        write_whole(root / "results.json", json.dumps(self.to_json(), indent=1).encode())
        write_whole(root / "results.csv", _csv(self.rows).encode("utf-8-sig", "backslashreplace"))
        write_whole(root / "report.html", render(self, root / "figures").encode(errors="backslashreplace"))
        log.info("Wrote %s", root / "report.html")
        return root / "report.html"

    @cached_property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(run.method for run in self.runs))

    def select(self, method: str, breakdown: str) -> dict[Any, Row]:
        """One method's rows of one breakdown, by their value."""
        return {row["value"]: row for row in self.rows if (row["method"], row["breakdown"]) == (method, breakdown)}

    def _run_summary(self, run: Run) -> dict[str, Any]:
        summary = {"method": run.method, "draw": run.draw + 1, "known": run.known, "unknown": run.unknown}
        if run.error is not None:
            return summary | {"status": "failed", "error": run.error}
        return summary | {"status": "done", **measure(main_part(run.decisions[MAIN], self.pooled), len(run.known))}


def _csv(rows: Sequence[Row]) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    text = io.StringIO()
    lines = [list(rows[0]), *(row.values() for row in rows)] if rows else []
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in line]
        for line in lines
    )
    return text.getvalue()

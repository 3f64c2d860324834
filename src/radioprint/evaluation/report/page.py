"""The report as one HTML file that needs nothing else."""

import base64
import io
import warnings
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import matplotlib
from matplotlib.figure import Figure

from radioprint.evaluation.report.figures import plates
from radioprint.evaluation.report.tables import tables
from radioprint.files import write_whole

if TYPE_CHECKING:
    from radioprint.evaluation.report import Report


def render(report: "Report", folder: Path) -> str:
    """The page. Each figure is also written to `folder` as PNG and PDF."""
    figures = []
    with matplotlib.rc_context({"font.size": 9, "axes.titlesize": 10, "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show such names in full
        for plate in plates(report):
            png = _drawn(plate.figure, "png")
            write_whole(folder / f"{plate.name}.png", png)
            write_whole(folder / f"{plate.name}.pdf", _drawn(plate.figure, "pdf"))
            figures.append((plate, base64.b64encode(png).decode(), round(100 * plate.figure.get_figwidth())))
    template = jinja2.Template((files(__package__) / "page.html").read_text("utf-8"), autoescape=True)
    return template.render(report=report, tables=list(tables(report)), figures=figures)


def _drawn(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format, dpi=150)
    figure.set_layout_engine("none")  # the layout is settled, and working it out is most of the time
    return content.getvalue()

"""The Python examples in the manual run as they stand."""

import re
from pathlib import Path

import pytest
from signals import SENSORS, transmission, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "number", "printed"),
    [
        ("README.md", 0, "cellar"),
        ("docs/python.md", 0, "cellar"),
        ("docs/python.md", 1, "radio03"),
        ("docs/evaluation.md", 0, r"^(1\.0|0\.[6-9]\d*)$"),
    ],
)
def test_example(page, number, printed, sensors, cards, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("captures").symlink_to(cards if "evaluation" in page else sensors)
    write(Path("tonight/a_250k.cf32"), transmission(SENSORS["cellar"], 88))
    exec(examples(page)[number], {})
    assert re.search(printed, capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

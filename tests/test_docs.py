"""The manual's examples and commands run as they stand, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from signals import SENSORS, STRANGER, transmission, write, write_sensors
from typer.main import get_command
from typer.testing import CliRunner

from radioprint.capture.opening import READERS
from radioprint.cli.app import app
from radioprint.training.methods import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
EXAMPLES = {
    ("README.md", 0): "cellar",
    ("CONTRIBUTING.md", 0): "cellar",
    ("CONTRIBUTING.md", 1): "cellar",
    ("docs/enrolling.md", 0): r"\('attic', 'garden', 'porch'\)",
    ("docs/evaluation.md", 0): r"^(1\.0|0\.[6-9]\d*)$",
    ("docs/python.md", 0): "cellar",
    ("docs/python.md", 1): "radio03",
    ("docs/simulator.md", 0): "day1 radio01",
}
ELSEWHERE = {("docs/edge.md", 0), ("docs/monitoring.md", 0)}  # in test_export.py and test_monitor.py
ONLY_PARSED = ("docs/monitoring.md", "docs/networks.md", "docs/results.md", "docs/scaling.md")
"""Their commands need a receiver, other machines or real data. Other tests run them on loopback or simulated data."""
PLACEHOLDERS = {"DATA": "captures", "FILE": "tonight/a_250k.cf32", "PATH...": "tonight"}


def text(page):
    return (ROOT / page).read_text("utf-8")


def examples(page):
    return re.findall(r"```python\n(.*?)```", text(page), re.DOTALL)


def commands(page):
    blocks = "".join(re.findall(r"^```\w*\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)).replace("\\\n", " ")
    lines = re.findall(r"^(?:.* \| |.* -m |\w+=\w+ )?radioprint (.*)", blocks, re.MULTILINE)
    return [[PLACEHOLDERS.get(word, word) for word in shlex.split(line, comments=True)] for line in lines]


@pytest.fixture
def _home(tmp_path, monkeypatch):
    """The files that the manual speaks of."""
    monkeypatch.chdir(tmp_path)
    write(Path("tonight/a_250k.cf32"), transmission(SENSORS["cellar"], 88))
    write_sensors(tmp_path, {"porch": STRANGER}, takes=2)
    with patch.dict(READERS), patch.dict(METHODS):
        yield


@pytest.mark.usefixtures("_home")
@pytest.mark.parametrize(("page", "number"), EXAMPLES)
def test_example(page, number, sensors, cards, capsys):
    Path("captures").symlink_to(cards if "evaluation" in page else sensors)
    exec(examples(page)[number], {})
    assert re.search(EXAMPLES[page, number], capsys.readouterr().out)


def test_no_example_is_left_out():
    assert {(page, number) for page in PAGES for number in range(len(examples(page)))} == {*EXAMPLES, *ELSEWHERE}


@pytest.mark.usefixtures("_home")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page not in ONLY_PARSED])
def test_commands_run(page, sensors, model_file):
    shutil.copytree(sensors, "captures")
    write_sensors(Path("captures"), {"kitchen": -0.3}, seed=500)
    shutil.copy(model_file, "lab.radioprint")
    for line in commands(page):
        result = CliRunner().invoke(app, line + ["--methods", "auto"] * (line[0] == "compare"))  # to be quick
        assert result.exit_code == 0, (line, result.exception)


@pytest.mark.parametrize("page", ONLY_PARSED)
def test_commands_parse(page):
    assert commands(page)
    for name, *arguments in commands(page):
        get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], file

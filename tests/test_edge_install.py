"""An install of requirements-edge.txt alone, imitated by hiding every other package."""

import json
import shutil
import socket
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import h5py
import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scipy.io import wavfile
from signals import RATE, SENSORS, STRANGER, TONES, card_frames, transmission, write_sensors

ROOT = Path(__file__).parents[1]
REQUIRED = [line for line in (ROOT / "requirements-edge.txt").read_text().splitlines() if not line.startswith("#")]
COMMAND = """
import sys
sys.modules.update(dict.fromkeys({hidden!r}))
from radioprint.cli import main
main()
"""


def installed_with(requirements):
    names = set()
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            names |= {canonicalize_name(requirement.name), *installed_with(metadata.requires(requirement.name) or [])}
    return names


@pytest.fixture(scope="module")
def edge():
    def run(*arguments, adding=()):
        present = {"radioprint", *installed_with([*REQUIRED, *adding])}
        hidden = [module for module, names in modules.items() if present.isdisjoint(map(canonicalize_name, names))]
        assert "torch" in hidden
        line = [sys.executable, "-c", COMMAND.format(hidden=hidden), *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True, timeout=600)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    modules = {
        key: names for key, names in metadata.packages_distributions().items() if key not in sys.stdlib_module_names
    }
    return run


def devices(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line)["device"] for line in result.stdout.splitlines()]


def test_the_versions_are_the_packages_own():
    assert set(REQUIRED) <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


def test_enrol_revoke_inspect_and_identify(edge, model_file, tmp_path):
    model = shutil.copy(model_file, tmp_path)
    assert edge("enroll", model, "porch", write_sensors(tmp_path / "new", {"porch": STRANGER})).returncode == 0
    assert edge("revoke", model, "attic").returncode == 0
    assert json.loads(edge("inspect", model, "--json").stdout)["devices"] == ["cellar", "garden", "porch"]
    wavfile.write(tmp_path / "a.wav", RATE, transmission(STRANGER, 77).view(np.float32).reshape(-1, 2))
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["iq"] = transmission(SENSORS["attic"], 78)
    options = "--json", "--rate", RATE, "--false-reject", 0.001
    assert devices(edge("identify", model, tmp_path / "a.wav", tmp_path / "b.h5", *options)) == ["porch", None]


def test_a_network_identifies(edge, tmp_path):
    np.savez(tmp_path / "a.npz", csi=card_frames(2, 8, 99), subcarriers=TONES)
    model = ROOT / "tests/models/format1-c2t-openmax.radioprint"
    assert devices(edge("identify", model, tmp_path / "a.npz", "--json", "--false-reject", 0.001)) == ["card2"]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_a_missing_package_is_named(edge, model_file, sensors, port, tmp_path):
    for package, arguments in {
        "onnx": ("export", model_file, "-o", tmp_path / "a.onnx"),
        "torch": ("train", sensors, "--method", "mtpl", "-o", tmp_path / "a.radioprint"),
        "pyzmq": ("monitor", model_file, f"zmq://127.0.0.1:{port}", "--rate", RATE),
    }.items():
        result = edge(*arguments)
        assert result.returncode == 1
        assert result.stderr.splitlines()[-1].endswith(f"is not installed. Run: pip install {package}")
    assert not list(tmp_path.iterdir())


def test_export_needs_only_onnx_more(edge, model_file, tmp_path):
    assert edge("export", model_file, "-o", tmp_path / "a.onnx", adding=["onnx"]).returncode == 0
    assert (tmp_path / "a.onnx").stat().st_size

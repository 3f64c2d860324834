import json
import re
import signal
import subprocess
import sys

import pytest
from signals import SENSORS, STRANGER, noise, run, transmission, write, write_sensors
from test_model_file import RELEASED

import radioprint as rp


def test_train_and_identify(sensors, tmp_path):
    trained = run("train", sensors, "-o", "lab.radioprint", cwd=tmp_path)
    assert trained.returncode == 0
    assert all(f"{name}: 120 windows" in trained.stderr for name in SENSORS)
    write(tmp_path / "tonight" / "a_250k.cf32", transmission(SENSORS["cellar"], 88))
    write(tmp_path / "tonight" / "b.bin", transmission(STRANGER))
    line = "identify", "lab.radioprint", "./tonight", "--format", "cf32", "--rate", "250k"
    first, second = map(json.loads, run(*line, "--json", cwd=tmp_path).stdout.splitlines())
    assert list(first) == ["file", "start", "count", "device", "nearest", "score", "p_value"]
    assert (first["file"], first["device"], second["device"]) == ("./tonight/a_250k.cf32", "cellar", None)
    assert second["score"] < first["score"]
    assert [row.split()[2] for row in run(*line, cwd=tmp_path).stdout.splitlines()] == ["device", "cellar", "unknown-1"]


def test_bad_files_are_named_and_the_others_still_identified(model_file, tmp_path):
    good = write(tmp_path / "z_250k.cf32", transmission(SENSORS["attic"], 88))
    bad = {"empty_250k.cu8": b"", "cut_250k.cs16": b"12345", "what.xyz": b"??", "norate.cf32": good.read_bytes()}
    bad |= {"fast_1024k.cf32": good.read_bytes(), "lone.sigmf-data": b"12345678", "bad.npy": b"nonsense"}
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    result = run("identify", model_file, tmp_path / "missing.cu8", tmp_path, "--json")
    assert result.returncode == 1
    assert [json.loads(line)["device"] for line in result.stdout.splitlines()] == ["attic"]
    named = [re.match(r"error: .*/(.+?): ", line)[1] for line in result.stderr.splitlines()]
    assert sorted(named) == sorted([*bad, "missing.cu8"])


def test_noise_gives_no_decision_and_says_so(model_file, tmp_path):
    result = run("identify", model_file, write(tmp_path / "a_250k.cf32", noise(60_000)), "--json")
    assert (result.returncode, result.stdout) == (0, "")
    assert "no signal" in result.stderr


def test_identify_never_imports_torch_and_turns_telemetry_off(tmp_path):
    [network] = [path for path in RELEASED if path.stem == "format2-mtpl"]
    code = (
        "import os, sys; from radioprint.cli.app import app; app(sys.argv[1:], standalone_mode=False); "
        "print({'torch', 'onnxruntime'} & set(sys.modules), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    line = [sys.executable, "-c", code, "identify", network, write(tmp_path / "a_250k.cf32", transmission(0.05))]
    output = subprocess.run(line, capture_output=True, text=True, check=True, env={}).stdout
    assert "cellar" in output
    assert output.endswith("{'onnxruntime'} 1\n")


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_training_leaves_the_model_as_it_was(sensors, model_file, tmp_path, interruption):
    (path := tmp_path / "lab.radioprint").write_bytes(model_file.read_bytes())
    line = [sys.executable, "-m", "radioprint", "train", sensors, "-o", path, "--method", "mtpl", "--epochs", "9999"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        assert any(" left, epoch" in message for message in process.stderr)
        process.send_signal(interruption)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode
    assert [other.read_bytes() for other in tmp_path.iterdir()] == [model_file.read_bytes()]


def test_train_does_not_overwrite_what_is_not_a_model(sensors, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    result = run("train", sensors, "-o", path)
    assert (result.returncode, path.read_text()) == (1, "mine")
    assert "not a model" in result.stderr


def test_names_stay_text_in_the_terminal(tmp_path):
    write_sensors(tmp_path / "data", {"unknown": 0.1, "[red]\x1b[2J": 0.3}, takes=2)
    outputs = [
        run("train", tmp_path / "data", "-o", tmp_path / "m"),
        run("identify", tmp_path / "m", tmp_path / "data"),
    ]
    assert not any("\x1b" in result.stdout + result.stderr for result in outputs)
    assert [row.split()[2] for row in outputs[1].stdout.splitlines()[2:4]] == [r"[red]\x1b[2J", '"unknown"']


def test_inspect(sensors, cards, tmp_path):
    paths = next((sensors / "attic").iterdir()), cards / "P1" / "card0" / "take0.npz"
    iq, csi = map(json.loads, run("inspect", *paths, "--json", "--plot", cwd=tmp_path).stdout.splitlines())
    assert (iq["sample_rate"], iq["frequency"], iq["transmissions"], iq["bursts"]) == (250e3, 433.92e6, 1, 24)
    assert (csi["frames"], len(csi["layouts"][0]["subcarriers"])) == (100, 52)
    assert (tmp_path / "inspect.png").read_bytes().startswith(b"\x89PNG")
    assert re.search(r"transmissions +1\n", run("inspect", *paths).stdout)


@pytest.mark.parametrize("options", [[], ["--csi"]])
def test_demo(tmp_path, options):
    result = run("demo", *options, cwd=tmp_path)
    right, total = map(int, re.search(r"(\d+) of (\d+) right", result.stdout).groups())
    assert total > 100
    assert right / total > 0.85
    report = json.loads((tmp_path / "radioprint-demo" / "report" / "results.json").read_text())
    assert report["overall"]["auto"]["open_accuracy"] == right / total


@pytest.mark.parametrize("options", [["--waveform", "5g"], ["--csi"]])
def test_simulate(tmp_path, options):
    assert run("simulate", tmp_path, "--radios", 2, "--sessions", 1, "--recordings", 1, *options).returncode == 0
    assert [summary["devices"] for summary in rp.inspect(tmp_path)] == [["radio01"], ["radio02"]]

"""The exported graph, in plain ONNX Runtime, against `identify`."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from signals import SENSORS, STRANGER, card_frames, noise, ofdm, pulse_rows, run

import radioprint as rp
from radioprint.simulate.waveforms import WAVEFORMS
from radioprint.training.export.small_graph import export_small
from radioprint.training.methods import METHODS
from radioprint.training.small.nets import FilterBank, PlainCsi, Pruned

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

MODELS = Path(__file__).parent / "models"
OUTPUTS = ("device", "nearest", "score", "p_value")


def exported(model, folder, **options):
    model.export(folder / "lab.onnx", **options)
    onnx.checker.check_model(folder / "lab.onnx", full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "lab.onnx", settings)


def ask(session, rows):
    pairs = np.stack([rows.real, rows.imag], axis=-1).astype(np.float32)
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, {"windows": pairs}), strict=True)
    )


def assert_decides_alike(model, session, rows, **options):
    """Each row alone, and all of them fused. Returns what the graph said."""
    found, extent = ask(session, rows), model.pipeline.front_end.extent
    slack = 0.05 if model.method == "auto" else 2e-3  # its score magnifies the last digit of a carrier offset
    numbers = {name: number for number, name in enumerate(model.devices)} | {None: -1}

    def expected(decision):
        if decision is None:
            return -1, -1, -np.inf, 0
        score, p_value = pytest.approx(decision.score, rel=2e-3, abs=slack), pytest.approx(decision.p_value, abs=5e-3)
        return numbers[decision.device], numbers[decision.nearest], score, p_value

    alone = {decision.start // extent: decision for decision in model.identify(rows, fuse=1, **options)}
    assert list(zip(*map(found.get, OUTPUTS), strict=True)) == [expected(alone.get(row)) for row in range(len(rows))]
    (fused,) = model.identify(rows, fuse=len(rows), **options) or [None]
    assert tuple(found[f"fused_{name}"].item() for name in OUTPUTS) == expected(fused)
    assert found["fused_count"] == len(alone)
    return found


def junk(width):
    rows = [noise((3, width), seed) * level for seed, level in enumerate((1e-6, 1, 1e6, 1e30))]
    rows += [np.full((1, width), value, np.complex64) for value in (0, 1, 1j, np.nan, np.inf)]
    rows += [np.sign(noise((3, width)).real) + 1j * np.sign(noise((3, width)).imag)]
    return np.concatenate(rows).astype(np.complex64)


def small_radios(model):
    """Rows of three known radios, and of a stranger."""
    if model.pipeline.front_end.kind == "csi":
        return [card_frames(card, 6, 900) for card in (0, 1, 2, 7)]
    return [pulse_rows(offset, 6, 900, model.pipeline.front_end.window) for offset in (*SENSORS.values(), STRANGER)]


def assert_all_alike(model, session, radios, **options):
    """Returns the share of the radios' rows that got a name."""
    rubbish = junk(radios[0].shape[1])
    spoilt = radios[0][:1].copy()
    spoilt[0, 5] = np.nan
    named = [assert_decides_alike(model, session, rows, **options)["device"] >= 0 for rows in radios]
    assert_decides_alike(model, session, np.concatenate([spoilt, radios[1][:3], rubbish, radios[1][3:]]), **options)
    found = assert_decides_alike(model, session, rubbish, **options)
    assert {*found["device"].tolist(), found["fused_device"].item()} == {-1}
    return np.mean(named)


@pytest.mark.parametrize(("method", "kind"), [(name, kind) for name, row in METHODS.items() for kind in row.kinds])
def test_every_method(method, kind, sensors, cards, tmp_path):
    budget = {} if method == "auto" else {"steps": 3, "slim": False, "settings": {"batch_size": 16}}
    model = rp.train(sensors if kind == "iq" else cards, method=method, **budget)
    assert assert_all_alike(model, exported(model, tmp_path), small_radios(model)) > 0


@pytest.mark.parametrize("method", ["mtpl", "c2t-openmax"])
@pytest.mark.parametrize("rate", [None, 0.6])
def test_a_network_of_format_1_under_its_own_rule_or_a_given_rate(method, rate, tmp_path):
    model = rp.load(MODELS / f"format1-{method}.radioprint")
    session = exported(model, tmp_path, false_reject=rate)
    assert 0 < assert_all_alike(model, session, small_radios(model), false_reject=rate) < 1


@pytest.mark.parametrize(
    ("method", "make"),
    [
        ("mtpl", lambda width, outputs: Pruned(width, outputs, [8, 8])),
        ("mtpl", lambda _, outputs: FilterBank(outputs, 8)),
        ("c2t-openmax", lambda width, outputs: PlainCsi(width, outputs, 8, 16, [2, 2])),
    ],
)
def test_a_slim_or_distilled_network(method, make, tmp_path):
    model = rp.load(MODELS / f"format1-{method}.radioprint")
    radios, width = small_radios(model), model.pipeline.front_end.width
    torch.manual_seed(0)
    small = make(width, model.pipeline.encoder(radios[0]).shape[1]).eval()
    model.pipeline = replace(model.pipeline, encoder=export_small(small, width, halved=True))
    assert_all_alike(model, exported(model, tmp_path), radios)


def packets(waveform, radio, count, seed, length):
    rng = np.random.default_rng([radio, seed])
    image, leak, bend = [0.03, 0.03, 0.005] * noise(3, radio)
    rows = []
    for _ in range(count):
        x = np.concatenate([WAVEFORMS[waveform].draw_packet(rng) for _ in range(2)])
        x = x + image * x.conj() + leak
        x = x * (1 + bend * np.abs(x) ** 2) * np.exp(1j * (0.002 * radio * np.arange(len(x)) + rng.uniform(0, 7)))
        rows.append(np.convolve(x, [1, 0.2j])[rng.integers(400, 480) :][:length])
    return (rows + 0.03 * noise((count, length), seed)).astype(np.complex64)


@pytest.mark.parametrize(
    ("waveform", "length", "settings", "encoder"),
    [
        ("wifi", 2400, {}, "ofdm-features"),
        ("wifi", 2410, {"equalise": 0}, "iq-moments"),
        ("5g", 4800, {}, "ofdm-features"),
        ("5g", 9600, {}, "ofdm-features"),  # measured in two pieces
        ("lora", 2410, {}, "iq-moments"),
    ],
)
def test_auto_on_every_waveform(waveform, length, settings, encoder, tmp_path):
    rows = np.concatenate([packets(waveform, radio, 40, radio, length) for radio in range(3)])
    model = rp.train(rows, np.repeat(list("abc"), 40), sample_rate=5e6, window=length, settings=settings)
    assert model.pipeline.encoder.kind == encoder
    radios = [packets(waveform, radio, 6, 99, length) for radio in (0, 1, 2, 7)]
    assert 0.4 < assert_all_alike(model, exported(model, tmp_path), radios) < 0.8


def test_enrolled_and_revoked_radios(model_file, tmp_path):
    model = rp.load(model_file)
    model.enroll("porch", pulse_rows(STRANGER, 60, 1, model.pipeline.front_end.window)).revoke("attic")
    session, radios = exported(model, tmp_path, false_reject=0.001), small_radios(model)
    assert_all_alike(model, session, radios, false_reject=0.001)
    assert [ask(session, rows)["fused_device"] for rows in radios] == [-1, 0, 1, 2]
    assert json.loads(session.get_modelmeta().custom_metadata_map["devices"]) == ["cellar", "garden", "porch"]


def test_any_gain_any_batch_and_another_kind_of_signal(sensor_model, tmp_path):
    session, rows = exported(sensor_model, tmp_path), small_radios(sensor_model)[1]
    plain = ask(session, rows)
    for gain in (1e-9, 3e4, 1e12):
        assert ask(session, rows * gain)["score"] == pytest.approx(plain["score"], rel=1e-3)
    assert ask(session, rows[2:3])["fused_score"] == pytest.approx(plain["score"][2])
    empty = ask(session, rows[:0])
    assert (empty["device"].shape, empty["fused_device"], empty["fused_count"]) == ((0,), -1, 0)
    assert assert_decides_alike(sensor_model, session, np.tile(rows, (100, 1)))["fused_nearest"] == 1
    foreign = ofdm(8 * rows.shape[1], used=20).reshape(8, -1)
    found = assert_decides_alike(sensor_model, session, np.concatenate([foreign, rows]))
    assert (found["fused_count"], found["fused_device"], set(found["device"][:8])) == (14, -1, {-1})


def test_the_command_and_the_manuals_example_without_radioprint(model_file, sensor_model, tmp_path):
    assert run("export", model_file, "-o", tmp_path / "lab.onnx", "--false-reject", 0.001).returncode == 0
    np.save(tmp_path / "windows.npy", small_radios(sensor_model)[1])
    example = (Path(__file__).parents[1] / "docs/edge.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    script = "import sys; sys.modules['radioprint'] = sys.modules['onnx'] = None\n" + example
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.startswith("cellar "), printed.stderr
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "lab.onnx").metadata_props}
    assert facts == {
        **{"devices": list(SENSORS), "method": "auto", "false_reject": 0.001, "kind": "iq"},
        **{"width": 96, "sample_rate": 250_000, "frequency": 433.92e6, "window": 96},
    }


def test_only_an_earlier_export_is_replaced(model_file, tmp_path):
    model = rp.load(shutil.copy(model_file, tmp_path / "lab.radioprint"))
    (tmp_path / "notes.onnx").write_text("mine")
    (tmp_path / "link.onnx").symlink_to("lab.radioprint")
    for name in ("lab.radioprint", "link.onnx", "notes.onnx", "."):
        with pytest.raises(rp.RadioprintError, match="left alone"):
            model.export(tmp_path / name)
    assert (tmp_path / "lab.radioprint").read_bytes() == model_file.read_bytes()
    assert (tmp_path / "notes.onnx").read_text() == "mine"
    versions = []
    for rate in (None, 0.5, None):
        model.export(tmp_path / "new" / "lab.onnx", false_reject=rate)
        versions.append((tmp_path / "new" / "lab.onnx").read_bytes())
    assert versions[0] == versions[2] != versions[1]


def test_what_cannot_be_exported_is_refused(sensor_model, tmp_path):
    for kind in ("iq", "csi"):
        with pytest.raises(rp.RadioprintError, match=f"format1-auto-{kind}.*Train it again"):
            rp.load(MODELS / f"format1-auto-{kind}.radioprint").export(tmp_path / "lab.onnx")
    own = replace(sensor_model, pipeline=replace(sensor_model.pipeline, encoder=np.abs))
    with pytest.raises(rp.RadioprintError, match="part of your own"):
        own.export(tmp_path / "lab.onnx")
    for rate in (0, 1, np.nan, "0.1"):
        with pytest.raises(rp.RadioprintError, match="cannot be"):
            sensor_model.export(tmp_path / "lab.onnx", false_reject=rate)
    assert not list(tmp_path.iterdir())

import json
import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import SENSORS, STRANGER, card_frames, pulse_rows, transmission

import radioprint as rp

RELEASED = sorted((Path(__file__).parent / "models").glob("*.radioprint"))


def probe(model):
    """What the released models are asked. Their answers are kept beside them."""
    if model.pipeline.front_end.kind == "csi":
        return [d for card in (0, 2, 7) for d in model.identify(card_frames(card, 8, 99), fuse=4)]
    window = model.pipeline.front_end.window
    return [
        d for offset in (SENSORS["attic"], STRANGER) for d in model.identify(pulse_rows(offset, 8, 99, window), fuse=4)
    ]


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_model_gives_the_decisions_it_gave(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    for entry in expected:
        entry |= {key: pytest.approx(entry[key], rel=1e-2, abs=1e-3) for key in ("score", "p_value")}
    found = [decision.to_json() for decision in probe(rp.load(path))]
    assert [{key: ours[key] for key in entry} for ours, entry in zip(found, expected, strict=True)] == expected


def test_the_file_holds_json_safetensors_and_onnx_only():
    members = {name for path in RELEASED for name in zipfile.ZipFile(path).namelist()}
    assert members == {"manifest.json", "arrays.safetensors", "encoder.graph.onnx"}


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(members["manifest.json"])
        change(manifest, members)
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    return target


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, _: manifest.update(format_version=3), "format version 3.*Upgrade"),
        (lambda manifest, _: manifest.pop("format"), "not a radioprint model"),
        (lambda manifest, _: manifest["devices"].pop(), "names 2 devices and scores 3"),
        (lambda manifest, _: manifest["scorer"].update(kind="os.system"), "damaged"),
        (lambda manifest, _: manifest["encoder"].update(family="steady"), "damaged"),
        (lambda _, members: members.update({"arrays.safetensors": b"junk"}), "damaged"),
    ],
)
def test_a_model_that_cannot_be_used(model_file, tmp_path, change, cause):
    with pytest.raises(rp.RadioprintError, match=cause):
        rp.load(rewritten(model_file, tmp_path / "m.radioprint", change))


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_decides_the_same(model_file, sensor_model, share, cut):
    content, path = bytearray(model_file.read_bytes()), model_file.with_name("damaged")
    content[int(share * len(content))] ^= 0x5A
    path.write_bytes(content[: int(share * len(content))] if cut else content)
    try:
        assert probe(rp.load(path)) == probe(sensor_model)
    except rp.RadioprintError as error:
        assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "Full"), rp.RadioprintError)]
)
def test_a_save_that_fails_leaves_the_old_file(sensor_model, tmp_path, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    (path := tmp_path / "m.radioprint").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        sensor_model.save(path)
    assert [(other.name, other.read_bytes()) for other in tmp_path.iterdir()] == [("m.radioprint", b"old")]


def test_the_model_holds_its_input(model_file):
    [summary] = rp.inspect(model_file)
    assert (summary["format_version"], summary["sample_rate"], summary["window"]) == (2, 250_000, 96)
    assert rp.load(model_file).identify(transmission(SENSORS["cellar"], 5))[0].device == "cellar"

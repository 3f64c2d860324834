import contextlib
import functools
import json
import operator
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import SENSORS, STRANGER, card_frames, pulse_rows, transmission, write

import radioprint as rp
from radioprint.simulate import simulate_iq

RELEASED = sorted((Path(__file__).parent / "models").glob("*.radioprint"))
ODD_VALUES = [
    None,
    -1,
    0,
    2,
    10**9,
    1e308,
    0.5,
    float("nan"),
    "",
    "x",
    [],
    [1],
    ["x"],
    {},
    {"array": "calibration.ranks"},
]


def probe(model):
    """What the released models are asked. Their answers are kept beside them."""
    if model.pipeline.front_end.kind == "csi":
        return [d for card in (0, 2, 7) for d in model.identify(card_frames(card, 8, 99), fuse=4)]
    if model.pipeline.front_end.window > 1000:
        packets = [
            next(r for r in simulate_iq(radios=n, sessions=1, packets=1) if r.device == f"radio0{n}") for n in (1, 5)
        ]
        return [d for packet in packets for d in model.identify(packet.samples)]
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


@pytest.mark.parametrize("name", ["format1-auto-iq", "format1-mtpl", "format1-auto-csi", "format2-auto-iq"])
def test_a_released_model_knows_what_it_was_trained_on(name, sensors, cards):
    data = cards if "csi" in name else sensors
    report = rp.evaluate(RELEASED[0].with_stem(name), data)
    assert sorted(report.setup["trained_on"]) == sorted(map(str, data.rglob("*.*")))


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


def places(value, path=()):
    """The path to every value in a manifest."""
    items = value.items() if isinstance(value, dict) else list(enumerate(value))[:1] if isinstance(value, list) else ()
    return [path] * bool(path) + [place for key, item in items for place in places(item, (*path, key))]


@pytest.mark.parametrize("path", [p for p in RELEASED if "auto" in p.stem or "2-mtpl" in p.stem], ids=lambda p: p.stem)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # what becomes NaN is unknown
@settings(max_examples=120)
@given(data=st.data())
def test_a_model_with_any_field_changed_is_refused_or_works(path, tmp_path_factory, data):
    def change(manifest, _):
        *parents, last = data.draw(st.sampled_from(places(manifest)))
        functools.reduce(operator.getitem, parents, manifest)[last] = data.draw(st.sampled_from(ODD_VALUES))

    target = rewritten(path, tmp_path_factory.getbasetemp() / "changed.radioprint", change)
    with contextlib.suppress(rp.RadioprintError):
        model = rp.load(target)
        assert all(d.device in (None, *model.devices) and 0 <= d.p_value <= 1 for d in probe(model))
        json.dumps(rp.inspect(target))
        model.revoke(model.devices[0]).save(target)


def test_a_model_past_the_limits_is_refused_unread(model_file, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "m.radioprint", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", b" " * (1 + (1 << 26)))
    with pytest.raises(rp.RadioprintError, match="past the limits"):
        rp.load(path)


KILLER = """
import os, random, shutil, signal, sys, time
import radioprint as rp
import radioprint.model.enrolment
from radioprint.cli.enrolling import enroll

old, path, capture = sys.argv[1:]
random.seed(0)
usual = None
for _ in range(101):
    shutil.copy(old, path)
    began = time.perf_counter()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        enroll(path, "new", [capture])
        os._exit(0)
    if usual:
        time.sleep(usual)
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    done = "new" in rp.load(path).devices
    print(done, flush=True)
    # The kills close in on the moment at which the file is written.
    usual = (usual or time.perf_counter() - began) * random.uniform(*((0.7, 1) if done else (1, 1.4)))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_hundred_kills_of_enroll_each_leave_a_model(model_file, tmp_path):
    capture = write(tmp_path / "g_250k.cf32", transmission(STRANGER))
    line = [sys.executable, "-c", KILLER, model_file, tmp_path / "m.radioprint", capture]
    outcomes = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    assert len(outcomes) == 101
    assert min(outcomes.count("True"), outcomes.count("False")) > 10


def test_saving_replaces_only_a_model(sensor_model, tmp_path):
    (path := tmp_path / "a.cu8").write_bytes(b"samples")
    with pytest.raises(rp.RadioprintError, match="exists and is not a model"):
        sensor_model.save(path)
    assert path.read_bytes() == b"samples"
    with pytest.raises(rp.RadioprintError, match="Name the model first"):
        rp.load(tmp_path)

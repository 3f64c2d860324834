import logging
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import PULSES, SENSORS, noise, transmission, write, write_sensors
from test_readers import write_sigmf

import radioprint as rp
from radioprint.capture.opening import Hints
from radioprint.dataset.manifest import read_manifest
from radioprint.dataset.sources import find_sources
from radioprint.dataset.splits import assign_folds, validation_split
from radioprint.training.fitting import load_dataset

NAME = "g0_433.92M_250k.cf32"


def labels(data):
    return [(summary["devices"], summary["session"]) for summary in rp.inspect(data)]


def test_folders_give_devices_and_sessions_and_clutter_is_ignored(tmp_path, caplog):
    for seed, day in enumerate(["monday", "tuesday"]):
        write_sensors(tmp_path / day, {"cafe\u0301 1": 0.1, "007": 0.3}, takes=1, seed=seed)
    for clutter in (".DS_Store", "notes.txt", "photo.JPG", "README", "._g0.cf32"):
        (tmp_path / "monday" / "007" / clutter).write_text("hello")
    with caplog.at_level(logging.INFO):
        assert rp.train(tmp_path).devices == ("007", "caf\u00e9 1")
    assert "2 sessions: monday, tuesday" in caplog.text


def test_annotations_outrank_folders_and_a_manifest_outranks_both(tmp_path):
    (tmp_path / "day1").mkdir()
    parts = [transmission(offset) for offset in (0.1, 0.2, 0.3)]
    size = len(parts[0])
    marks = [
        {"core:sample_start": n * size, "core:sample_count": size, "core:label": x} for n, x in ((0, "a"), (2, "b"))
    ]
    write_sigmf(tmp_path / "day1" / "all", np.concatenate(parts).tobytes(), annotations=marks, sample_rate=250e3)
    assert labels(tmp_path) == [(["a", "b"], "day1")]
    model = rp.train(tmp_path)
    assert model.training["windows"] == {"a": PULSES, "b": PULSES}
    assert [decision.device for decision in model.identify(tmp_path)] == ["a", None, "b"]
    (tmp_path / "list.csv").write_text("path,device,session\nday1/all.sigmf-meta,c,roof\n")
    assert labels(tmp_path / "list.csv") == [(["c"], "roof")]


@pytest.mark.parametrize(
    "text",
    [
        "path,device\na/{0},NA\nb/{0},007",
        "\ufeffPath;Device;Notes\r\na\\{0};NA;x\r\n;;\r\n\r\nb\\{0};007;\r\n",
        'Radios in the lab\n\n DEVICE \t path\nNA\ta/{0}\n 007 \t"b/{0}"\n',
        "sep=,\npath, device,\na, NA,\nb/{0}, 007,\n",
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    write_sensors(tmp_path, {"a": 0.1, "b": 0.2}, takes=1)
    (tmp_path / "list.CSV").write_bytes(text.format(NAME).encode())
    assert labels(tmp_path / "list.CSV") == [(["NA"], None), (["007"], None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\na,b", "no header"),
        ("path,device\n", "lists no captures"),
        ("path,device\na,", "line 2 has no device"),
        ("path,device\nmissing.cu8,x", "line 2: .*does not exist"),
        ("path,device\na,x,y", "more cells"),
        (f"path,device\na,x\na/{NAME},y", "two labels"),
        ("path,device,address\na,x,12:34", "not an address"),
    ],
)
def test_manifests_that_cannot_be_used(tmp_path, text, cause):
    write_sensors(tmp_path, {"a": 0.1}, takes=1)
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(rp.RadioprintError, match=f"list.csv: .*{cause}"):
        rp.train(tmp_path / "list.csv")


@given(st.text(',;"\n\r\t.a\0', max_size=30))
def test_any_manifest_gives_rows_or_a_message(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("path,device\n" + body)
    try:
        assert all(row.device for row in read_manifest(str(path)))
    except rp.RadioprintError as error:
        assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda root: shutil.rmtree(root / "b"), "only one device, a"),
        (lambda root: write(root / "c" / NAME, noise(50_000)), "c/g0.*too little signal of c: 0 windows"),
        (lambda root: write(root / "c" / NAME, transmission(0.4)[:8000]), "too little signal of c: 3 windows"),
        (lambda root: write(root / "a" / "old" / NAME, transmission(0.1, 9)), "inside the folder of the device a"),
        (lambda root: shutil.copytree(root / "a", root / "c"), "same recording as"),
        (lambda root: write(root / "b" / "x_1024k.cf32", transmission(0.2)), "x_1024k.*sampled at 1024000"),
        (lambda root: write(root / "b" / "x.cf32", transmission(0.2)), "x.cf32.*--rate"),
        (lambda root: write(root / "b" / "x.cf32", []), "x.cf32: is empty"),
        (lambda root: write(root / NAME, transmission(0.2)), "nothing says which device"),
    ],
)
def test_data_that_cannot_be_trained_on(tmp_path, spoil, cause):
    spoil(write_sensors(tmp_path, {"a": 0.1, "b": 0.2}, takes=2))
    with pytest.raises(rp.RadioprintError, match=cause):
        rp.train(tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "svm"}, "no method 'svm'"),
        ({"method": "c2t-openmax"}, "holds I/Q, but c2t-openmax takes CSI"),
        ({"method": "mtpl", "settings": {"lambda": 1}}, "no setting 'lambda'.*prototype_weight=0.05"),
        ({"method": "mtpl", "settings": {"quantile": "2"}}, "quantile cannot be '2'"),
        ({"method": "mtpl", "steps": 3, "settings": {"learning_rate": 1e9}}, "diverged"),
        ({"steps": 0}, "--steps cannot be 0"),
        ({"window": 5}, "out of range"),
        ({"window": 4800}, "too little signal"),
        ({"device": "tpu"}, "cpu or cuda"),
    ],
)
def test_options_that_cannot_be_trained_with(sensors, options, cause):
    with pytest.raises(rp.RadioprintError, match=cause):
        rp.train(sensors, **options)


def dataset(folder):
    return load_dataset(find_sources(str(folder), Hints()), None, "test")


def test_validation_holds_out_whole_recordings_of_every_device(sensors):
    data = dataset(sensors)
    training, validation = validation_split(data)
    assert not set(data.recording[training]) & set(data.recording[validation])
    assert np.bincount(data.device[validation]).tolist() == [PULSES] * len(SENSORS)


def test_folds_are_sessions_where_there_are_some_and_else_separated_stretches(cards, tmp_path):
    data = dataset(cards)
    assert len(set(zip(data.device, data.session, assign_folds(data, by_session=True), strict=True))) == 6
    for name, offset in SENSORS.items():
        write(tmp_path / name / NAME, np.concatenate([transmission(offset, seed) for seed in range(4)]))
    training, validation = validation_split(dataset(tmp_path))
    assert np.abs(training[:, None] - validation).min() > 1

import csv
import json
import logging
import os
import pickle
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from signals import SENSORS, STRANGER, card_frames, pulse_rows, run, transmission, write, write_cards, write_sensors

import radioprint as rp
from radioprint.capture.opening import Hints
from radioprint.dataset.sources import find_sources
from radioprint.evaluation.protocol import plan
from radioprint.training import networks
from radioprint.training.fitting import Trainer

QUICK = {"steps": 4, "draws": 1, "settings": {"batch_size": 16}}
FIVE = SENSORS | {"loft": STRANGER, "shed": 0.17}
NASTY = {"<b>x&amp;": 0.1, "$a^{$": 0.25, "=1+1": -0.2, "<img src=x>": -0.35}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    return write_cards(tmp_path_factory.mktemp("places"), cards=5, sessions=3, frames=60)


def protocol(folder, **options):
    sources = find_sources(str(folder), Hints())
    defaults = {"known": None, "unknown": None, "draws": 3, "test_sessions": (), "preset": None, "seed": 0}
    return sources, plan("data", sources, **defaults | options)


def test_each_draw_holds_out_another_session(places):
    sources, found = protocol(places)
    assert found.held_out == "sessions"
    assert [draw.test_sessions for draw in found.draws] == [("P3",), ("P2",), ("P1",)]
    assert len({draw.known for draw in found.draws}) > 1
    for draw in found.draws:
        assert (len(draw.known), len(draw.unknown)) == (3, 2)
        assert {part.device for part in draw.train} == set(draw.known)
        assert not {sources[part.source].session for part in draw.train} & set(draw.test_sessions)
        assert not {part.source for part in draw.train} & {part.source for part in draw.test + draw.same_session}


def test_without_sessions_it_holds_out_recordings_and_else_stretches(sensors, tmp_path):
    assert protocol(sensors)[1].held_out == "recordings"
    found = protocol(write_cards(tmp_path, sessions=1, takes=1, frames=200), known=3)[1]
    assert found.held_out == "stretches"
    assert {(p.low, p.high) for p in found.draws[0].train + found.draws[0].test} == {(0, 140), (150, np.inf)}


def test_presets(tmp_path):
    write_cards(tmp_path, cards=19, sessions=4, frames=4)
    for preset, expected in {"deepcrf": (15, 4, False), "deepcrf-openness": (12, 7, True)}.items():
        sources, found = protocol(tmp_path, preset=preset)
        draw = found.draws[0]
        assert (len(draw.known), len(draw.unknown), found.pooled) == expected
        assert ({sources[part.source].session for part in draw.train}, draw.test_sessions) == (
            {"P1", "P2"},
            ("P3", "P4"),
        )
    draw = protocol(tmp_path, preset="oracle")[1].draws[0]
    assert (len(draw.known), len(draw.unknown)) == (10, 6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"known": 6}, "5 device.*too few for 6 known"),
        ({"known": 1}, "--known cannot be 1"),
        ({"preset": "oracle"}, "too few for 10 known and 6 unknown"),
        ({"test_sessions": ["P9"]}, "no session 'P9'.*P1, P2, P3"),
        ({"test_sessions": ["P1", "P2", "P3"]}, "too few sessions"),
        ({"methods": ["mtpl"]}, "mtpl takes I/Q"),
        ({"ablate": ["arpl"]}, "no ablation"),
        ({"settings": {"speed": 1}}, "setting 'speed'"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_training(places, monkeypatch, options, cause):
    monkeypatch.setattr(Trainer, "__init__", lambda *_: pytest.fail("training began"))
    with pytest.raises(rp.RadioprintError, match=cause):
        rp.compare(places, **options)


def fitted_models(data, monkeypatch, tmp_path, **options):
    """The bytes of every model that a study trains, thresholds included."""
    models, fit = [], Trainer.fit

    def recording(self, *arguments):
        fitted = fit(self, *arguments)
        rp.Model(method="any", devices=self.dataset.devices, pipeline=fitted.pipeline).save(tmp_path / "m")
        models.append((tmp_path / "m").read_bytes())
        return fitted

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", recording)
        patch.setattr("radioprint.evaluation.running.model_pictures", lambda *_: {})
        report = rp.compare(data, **QUICK, **options)
    return models, report.overall["auto"]


@pytest.mark.parametrize("kind", ["iq", "csi"])
def test_test_and_unknown_data_never_reach_a_model(kind, tmp_path, monkeypatch):
    data = tmp_path / "data"
    write_sensors(data, FIVE, takes=3) if kind == "iq" else write_cards(data, cards=5, frames=40)
    before, results = fitted_models(data, monkeypatch, tmp_path)
    sources, found = protocol(data, draws=1)
    trained = {part.source for part in found.draws[0].train}

    def replace(number):
        path = tmp_path / sources[number].capture.name
        if kind == "iq":  # far longer pulses too, which would change the window
            write(path, np.repeat(transmission(0.4 - number / 20, 500 + number), 3))
        else:
            np.savez(path, csi=card_frames(50 + number, 70))

    for number in set(range(len(sources))) - trained:
        replace(number)
    after, changed = fitted_models(data, monkeypatch, tmp_path)
    assert len(before) == 9
    assert after == before
    assert changed["closed_accuracy"] < results["closed_accuracy"]
    replace(min(trained))
    assert fitted_models(data, monkeypatch, tmp_path, methods=["auto", "softmax"])[0][0] != before[0]


def test_methods_that_differ_in_their_scorer_share_a_training(places, monkeypatch):
    stages, run_stage = [], networks.run_stage
    monkeypatch.setattr(networks, "run_stage", lambda title, *a, **k: stages.append(title) or run_stage(title, *a, **k))
    report = rp.compare(places, methods=["softmax", "openmax"], ablate=["c2t-openmax"], **QUICK)
    assert stages == ["Stage I", "Stage II", "Stage II"]
    assert len(report.overall) == 6
    alone = rp.compare(places, methods=["c2t-openmax"], **QUICK)
    assert alone.overall["c2t-openmax"]["auroc"] == report.overall["c2t-openmax"]["auroc"]
    assert report.overall["openmax"]["oscr"] == report.overall["c2t-openmax: no centre loss, no screening"]["oscr"]


def test_a_stored_run_is_reused_only_while_data_and_settings_are_the_same(places, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(rp.Report, "save", lambda *_: None)
    data = shutil.copytree(places, tmp_path / "data")

    def reused(**options):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            report = rp.compare(data, tmp_path / "out", **{"methods": ["auto"], "draws": 1} | options)
        return caplog.text.count("stored earlier"), report.rows

    count, rows = reused()
    assert count == 0
    assert reused() == (1, rows)
    assert reused(draws=2)[0] == 1
    assert [reused(**change)[0] for change in ({"seed": 1}, {"fuse": 5}, {"settings": {"terms": 9}})] == [0, 0, 0]
    for stored in (tmp_path / "out" / "runs").iterdir():
        stored.write_bytes(stored.read_bytes()[:100])
    assert reused()[0] == 0
    changed = data / "P1" / "card0" / "take0.npz"
    csi, times = np.load(changed)["csi"], changed.stat()
    csi[-1, -1] += 1
    np.savez(changed, csi=csi)
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert reused()[0] == 0


def test_a_run_that_diverges_is_shown_as_failed_and_the_others_finish(sensors, tmp_path):
    report = rp.compare(sensors, tmp_path, methods=["sr2cnn", "auto"], **QUICK | {"settings": {"learning_rate": 1e9}})
    assert list(report.overall) == ["auto"]
    assert [entry["status"] for entry in report.to_json()["runs"]] == ["failed", "done"]
    assert "sr2cnn (failed)" in (tmp_path / "report.html").read_text()


def test_with_no_unknown_devices_there_is_no_auroc(places):
    row = rp.compare(places, methods=["auto"], known=5, draws=2).overall["auto"]
    assert (row["closed_accuracy"], row["closed_accuracy_sd"], row["auroc"], row["oscr"]) == (1, 0, None, None)


def test_evaluate_counts_what_identify_decides(sensor_model, tmp_path):
    write_sensors(tmp_path, FIVE, takes=2, seed=300)
    decisions = sensor_model.identify(tmp_path, fuse=5, false_reject=0.3)
    truths = [name if name in SENSORS else None for decision in decisions for name in FIVE if name in decision.file]
    row = rp.evaluate(sensor_model, tmp_path, fuse=5, false_reject=0.3).overall["auto"]
    assert row["decisions"] == len(decisions) == 50
    assert row["open_accuracy"] == np.mean([d.device == truth for d, truth in zip(decisions, truths, strict=True)])
    assert row["auroc"] == 1


def test_evaluate_says_when_the_model_was_trained_on_the_data(model_file, sensors, tmp_path):
    shutil.copytree(sensors / "attic", tmp_path / "attic")
    result = run("evaluate", model_file, tmp_path, "--json")
    assert "trained on 5 of these recordings" in result.stderr
    assert (json.loads(result.stdout)["closed_accuracy"], json.loads(result.stdout)["auroc"]) == (1, None)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for seed, session in enumerate(["@monday", "<i>tuesday"]):
        write_sensors(root / "data" / session, NASTY, takes=2, seed=100 * seed)
    options = "--methods auto --ablate mtpl --known 2 --draws 2 --steps 2 --set batch_size=16"
    result = run("compare", root / "data", "-o", root / "out", *options.split())
    assert result.returncode == 0
    assert "Run 16 of 16" in result.stderr
    return root / "out"


def test_the_three_forms_hold_the_same_numbers(study):
    results, page = json.loads((study / "results.json").read_text()), (study / "report.html").read_text()
    with (study / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["oscr"] for row in table] == [
        "" if row["oscr"] is None else repr(row["oscr"]) for row in results["rows"]
    ]
    expected = {"overall", "split", "unknowns", "session", "same session", "fused", "noise", "promised"}
    assert {row["breakdown"] for row in table} == expected
    assert len(results["overall"]) == 8
    for row in results["overall"].values():
        assert f"{row['auroc']:.3f}<small> ± {row['auroc_sd']:.3f}" in page
    figures = {"curves", "openness", "promises", "confusion", "tails", "tsne"}
    assert {path.stem for path in (study / "figures").glob("*.pdf")} == figures
    assert page.count("data:image/png") == len(figures)


def test_names_stay_text(study):
    page = (study / "report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert not re.search("<b>|<i>|<img src", page)
    assert ",'@monday," in (study / "results.csv").read_text()


def in_browser(page, profile):
    """(the document as rendered, its console messages), with every host unreachable."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    line = [shutil.which("chromium"), *flags.split(), "--disable-component-update", f"--user-data-dir={profile}"]
    line += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    result = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True)
    return result.stdout, [message for message in result.stderr.splitlines() if ":CONSOLE" in message]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_needs_nothing_else_in_a_browser(study, tmp_path):
    alone = shutil.copy(study / "report.html", tmp_path / "report.html")
    document, messages = in_browser(alone, tmp_path / "profile")
    assert "Ablation of mtpl" in document
    assert messages == []
    alone.write_text(alone.read_text() + '<img src="elsewhere.png">')
    assert in_browser(alone, tmp_path / "profile")[1]


def test_evaluate_keeps_training_data_apart_and_uses_every_stranger(tmp_path):
    model = rp.train(write_sensors(tmp_path / "monday", takes=2))
    for path in list(tmp_path.rglob("*.cf32")):  # another gain does not make it another recording
        write(path, np.fromfile(path, np.complex64) / 3)
    write_sensors(tmp_path / "monday", {"loft": STRANGER}, takes=1, seed=200)
    write_sensors(tmp_path / "tuesday", takes=1, seed=400)
    report = rp.evaluate(model, tmp_path)
    assert len(report.setup["trained_on"]) == 6
    assert (report.overall["auto"]["decisions"], report.overall["auto"]["auroc"]) == (4, 1)
    with pytest.raises(rp.RadioprintError, match="test captures hold 0 device"):
        rp.compare(tmp_path, methods=["auto"], known=3, unknown=1, test_sessions=["tuesday"])


def test_a_study_of_wisig_holds_out_a_day(tmp_path):
    def windows(offset, seed):
        return pulse_rows(offset, 12, seed, 256).view(np.float32).reshape(12, 256, 2).astype(float)

    data = [[[[windows(x, 2 * rx + day)] for day in range(2)] for rx in range(2)] for x in FIVE.values()]
    lists = {"tx_list": list(FIVE), "rx_list": ["a", "b"], "capture_date_list": ["mon", "tue"], "equalized_list": [0]}
    (tmp_path / "ManySig.pkl").write_bytes(pickle.dumps(lists | {"data": data}))
    report = rp.compare(tmp_path / "ManySig.pkl", methods=["auto"], draws=1)
    assert "sessions were held out: tue" in report.protocol
    assert (report.overall["auto"]["decisions"], report.overall["auto"]["oscr"]) == (5 * 2 * 12, 1)


def test_a_study_of_liverpool_lora_holds_out_each_devices_last_rows(tmp_path):
    rows = np.concatenate([pulse_rows(offset, 20, length=8192) for offset in FIVE.values()])
    with h5py.File(tmp_path / "lora.h5", "w") as file:
        file["data"], file["label"] = np.c_[rows.real, rows.imag], [np.repeat(np.arange(1.0, 6), 20)]
    row = rp.compare(tmp_path, methods=["auto"], draws=1).overall["auto"]
    assert (row["decisions"], row["oscr"]) == (5 * 5, 1)

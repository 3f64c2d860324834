import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from signals import RATE, SENSORS, STRANGER, run, transmission, write

import radioprint as rp

AIR = np.r_[transmission(SENSORS["cellar"], 88), transmission(STRANGER, 89)]


def validate(*paths):
    line = [Path(sys.executable).with_name("sigmf_validate"), *paths]
    result = subprocess.run(line, capture_output=True, text=True)
    assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr


def test_annotations_are_valid_sigmf_over_the_same_samples(model_file, sensor_model, tmp_path):
    write(tmp_path / "in/a_433.92M_250k.cf32", AIR)
    np.rint(127.5 + 127 * AIR.view(np.float32)).astype("u1").tofile(tmp_path / "in/b_250k.cu8")
    np.savez(tmp_path / "in/c.npz", iq=AIR, sample_rate=RATE)
    result = run("identify", model_file, tmp_path / "in", "--json", "--annotate", tmp_path / "out")
    decisions = list(map(json.loads, result.stdout.splitlines()))
    validate(*(metas := sorted((tmp_path / "out").glob("*.sigmf-meta"))))
    annotations = [entry for meta in metas for entry in json.loads(meta.read_text())["annotations"]]
    assert [entry["core:label"] for entry in annotations] == ["cellar", "unknown-1"] * 3
    written = [(a["core:sample_start"], a["core:sample_count"], a["radioprint:p_value"]) for a in annotations]
    assert written == [(d["start"], d["count"], d["p_value"]) for d in decisions]
    assert written == [(d.start, d.count, d.p_value) for d in sensor_model.identify(tmp_path / "out")]


def test_the_input_is_never_changed(model_file, tmp_path):
    run("identify", model_file, write(tmp_path / "a_250k.cf32", AIR), "--annotate", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("identify", model_file, tmp_path / "a_250k.sigmf-meta", "--annotate", tmp_path).returncode == 0
    assert {path: path.read_bytes() for path in before} == before
    validate(tmp_path / "a_250k-2.sigmf-meta")


def test_csi_cannot_be_annotated(cards, tmp_path):
    rp.train(cards).save(tmp_path / "csi.radioprint")
    result = run("identify", tmp_path / "csi.radioprint", cards, "--annotate", tmp_path / "out")
    assert (result.returncode, result.stdout) == (1, "")
    assert "takes CSI" in result.stderr

"""Adding and removing radios without training."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from csi_builders import nexmon_pcap
from signals import SENSORS, STRANGER, TONES, card_frames, noise, ofdm, run, transmission, write, write_sensors

import radioprint as rp

MODELS = Path(__file__).parent / "models"
MACS = [f"02:00:00:00:00:0{number}" for number in range(6)]


@pytest.fixture
def lab(model_file, tmp_path):
    return Path(shutil.copy(model_file, tmp_path))


@pytest.fixture(scope="module")
def office_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    for card in range(3):
        (folder / f"{card}.pcap").write_bytes(nexmon_pcap(card_frames(card, 200), MACS[card]))
    rp.train(folder).save(path := tmp_path_factory.mktemp("model") / "office.radioprint")
    return path


def heard(model, offset, seeds=range(500, 504)):
    return {d.device for seed in seeds for d in model.identify(transmission(offset, seed), false_reject=0.01)}


def test_an_enrolled_radio_is_known_and_the_others_decide_as_before(lab, tmp_path):
    before = rp.load(lab)
    write_sensors(tmp_path, {"new": STRANGER}, takes=3, seed=90)
    result = run("enroll", lab, "porch", tmp_path / "new")
    assert (result.returncode, result.stdout) == (0, f"Enrolled porch: {lab} has 4 devices\n")
    after = rp.load(lab)
    assert after.devices == (*SENSORS, "porch")
    assert after.frequencies["porch"] == [433_920_000]
    assert (heard(before, STRANGER), heard(after, STRANGER), heard(after, 0.18)) == ({None}, {"porch"}, {None})
    for offset in SENSORS.values():
        [old], [new] = (model.identify(transmission(offset, 500)) for model in (before, after))
        assert (new.device, new.score) == (old.device, pytest.approx(old.score))


def test_enrolling_needs_no_torch(lab, tmp_path):
    path = write(tmp_path / "g_250k.cf32", transmission(STRANGER))
    program = "import sys, radioprint as rp; rp.load(sys.argv[1]).enroll('x', sys.argv[2]).revoke('attic')\n"
    program += "assert not {'torch', 'onnx', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program, lab, path], check=True)


def test_more_captures_follow_a_drift(lab, caplog):
    model, path = rp.load(lab), SENSORS["garden"] + 0.02 * np.arange(1, 9)
    assert heard(model, path[-1]) == {None}
    for step, offset in enumerate(path):
        model.enroll("garden", transmission(offset, step), transmission(offset, 50 + step))
    assert model.devices == tuple(SENSORS)
    assert heard(model, path[-1]) == heard(model, path[-1] + 0.002) == {"garden"}
    assert heard(model, SENSORS["cellar"]) == {"cellar"}


def test_the_model_does_not_grow_with_every_enrolment(lab):
    model, sizes = rp.load(lab), []
    for seed in range(12):
        sizes.append(len(model.enroll("attic", transmission(SENSORS["attic"], seed + 300)).pipeline.scorer.states))
    assert sizes[-1] == sizes[-5]


def test_a_revoked_radio_is_unknown_until_it_is_enrolled_again(lab):
    assert run("revoke", lab, "cellar").stdout == f"Revoked cellar: {lab} has 2 devices\n"
    model = rp.load(lab)
    [decision] = model.identify(transmission(SENSORS["cellar"], 500), false_reject=1e-4)
    assert (model.devices, decision.device, decision.stranger) == (("attic", "garden"), None, "unknown-1")
    assert decision.nearest in model.devices
    assert heard(model, SENSORS["garden"]) == {"garden"}
    model.enroll("basement", transmission(SENSORS["cellar"], 1))
    assert (heard(model, SENSORS["cellar"]), model.revoked) == ({"basement"}, ())


def test_a_revoked_radio_is_not_taken_for_one_that_is_like_it(tmp_path):
    model = rp.train(write_sensors(tmp_path, SENSORS | {"near": SENSORS["attic"] + 0.008}))
    assert heard(model.revoke("near"), SENSORS["attic"] + 0.008) == {None}
    assert heard(model, SENSORS["attic"]) == {"attic"}


@pytest.mark.parametrize(
    ("name", "samples", "cause"),
    [
        ("new", transmission(SENSORS["garden"], 700), "matches garden, which is already enrolled"),
        ("attic", transmission(SENSORS["garden"], 700), "matches garden"),
        ("new", transmission(STRANGER)[:8000], "too little signal of new: 3 windows"),
        ("new", noise(50_000), "too little signal"),
        ("new", np.r_[0.01 * noise(9000), ofdm(20_000), 0.01 * noise(9000)], "another kind of signal"),
        (" ", transmission(STRANGER), "Give a name"),
    ],
)
def test_captures_that_cannot_be_enrolled(lab, tmp_path, name, samples, cause):
    content, model, path = lab.read_bytes(), rp.load(lab), write(tmp_path / "g_250k.cf32", samples)
    with pytest.raises(rp.RadioprintError, match=cause):
        model.enroll(name, path)
    model.save(lab)
    assert lab.read_bytes() == content


def test_one_capture_of_another_radio_among_many_is_refused_unless_forced(lab, tmp_path):
    own = [transmission(STRANGER, seed) for seed in range(3)]
    other = write(tmp_path / "other_250k.cf32", transmission(SENSORS["garden"], 41))
    with pytest.raises(rp.RadioprintError, match=r"other_250k\.cf32: matches garden"):
        rp.load(lab).enroll("new", *own, other)
    assert "new" in rp.load(lab).enroll("new", other, force=True).devices


def test_a_refusal_leaves_the_file_as_it_was(lab, tmp_path):
    content, path = lab.read_bytes(), write(tmp_path / "g_250k.cf32", transmission(STRANGER))
    refusals = {
        ("revoke", lab, "nobody"): "nobody is not enrolled. Its radios are: attic, cellar, garden",
        ("enroll", lab, "new", path, tmp_path / "missing.cf32"): "missing.cf32",
        ("enroll", tmp_path / "none" / "m.radioprint", "new", path): "m.radioprint",
    }
    for line, cause in refusals.items():
        result = run(*line)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert lab.read_bytes() == content
    assert sorted(tmp_path.iterdir()) == [path, lab]


def test_the_last_radio_stays(lab):
    with pytest.raises(rp.RadioprintError, match="only radio"):
        rp.load(lab).revoke("attic").revoke("cellar").revoke("garden")


@pytest.mark.parametrize(("model", "cause"), [("mtpl", "mtpl cannot enrol"), ("auto-iq", "format 1.*Train it again")])
def test_models_that_cannot_enrol_say_so(model, cause):
    model = rp.load(MODELS / f"format1-{model}.radioprint")
    for change in (lambda: model.enroll("new", transmission(STRANGER)), lambda: model.revoke("attic")):
        with pytest.raises(rp.RadioprintError, match=cause):
            change()


def test_enrolments_at_once_lose_no_radio(lab, tmp_path):
    offsets = {"a": -0.41, "b": 0.18, "c": 0.42}
    write_sensors(tmp_path, offsets, takes=1)
    lines = ([sys.executable, "-m", "radioprint", "enroll", lab, name, tmp_path / name] for name in offsets)
    assert [process.wait() for process in list(map(subprocess.Popen, lines))] == [0, 0, 0]
    assert set(rp.load(lab).devices) == {*SENSORS, *offsets}


def capture(path, senders, seed=9, **options):
    """A hundred frames of each (card, address) in turn."""
    csi = np.concatenate([card_frames(card, 100, seed) for card, _ in senders])
    path.write_bytes(nexmon_pcap(csi, [address for _, address in senders for _ in range(100)], **options))
    return path


def test_a_card_brings_its_address_and_takes_it_along(office_file, tmp_path):
    model, crowd = rp.load(office_file), capture(tmp_path / "a.pcap", [(4, MACS[4]), (5, MACS[5])])
    with pytest.raises(rp.RadioprintError, match=f"2 senders: {MACS[4]} .*--address"):
        model.enroll("phone", crowd)
    with pytest.raises(rp.RadioprintError, match="no frame from"):
        model.enroll("phone", capture(tmp_path / "b.pcap", [(4, MACS[4])]), address=MACS[3])
    model.enroll("phone", crowd, address=MACS[4].replace(":", "-"))
    later = capture(tmp_path / "c.pcap", [(4, MACS[4]), (5, MACS[4])], seed=3)
    found = [(d.device, d.spoofed) for d in model.identify(later, fuse=100, false_reject=0.01)]
    assert found == [("phone", False), (None, True)]
    assert MACS[4] not in model.revoke("phone").addresses


def test_enrolling_a_spoofer_does_not_give_it_the_address(office_file, tmp_path):
    model, spoof = rp.load(office_file), capture(tmp_path / "a.pcap", [(4, MACS[0])])
    assert {(d.device, d.spoofed) for d in model.enroll("intruder", spoof).identify(spoof)} == {("intruder", True)}


def test_an_address_that_fails_on_a_new_frequency_still_fails_and_says_so(office_file, tmp_path):
    old = capture(tmp_path / "old.pcap", [(4, MACS[0])])
    new = capture(tmp_path / "new.pcap", [(4, MACS[0]), (1, MACS[1])], channel=40)
    lines = [
        json.loads(line) for line in run("identify", office_file, old, new, "--fuse", 100, "--json").stdout.splitlines()
    ]
    found = [(line["spoofed"], line.get("unenrolled_frequency")) for line in lines]
    assert found == [(True, None), (True, 5_200_000_000), (False, None)]
    assert "never enrolled on 5200 MHz" in run("identify", office_file, new).stdout


def test_a_report_gives_new_frequencies_apart(tmp_path):
    for session, card in np.ndindex(3, 4):
        moved = (session, card) == (2, 0)  # this card is another on its new frequency
        (folder := tmp_path / f"day{session}" / f"card{card}").mkdir(parents=True)
        csi = card_frames(1 if moved else card, 100, session + 5 * moved)
        np.savez(folder / "take.npz", csi=csi, subcarriers=TONES, frequency=2.437e9 if moved else 2.412e9)
    report = rp.compare(tmp_path, methods=["auto"], known=4, draws=1, test_sessions=["day2"])
    found = {row["value"]: row["closed_accuracy"] for row in report.rows if row["breakdown"] == "frequency"}
    assert found == {"enrolled": 1, "new": 0}
    assert "never enrolled" in " ".join(report.findings)


def test_a_forgotten_name_is_refused(lab, tmp_path):
    write_sensors(tmp_path, {"porch": STRANGER})
    before, files = lab.read_bytes(), sorted((tmp_path / "porch").iterdir())
    for paths in (files, [tmp_path / "porch", files[0]]):
        assert "where the radio's name belongs" in run("enroll", lab, *paths).stderr
    assert lab.read_bytes() == before


def test_training_again_says_which_changes_it_undoes(lab, sensors):
    rp.load(lab).enroll("porch", transmission(STRANGER)).revoke("cellar").save(lab)
    said = run("train", sensors, "-o", lab).stderr
    assert "no longer knows porch" in said
    assert "knows cellar again" in said

"""Training and identifying on CSI, with addresses as labels and as claims."""

import json

import numpy as np
import pytest
from csi_builders import channels, esp32_log, nexmon_pcap, subcarriers
from hypothesis import given
from hypothesis import strategies as st
from signals import TONES, card_frames, noise, run, transmission, write

import radioprint as rp
from radioprint.signal.cleanup import align

MACS = [f"02:00:00:00:00:0{number}" for number in range(5)]


def air(senders, seed, frames=100):
    """Frames of several cards in turn, and the address that each gives."""
    csi = np.stack([card_frames(card, frames, seed) for card, _ in senders], axis=1).reshape(-1, 52)
    return csi, [address for _, address in senders] * frames


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    path = tmp_path_factory.mktemp("office") / "office.pcap"
    csi, addresses = air([(card, MACS[card]) for card in range(3)], 0, 200)
    path.write_bytes(nexmon_pcap(np.r_[csi, card_frames(4, 3)], addresses + [MACS[4]] * 3))
    return path


@pytest.fixture(scope="module")
def model(office):
    return rp.train(office)


@given(st.floats(-np.pi, np.pi), st.floats(-2.5, 2.5))
def test_clean_up_removes_phase_and_slope(phase, slope):
    frames = card_frames(0, 4) / 40
    moved = (frames * np.exp(1j * (phase + slope * TONES))).astype(np.complex64)
    np.testing.assert_allclose(align(moved, TONES), align(frames, TONES), atol=1e-4)


def test_frames_are_labelled_by_address_and_passers_by_left_out(office, caplog):
    assert rp.train(office).devices == tuple(MACS[:3])
    assert f"under 20 frames: {MACS[4]}" in caplog.text


def test_a_manifest_names_addresses(office):
    manifest = office.with_name("names.csv")
    manifest.write_text(f"path,device,MAC\noffice.pcap,laptop,02-00-00-00-00-00\noffice.pcap,phone,{MACS[1]}\n")
    model = rp.train(manifest)
    assert model.addresses == {MACS[0]: ["laptop"], MACS[1]: ["phone"]}
    assert rp.evaluate(model, office).overall["auto"]["closed_accuracy"] == 1
    manifest.write_text("path,device\noffice.pcap,laptop\n")
    with pytest.raises(rp.RadioprintError, match=r"4 senders.*column 'address'"):
        rp.train(manifest)


def test_spoofs(model, tmp_path):
    senders = [(0, MACS[0]), (0, MACS[1]), (7, MACS[2]), (7, MACS[3]), (1, MACS[4])]
    (path := tmp_path / "tonight.pcap").write_bytes(nexmon_pcap(*air(senders, 0, 50)))
    found = [(d.start, d.count, d.claimed, d.device, d.spoofed) for d in model.identify(path)]
    assert found == [
        (0, 50, MACS[0], MACS[0], False),
        (1, 50, MACS[1], MACS[0], True),
        (2, 50, MACS[2], None, True),
        (3, 50, MACS[3], None, False),
        (4, 50, MACS[4], MACS[1], False),
    ]
    model.save(tmp_path / "m.radioprint")
    lines = run("identify", tmp_path / "m.radioprint", path, "--json").stdout.splitlines()
    assert [json.loads(line)["spoofed"] for line in lines] == [False, True, True, False, False]
    assert run("identify", tmp_path / "m.radioprint", path).stdout.count("SPOOF") == 2


def test_a_real_drone_under_another_drones_address(real_data, tmp_path):
    def frames(drone, *trials):
        paths = sorted((real_data / "drones" / "playground" / drone).iterdir())
        return np.concatenate([np.load(paths[trial])["csi"] for trial in trials])

    drones = {"drone14": MACS[0], "drone15": MACS[1], "drone17": MACS[2]}  # one receiver, one frequency
    for drone, address in drones.items():
        for trial in range(4):
            (tmp_path / f"{drone}-{trial}.pcap").write_bytes(nexmon_pcap(frames(drone, trial), address))
    model = rp.train(tmp_path)
    for drone, spoofed in {"drone15": False, "drone17": True, "drone12": True}.items():
        (path := tmp_path / "tonight.pcap").write_bytes(nexmon_pcap(frames(drone, 4)[:100], MACS[1]))
        assert [(d.claimed, d.spoofed) for d in model.identify(path)] == [(MACS[1], spoofed)] * 2


def test_neither_address_nor_frequency_is_evidence(model, tmp_path):
    csi = card_frames(1, 50, 3)
    scores = set()
    for address, frequency in zip(MACS, (2412e6, 2437e6, 5180e6), strict=False):
        (tmp_path / "a.pcap").write_bytes(nexmon_pcap(csi, address))
        np.savez(tmp_path / "a.npz", csi=csi, frequency=frequency)
        scores.add(tuple(decision.score for decision in model.identify(tmp_path)))
    assert len(scores) == 1


def test_a_cut_off_frame_or_broken_line_costs_only_itself(model, tmp_path, caplog):
    csi = card_frames(1, 30)
    (tmp_path / "a.pcap").write_bytes(nexmon_pcap(csi, MACS[1])[:-20])
    lines = esp32_log(csi, MACS[1]).splitlines()
    lines[9] = lines[9][:200]
    (tmp_path / "b.log").write_bytes(b"\n".join(lines) + b"\n")
    assert [(d.count, d.nearest) for d in model.identify(tmp_path)] == [(29, MACS[1])] * 2
    assert caplog.text.count("skipped 1 frame:") == 2


def test_chains_are_fused_with_their_frame(model):
    chains = np.stack([card_frames(2, 25, seed) for seed in (0, 1, 2)], axis=1)
    assert [(d.start, d.count) for d in model.identify(chains, fuse=10)] == [(0, 10), (10, 10), (20, 5)]


def test_captures_that_do_not_suit_the_model(model, sensor_model, office, tmp_path):
    np.savez(tmp_path / "wide.npz", csi=card_frames(0, 9, tones=subcarriers(114)))
    with pytest.raises(rp.RadioprintError, match=r"114 subcarriers.*52 subcarriers"):
        model.identify(tmp_path / "wide.npz")
    with pytest.raises(rp.RadioprintError, match="80 MHz"):
        model.identify(office, bandwidth=80)
    with pytest.raises(rp.RadioprintError, match="holds I/Q, but the model takes CSI"):
        model.identify(write(tmp_path / "a_250k.cf32", transmission(0.1)))
    with pytest.raises(rp.RadioprintError, match="holds CSI, but the model takes I/Q"):
        sensor_model.identify(office)
    with pytest.raises(rp.RadioprintError, match="holds CSI, but mtpl takes I/Q"):
        rp.train(office, method="mtpl")


@pytest.mark.parametrize("method", ["auto", "c2t-openmax"])
@pytest.mark.parametrize("count", [31, 114])
def test_any_number_of_subcarriers(method, count):
    tones = np.arange(1, count + 1) - count // 2
    tones = tones[tones != 0]
    csi = np.concatenate([card_frames(card, 120, tones=tones) for card in range(2)])
    settings = {} if method == "auto" else {"batch_size": 32}
    model = rp.train(csi, np.repeat(["a", "b"], 120), subcarriers=tones, method=method, steps=60, settings=settings)
    assert [decision.nearest for decision in model.identify(card_frames(1, 50, 5, tones))] == ["b"]


def test_a_class_that_screening_empties_still_gives_a_model(cards, caplog):
    model = rp.train(cards, method="c2t-openmax", steps=80, settings={"confidence": 1, "batch_size": 64})
    assert "Screening left too few samples of card0, card1, card2" in caplog.text
    [decision] = model.identify(card_frames(2, 50, 5))
    assert decision.nearest == "card2"
    assert 0 < decision.score < 1


def test_a_study_of_one_capture_with_many_senders(office):
    report = rp.compare(office, methods=["auto"], draws=1)
    assert sorted(report.runs[0].known + report.runs[0].unknown) == MACS[:3]
    assert "stretches of time" in report.protocol
    assert report.overall["auto"]["oscr"] == 1


def test_frames_of_noise_are_counted(model, caplog):
    assert [d.count for d in model.identify(np.r_[card_frames(0, 20), noise((7, 52))])] == [20]
    assert "skipped 7 frames: noise" in caplog.text


def test_a_channel_with_no_radio_in_it_gets_no_name(real_data):
    model = rp.train(real_data / "drones" / "captures.csv")
    for junk in (1 + 0.05 * noise((300, 52)), np.tile(np.arange(52) + 0j, (300, 1)), channels(300, 52)):
        assert [decision.device for decision in model.identify(junk)] == [None] * 6
    assert {decision.device for decision in model.identify(real_data / "formats/csi/nexmon/4366c0.pcap")} == {None}

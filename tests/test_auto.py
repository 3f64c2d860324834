"""The default method: what it measures, and how it does on a day that it has not seen."""

import numpy as np
import pytest
from signals import CARDS, SENSORS, card_frames, noise, pulse_rows, run, write_cards, write_sensors

import radioprint as rp
from radioprint.signal.features import unweighted
from radioprint.signal.ofdm_features import OfdmFeatures
from radioprint.signal.traits import unit_power
from radioprint.simulate.waveforms import nr_packet, wifi_packet

PILOTS = (-21, -7, 7, 21)


def qpsk_packet(rng):
    tones, grid = np.delete(np.arange(-26, 27), 26), np.zeros((130, 64), complex)
    grid[:, tones] = np.exp(0.5j * np.pi * (rng.integers(4, size=(130, 52)) + 0.5))
    grid[:, PILOTS] = rng.choice([-1, 1], (130, 4))
    symbols = np.fft.ifft(grid) * 64 / np.sqrt(52)
    return np.c_[symbols[:, -16:], symbols].ravel()


def received(rng, packet, room, *, offset=0.0, image=0.0, leak=0.0, bend=0.0, count=12, length=4800):
    """Windows of a transmitter with these flaws, each begun anywhere, at 30 dB."""
    rows = []
    for _ in range(count):
        x = packet(rng)
        x = x + image * x.conj() + leak
        x = x * (1 + bend * np.abs(x) ** 2) * np.exp(1j * (offset * np.arange(len(x)) + rng.uniform(0, 7)))
        rows.append(np.convolve(x, room)[rng.integers(400, 480) :][:length])
    windows = unit_power(np.array(rows, np.complex64))[0]
    return windows + 0.03 * noise(windows.shape, int(rng.integers(1000)))


def measured(encoder, windows):
    return unweighted(encoder(windows).sum(0, keepdims=True), encoder.layout.sizes)[0][0]


ROOMS = {"flat": [1], "echo": [1, 0.4j, -0.2], "late peak": [0.5, 0.3j, 1], "deep fade": [1, 0.9 * np.exp(1j)]}


@pytest.mark.parametrize("room", ROOMS)
@pytest.mark.parametrize("packet", [qpsk_packet, wifi_packet])
def test_ofdm_flaws_are_measured_through_any_room(packet, room):
    rng, flaws = np.random.default_rng(0), {"offset": 0.07, "image": 0.02 - 0.03j, "leak": 0.03j, "bend": -0.01 + 0.01j}
    encoder = OfdmFeatures.fit(received(rng, packet, ROOMS["echo"]), 64)
    assert (encoder.grid.prefix, encoder.grid.width, encoder.pilots, encoder.hollow) == (16, 53, PILOTS, True)
    offset, leak, *rest = measured(encoder, received(rng, packet, ROOMS[room], **flaws))
    image, bend, doubled_leak = np.array(rest).view(complex)
    assert offset == pytest.approx(0.07 * 64, abs=0.005)  # more than half a subcarrier
    assert (leak, image, doubled_leak) == pytest.approx((0.03, 0.02 - 0.03j, -0.03), abs=0.005)
    assert bend == pytest.approx(-0.01 + 0.01j, abs=0.004)


def test_a_5g_like_signal_with_its_longer_seventh_prefix():
    rng = np.random.default_rng(0)
    encoder = OfdmFeatures.fit(received(rng, nr_packet, [1, 0.3], length=9600), 256)
    assert (encoder.grid.size, encoder.grid.prefix, encoder.grid.extra, encoder.grid.width) == (512, 36, 4, 300)
    offset, _, image, *_ = measured(encoder, received(rng, nr_packet, [1, 0, 0.5j], offset=-0.03, image=0.04j))
    assert (offset, image) == (pytest.approx(-0.03 * 512, abs=0.1), pytest.approx(0.04, abs=0.005))


def test_a_signal_without_a_prefix_is_not_taken_for_ofdm():
    assert OfdmFeatures.fit(unit_power(np.repeat(noise((40, 1200)), 4, axis=1))[0], 64) is None


def test_radios_with_one_offset_are_told_apart_in_a_new_room():
    rng = np.random.default_rng(1)
    radios = [dict(zip(("image", "leak", "bend"), [0.025, 0.025, 0.005] * noise(3, n), strict=True)) for n in range(7)]

    def day(radio):
        room = np.array([1, 0, 0, 0]) + [0.3, 0.3, 0.15, 0.05] * noise(4, int(rng.integers(1000)))
        return received(rng, qpsk_packet, room, offset=0.01 + 1e-5 * rng.standard_normal(), count=8, **radio)

    windows = np.concatenate([day(radio) for radio in radios[:4] for _ in range(3)])
    sessions = np.tile(np.repeat([1, 2, 3], 8), 4)
    model = rp.train(windows, np.repeat(list("abcd"), 24), sessions=sessions, sample_rate=5e6)
    names = [model.identify(day(radio), fuse=8, false_reject=0.01)[0].device for radio in radios]
    assert names == [*"abcd", None, None, None]


def test_a_noisy_frame_counts_for_less(cards):
    model, frames = rp.train(cards), card_frames(1, 10, 77)
    spoiled = frames.copy()
    spoiled[:5] += 0.4 * np.abs(frames[:5]).mean(1, keepdims=True) * noise((5, 52))
    [fused], [noisy] = model.identify(spoiled), model.identify(spoiled[:5])
    weights = model.pipeline.encoder(unit_power(spoiled)[0])[:, -1]
    assert (fused.count, fused.nearest) == (10, "card1")
    assert fused.score > noisy.score
    assert weights[:5].max() < weights[5:].min()


def test_csi_with_no_flaw_is_nobody(cards):
    smooth = 1 + 0.2 * np.exp(0.05j * np.arange(52)) + 0.02 * noise((100, 52))
    assert {d.device for d in rp.train(cards).identify(smooth)} == {None}


def test_train_says_what_to_expect(tmp_path):
    said = run("train", write_cards(tmp_path / "cards", cards=4), "-o", tmp_path / "m.radioprint").stderr
    assert "What to expect in a new session" in said
    assert "0% of strangers' get a name" in said
    assert "no further session is needed" in said
    assert "Hard to tell apart" not in said


def test_twins_and_the_lack_of_a_second_session_are_reported(tmp_path):
    folder = write_sensors(tmp_path / "twins", SENSORS | {"twin": SENSORS["attic"]}, takes=8)
    said = run("train", folder, "-o", tmp_path / "m.radioprint").stderr
    assert "Hard to tell apart: attic and twin." in said
    assert "A second session is needed" in said
    forecast = rp.load(tmp_path / "m.radioprint").training["forecast"]
    assert 0.1 < forecast["misnamed"] < 0.4
    assert 0.3 < forecast["rates"][1]["false_accepts"] < 0.7  # each twin passes for the other


@pytest.mark.parametrize("fuse", [1, 10])
def test_a_stranger_keeps_its_tag(cards, fuse):
    order = [7, 8, 0, 7, 9, 8, 7]
    frames = np.concatenate([card_frames(card, 10, seed) for seed, card in enumerate(order)])
    decisions = rp.train(cards).identify(frames, fuse=fuse, false_reject=0.001)
    tags = {7: "unknown-1", 8: "unknown-2", 9: "unknown-3", 0: None}
    assert [d.stranger for d in decisions] == [tags[card] for card in order for _ in range(10 // fuse)]
    assert [d.device for d in decisions if not d.stranger] == [CARDS[0]] * (10 // fuse)
    assert decisions[0].to_json()["stranger"] == "unknown-1"


def test_tags_do_not_depend_on_the_block_size(sensor_model):
    offsets = np.random.default_rng(0).choice([-0.41, -0.35, 0.18, 0.42], 80)
    rows = np.concatenate([pulse_rows(offset, 9, seed, 96) for seed, offset in enumerate(offsets)])
    whole, pieces = ([d.stranger for d in sensor_model.identify(rows, fuse=1, block_size=n)] for n in (1 << 20, 700))
    assert whole == pieces
    assert len(set(zip(whole, np.repeat(offsets, 9), strict=True))) == len(set(whole)) == 4


def test_tags_last_from_file_to_file_and_are_counted(model_file, tmp_path):
    write_sensors(tmp_path, {"a": -0.41, "b": 0.18}, takes=3)
    result = run("identify", model_file, tmp_path / "a", tmp_path / "b", tmp_path / "a")
    assert [line.split()[2] for line in result.stdout.splitlines()[1:]] == [f"unknown-{n}" for n in "111222111"]
    assert result.stderr.splitlines() == ["unknown-1 came back 5 times", "unknown-2 came back 2 times"]

"""The simulator's TGn channels, cards and CSI captures, against theory."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from radioprint.errors import RadioprintError
from radioprint.simulate import PLACES, Card, delay_profile, draw_responses, impairments, simulate_csi, tgn, write_csi
from radioprint.simulate.waveforms import WIFI_SUBCARRIERS, wifi_packet

# The published tables give 15.6, 33.4 and 50.2 ns, so model C is 11% over its nominal figure.
NOMINAL_SPREADS = [("B", 15e-9, 0.05), ("C", 30e-9, 0.12), ("D", 50e-9, 0.01)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rms_spread(delays, powers):
    return np.sqrt(np.cov(delays, aweights=powers, ddof=0))


@pytest.mark.parametrize(("model", "nominal", "tolerance"), NOMINAL_SPREADS)
def test_delay_spread_of_profile_and_of_drawn_responses(rng, model, nominal, tolerance):
    delays, powers = delay_profile(model)
    assert powers.sum() == approx(1)
    assert rms_spread(delays, powers) == approx(nominal, rel=tolerance)
    # 64 tones across 100 MHz resolve the 10 ns grid exactly.
    responses = draw_responses(rng, model, np.arange(64), 10_000, line_of_sight=False, spacing=100e6 / 64)
    measured = np.mean(np.abs(np.fft.ifft(responses)) ** 2, axis=0)
    assert rms_spread(np.arange(64) * 10e-9, measured) == approx(rms_spread(delays, powers), rel=0.02)


@pytest.mark.parametrize("line_of_sight", [False, True])
@pytest.mark.parametrize("model", tgn.MODELS)
def test_responses_have_unit_power(rng, model, line_of_sight):
    responses = draw_responses(rng, model, WIFI_SUBCARRIERS, 5000, line_of_sight=line_of_sight)
    assert (responses.shape, responses.dtype) == ((5000, 52), np.complex64)
    assert np.mean(np.abs(responses) ** 2) == approx(1, rel=0.04)


@pytest.mark.parametrize(
    ("model", "line_of_sight", "k"), [("B", True, 1), ("C", True, 1), ("D", True, 2), ("D", False, 0)]
)
def test_first_tap_fades_as_its_k_factor_says(rng, model, line_of_sight, k):
    power = np.abs(tgn.draw_taps(rng, model, 40_000, line_of_sight=line_of_sight)[:, 0]) ** 2
    assert power.var() / power.mean() ** 2 == approx((1 + 2 * k) / (1 + k) ** 2, rel=0.04)


def test_unknown_model_is_refused():
    with pytest.raises(RadioprintError, match="one of B, C, D"):
        delay_profile("Z")


def test_card_imbalance_is_what_a_receiver_estimates_from_the_long_training_symbol(rng):
    card = replace(Card.draw(rng), ripple=np.zeros(52))
    symbol = wifi_packet(rng)[192:256]
    sent = impairments.unbalance(symbol, card.radio.gain_imbalance_db, card.radio.phase_imbalance_deg)
    assert card.response() == approx(np.fft.fft(sent)[WIFI_SUBCARRIERS] / np.fft.fft(symbol)[WIFI_SUBCARRIERS])


def test_ripple_is_a_few_percent_drifts_little_and_outruns_multipath(rng):
    cards = [Card.draw(rng) for _ in range(200)]
    ripple = np.array([card.ripple for card in cards])
    assert ripple.std() == approx(0.04, rel=0.05)
    assert np.std([card.drifted(rng).ripple - card.ripple for card in cards]) == approx(0.03 * 0.04, rel=0.05)
    any_room = np.exp(-2j * np.pi * 312.5e3 * np.outer(WIFI_SUBCARRIERS, delay_profile("D")[0]))
    unexplained = ripple.T - any_room @ np.linalg.lstsq(any_room, ripple.T, rcond=1e-4)[0]
    assert unexplained.std() > 0.6 * ripple.std()


def test_only_the_last_place_moves(rng):
    channels = {name: place.draw_channel(rng, 50) for name, place in PLACES.items()}
    assert [name for name, channel in channels.items() if not np.allclose(channel, channel[0])] == ["P9"]


def test_frames_differ_by_gain_phase_slope_and_noise_alone():
    csi = next(simulate_csi(frames=400)).csi
    ratio = csi[1:] / csi[0]
    slopes = np.angle(np.sum(ratio[:, 1:26] * ratio[:, :25].conj(), axis=1))
    assert np.ptp(slopes) / (2 * np.pi * 312.5e3) == approx(200e-9, rel=0.05)
    common = np.mean(ratio * np.exp(-1j * np.outer(slopes, WIFI_SUBCARRIERS)), axis=1)
    assert np.std(20 * np.log10(np.abs(common))) == approx(2, rel=0.15)
    assert abs(np.mean(common / np.abs(common))) < 0.15
    amplitude = np.abs(csi) / np.sqrt(np.mean(np.abs(csi) ** 2, axis=1, keepdims=True))
    assert -10 * np.log10(2 * amplitude.var(axis=0).mean()) == approx(PLACES["P1"].snr_db, abs=0.5)


def test_each_card_place_and_take_has_its_own_channel():
    shapes = [np.abs(capture.csi).mean(axis=0) for capture in simulate_csi(radios=2, sessions=2, recordings=2)]
    unit = np.array([shape / np.linalg.norm(shape) for shape in shapes])
    distances = np.linalg.norm(unit[:, None] - unit, axis=2)
    assert distances[np.triu_indices(8, 1)].min() > 0.04


def test_npz_files_hold_the_capture(tmp_path):
    settings = {"radios": 1, "recordings": 1, "frames": 5}
    paths = write_csi(tmp_path, **settings)
    assert paths == [tmp_path / f"P{place}" / "radio01" / "take1.npz" for place in range(1, 10)]
    for path, capture in zip(paths, simulate_csi(**settings), strict=True):
        with np.load(path) as stored:
            assert (stored["csi"].shape, stored["csi"].dtype) == ((5, 52), np.complex64)
            assert np.array_equal(stored["csi"], capture.csi)
            assert stored["subcarriers"].tolist() == [*range(-26, 0), *range(1, 27)]
            assert stored["frequency"] == 2437e6

"""The simulator's waveforms, flaws and I/Q recordings, against theory."""

import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from pytest import approx
from sigmf import sigmffile

from radioprint.simulate import WAVEFORMS, Radio, impairments, simulate_iq, waveforms, write_iq
from radioprint.simulate.link import Link
from radioprint.simulate.noise import add_noise
from radioprint.simulate.radio import POPULATION

N = 1024


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tone(cycles):
    return np.exp(2j * np.pi * cycles * np.arange(N) / N)


def spectrum(signal):
    return np.fft.fft(signal) / len(signal)


def power_db(signal):
    return 10 * np.log10(np.mean(np.abs(signal) ** 2))


@pytest.mark.parametrize(("gain_db", "phase_deg"), [(0.5, 0), (0, 3), (-1, 5)])
def test_image_rejection_ratio(gain_db, phase_deg):
    lines = spectrum(impairments.unbalance(tone(50), gain_db, phase_deg))
    g, cos = 10 ** (gain_db / 20), np.cos(np.radians(phase_deg))
    assert abs(lines[-50] / lines[50]) ** 2 == approx((1 - 2 * g * cos + g**2) / (1 + 2 * g * cos + g**2))


def test_leakage_level_and_phase():
    lines = spectrum(impairments.leak(tone(50), -30, 40))
    assert power_db(lines[0] / lines[50]) == approx(-30)
    assert np.angle(lines[0], deg=True) == approx(40)


def test_amplifier_compresses_by_1_db_at_5_87_db_under_saturation():
    drive = np.array([1e-4, 10 ** ((12 - 5.868) / 20), 1e4], complex)
    out = impairments.amplify(drive, 12, 10)
    assert 20 * np.log10(np.abs(out / drive)[:2]) == approx([0, -1], abs=1e-3)
    assert power_db(out[2]) == approx(12, abs=1e-3)
    assert np.angle(out[[0, 2]], deg=True) == approx([0, 10], abs=1e-3)


@pytest.mark.parametrize("amplitude", [0.05, 0.1])
def test_third_order_products_follow_the_cubic_term(amplitude):
    lines = spectrum(impairments.amplify(amplitude * (tone(50) + tone(60)), 12, 10))
    cubic = (-0.5 + 1j * np.radians(10)) / 10**1.2
    assert lines[[40, 70]] == approx([cubic * amplitude**3] * 2, rel=0.01)


def test_phase_noise_variance_grows_with_time(rng):
    phases = np.array([impairments.draw_phase_noise(rng, 401, 100, 1e6) for _ in range(3000)])
    lags = np.array([25, 100, 400])
    assert np.var(phases[:, lags] - phases[:, :1], axis=0) == approx(2 * np.pi * 100 * lags / 1e6, rel=0.08)


def test_oscillator_error_shifts_tone_image_and_leakage_alike(rng):
    radio = Radio(10, 0.5, 3, -20, 0, backoff_db=100, am_pm_deg=0, linewidth_dbhz=-100)
    lines = np.abs(spectrum(radio.transmit(rng, tone(50), sample_rate=N * 1e3, frequency=2e9)))
    assert np.argsort(-lines)[:3].tolist() == [50 + 20, 20, N - 50 + 20]


def test_spreads_and_drift(rng):
    units = [Radio.draw(rng) for _ in range(2000)]
    drawn = np.array([list(asdict(unit).values()) for unit in units])
    later = np.array([list(asdict(unit.drifted(rng)).values()) for unit in units])
    spreads = np.array([POPULATION[flaw][1] for flaw in asdict(units[0])])
    assert drawn.std(axis=0) == approx(spreads, rel=0.06)
    assert (later - drawn).std(axis=0) == approx(0.03 * spreads, rel=0.06)


def test_noise_is_circular_at_the_stated_snr(rng):
    noise = add_noise(rng, np.ones(50_000, complex), 20) - 1
    assert power_db(noise) == approx(-20, abs=0.1)
    assert abs(np.mean(noise**2)) < 0.02 * np.mean(np.abs(noise) ** 2)


@pytest.mark.parametrize("cycles", [-400, 30, 250])
def test_multipath_has_the_response_of_its_rays(cycles):
    link = Link(np.array([0, 30e-9, 170e-9]), np.array([1, 0.5j, -0.3]), snr_db=20)
    expected = link.gains @ np.exp(-2j * np.pi * cycles / N * 20e6 * link.delays)
    assert (link.propagate(tone(cycles), 20e6) / tone(cycles))[20:-20] == approx(expected, abs=0.01)


def test_a_link_moves_only_a_little(rng):
    link = Link.draw(rng, 1)
    change = [power_db(link.moved(rng).gains / link.gains - 1) for _ in range(50)]
    assert np.mean(change) == approx(-20, abs=1)
    assert link.moved(rng).snr_db == approx(link.snr_db, abs=2)


def test_wifi_preamble_has_the_standards_samples(rng):
    packet = waveforms.wifi_packet(rng)
    packet *= 0.156 / packet[192].real
    assert packet[:4] == approx([0.046 + 0.046j, -0.132 + 0.002j, -0.013 - 0.079j, 0.143 - 0.013j], abs=1e-3)
    assert packet[192:196] == approx([0.156, -0.005 - 0.120j, 0.040 - 0.111j, 0.097 + 0.083j], abs=1e-3)
    assert packet[:144] == approx(packet[16:160])
    assert packet[160:256] == approx(packet[224:320])


def test_wifi_symbols_have_prefix_pilots_and_empty_guards(rng):
    symbols = waveforms.wifi_packet(rng)[320:].reshape(-1, 80)
    assert symbols[:, :16] == approx(symbols[:, 64:])
    grid = np.fft.fft(symbols[:, 16:])
    assert np.abs(grid[:, [0, *range(27, 38)]]).max() < 1e-9
    polarity = [1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, -1, 1, 1, -1, 1]
    assert grid[:16, [-21, -7, 7, 21]] / abs(grid[0, 7]) == approx(np.outer(polarity, [1, 1, 1, -1]))


def test_lora_dechirps_to_single_tones(rng):
    packet = waveforms.lora_packet(rng)
    assert np.abs(packet) == approx(1)
    assert np.abs(np.angle(packet[1:] / packet[:-1])).max() * 500e3 / (2 * np.pi) == approx(62.5e3, rel=0.01)
    chips, n = packet[::4], np.arange(128)
    up = np.exp(2j * np.pi * (n**2 / 256 - n / 2))
    symbols = np.concatenate([chips[: 10 * 128], chips[12 * 128 + 32 :]]).reshape(-1, 128)
    lines = np.abs(np.fft.fft(symbols / up)) / 128
    assert lines.max(axis=1) == approx(1)
    assert lines.argmax(axis=1)[:10].tolist() == [0] * 8 + [8, 16]
    assert len(set(lines.argmax(axis=1)[10:])) > 5
    assert chips[10 * 128 : 12 * 128 + 32] == approx(np.resize(up.conj(), 288))


def test_5g_slots_have_prefixes_and_fixed_reference_symbols(rng):
    grids = []
    for packet in (waveforms.nr_packet(rng), waveforms.nr_packet(rng)):
        assert len(packet) % 7680 == 0
        symbols = np.split(packet[:7680], np.cumsum([552, *[548] * 6] * 2)[:-1])
        for symbol in symbols:
            assert symbol[:-512] == approx(symbol[512:])
        grid = np.fft.fft([symbol[-512:] for symbol in symbols])
        assert np.abs(grid[:, 150:-150]).max() < 1e-9
        assert np.count_nonzero(np.abs(grid[2]) > 1e-9) == 150
        grids.append(grid / abs(grid[2, 0]))
    assert np.flatnonzero(np.isclose(*grids).all(axis=1)).tolist() == [2, 11]


@pytest.mark.parametrize("waveform", WAVEFORMS)
def test_recordings_are_noise_with_packets_where_they_say(waveform):
    for recording in simulate_iq(waveform=waveform, radios=2, sessions=2, recordings=1, packets=3):
        assert recording.samples.dtype == np.complex64
        edges = [edge for start, count in recording.packets for edge in (start, start + count)]
        parts = np.split(recording.samples, edges)
        gaps, packets = parts[::2], parts[1::2]
        assert len(packets) == 3
        assert min(map(len, packets)) >= 10_000
        assert min(map(len, gaps)) >= max(map(len, packets)) / 2
        floor = power_db(np.concatenate(gaps))
        assert [power_db(gap) for gap in gaps] == approx([floor] * 4, abs=0.3)
        assert all(13 < power_db(packet) - floor < 32 for packet in packets)


def test_a_radio_keeps_its_carrier_offset_across_sessions():
    offsets = []
    for recording in simulate_iq(radios=6, sessions=2, recordings=1, packets=1):
        start, count = recording.packets[0]
        symbols = recording.samples[start + 320 : start + count].reshape(-1, 80)
        turns = np.angle(np.vdot(symbols[:, :16], symbols[:, 64:])) / (2 * np.pi)
        offsets.append(turns * recording.sample_rate / 64 / recording.frequency * 1e6)
    first, second = np.reshape(offsets, (2, 6))
    assert first == approx(second, abs=1.5)
    assert 4 < first.std() < 20


def test_sigmf_files_are_valid_and_hold_the_recording(tmp_path):
    settings = {"waveform": "lora", "radios": 2, "sessions": 1, "recordings": 1, "packets": 2}
    paths = write_iq(tmp_path, **settings)
    assert paths == [tmp_path / "day1" / device / "take1.sigmf-meta" for device in ("radio01", "radio02")]
    for path, recording in zip(paths, simulate_iq(**settings), strict=True):
        pair = sigmffile.fromfile(path)
        pair.validate()
        assert pair.get_global_field("core:datatype") == "ci16_le"
        assert pair.get_global_field("core:sample_rate") == 500e3
        assert "Simulated" in pair.get_global_field("core:description")
        assert pair.get_captures()[0]["core:frequency"] == recording.frequency
        assert pair.get_annotations() == [
            {"core:sample_start": start, "core:sample_count": count, "core:label": recording.device}
            for start, count in recording.packets
        ]
        assert np.abs(pair.read_samples() - recording.samples).max() < 2**-15


def test_importing_the_simulator_loads_no_heavy_library():
    code = "import sys, radioprint.simulate; print(*{'torch', 'sigmf', 'scipy.signal'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

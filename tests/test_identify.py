import logging

import numpy as np
import pytest
from sensors import accuracy
from signals import LEAD, PERIOD, PULSES, RATE, SENSORS, STRANGER, noise, ofdm, pulse_rows, transmission, write

import radioprint as rp
from radioprint.simulate import simulate_iq, write_iq

EVENING = np.concatenate([transmission(offset, 77) for offset in (SENSORS["garden"], STRANGER, SENSORS["attic"])])


def test_one_decision_for_each_transmission(sensor_model):
    decisions = sensor_model.identify(EVENING)
    assert [decision.device for decision in decisions] == ["garden", None, "attic"]
    assert decisions[0].start == pytest.approx(LEAD, abs=2)
    assert decisions[0].count == pytest.approx((PULSES - 1) * PERIOD + 96, abs=4)


def test_fusing_never_joins_two_transmissions(sensor_model):
    counts = {fuse: len(sensor_model.identify(EVENING, fuse=fuse)) for fuse in (1, 10, 1000)}
    assert counts == {1: 3 * PULSES, 10: 9, 1000: 3}


@pytest.mark.parametrize("block_size", [1000, 32768, 50_001])
def test_decisions_do_not_depend_on_the_block_size(sensor_model, tmp_path, block_size):
    path = write(tmp_path / "a_250k.cf32", EVENING)
    assert sensor_model.identify(path, block_size=block_size) == sensor_model.identify(path)


def test_an_unbroken_transmission_gets_a_decision_every_second(tmp_path):
    def stream(offset, length, seed):
        return ofdm(length, seed) * np.exp(2j * np.pi * offset * np.arange(length)) + 0.1 * noise(length, seed)

    for seed, (name, offset) in enumerate({"low": -0.002, "high": 0.003}.items()):
        write(tmp_path / name / "a_100k.cf32", stream(offset, 150_000, seed))
    decisions = rp.train(tmp_path).identify(stream(0.003, 350_000, 9))
    assert [(d.start, d.count) for d in decisions] == [(0, 96000), (96000, 96000), (192000, 96000), (288000, 57600)]
    assert {decision.nearest for decision in decisions} == {"high"}


def test_a_nearby_tuning_is_converted_and_a_far_one_refused(sensor_model, tmp_path):
    retuned = EVENING * np.exp(-2j * np.pi * 50e3 / RATE * np.arange(len(EVENING)))
    decisions = sensor_model.identify(write(tmp_path / "a_433.97M_250k.cf32", retuned))
    assert [decision.device for decision in decisions] == ["garden", None, "attic"]
    with pytest.raises(rp.RadioprintError, match="tuned to 868000000 Hz"):
        sensor_model.identify(write(tmp_path / "a_868M_250k.cf32", EVENING))


def test_samples_that_are_not_numbers_cost_only_their_windows(sensor_model, caplog):
    damaged = EVENING.copy()
    damaged[[10, LEAD + 50]] = np.nan, np.inf
    assert [decision.device for decision in sensor_model.identify(damaged)] == ["garden", None, "attic"]
    assert "left out 2 samples" in caplog.text


def test_bursts_too_short_for_a_window_are_mentioned(sensor_model, caplog):
    short = transmission(0.05)
    short[LEAD : LEAD + PULSES * PERIOD].reshape(PULSES, -1)[:, 60:120] = 0.07 * noise((PULSES, 60))
    assert sensor_model.identify(short) == []
    assert "shorter than a window" in caplog.text


def test_training_on_arrays(caplog):
    rows = np.concatenate([pulse_rows(offset, 30, seed) for seed, offset in enumerate([0.1, 0.3])])
    with caplog.at_level(logging.INFO):
        model = rp.train(np.stack([rows.real, rows.imag], 1), [7] * 30 + ["NA"] * 30, sample_rate=RATE)
    assert "7: 30 windows" in caplog.text
    assert [d.device for d in model.identify(pulse_rows(0.3, 2, 5))] == ["NA", "NA"]
    assert [d.device for d in model.identify(pulse_rows(0.1, 1, 6)[0])] == ["7"]
    for labels, options, cause in [([7] * 60, {}, "sample_rate="), ([7], {"sample_rate": RATE}, "one label")]:
        with pytest.raises(rp.RadioprintError, match=cause):
            rp.train(rows, labels, **options)


@pytest.mark.parametrize(("waveform", "least"), [("wifi", 0.9), ("lora", 0.9), ("5g", 0.7)])
def test_auto_names_simulated_radios_on_another_day(tmp_path, waveform, least):
    write_iq(tmp_path, waveform=waveform, radios=4, sessions=2, recordings=2, packets=4)
    model = rp.train(tmp_path)
    takes = simulate_iq(waveform=waveform, radios=4, sessions=3, recordings=1)
    right = [d.nearest == take.device for take in takes if take.session == "day3" for d in model.identify(take.samples)]
    assert len(right) == 32
    assert np.mean(right) >= least
    for junk in (np.exp(0.01j * np.arange(50_000)) + 0.01 * noise(50_000), transmission(0.0)):
        assert {decision.device for decision in model.identify(junk)} <= {None}


def test_real_sensors(real_data):
    from itertools import combinations

    files = {folder.name: sorted(folder.iterdir()) for folder in sorted((real_data.resolve() / "sensors").iterdir())}
    assert np.mean([accuracy(files, known, "auto")[0] for known in combinations(files, 3)]) >= 0.95


def test_two_real_sensors_do_not_lend_their_names(real_data):
    files = {folder.name: sorted(folder.iterdir()) for folder in sorted((real_data.resolve() / "sensors").iterdir())}
    assert accuracy(files, ("sensor134", "sensor140"), "auto")[2] == 0


def test_rows_that_are_whole_recordings_are_searched_for_bursts():
    rows = np.stack([transmission(offset, seed) for offset in (0.1, 0.3) for seed in range(3)])
    model = rp.train(rows, list("aaabbb"), sample_rate=RATE)
    assert model.identify(transmission(0.3, 9))[0].device == "b"
    assert [(d.start // rows.shape[1], d.nearest) for d in model.identify(rows, fuse=99)] == list(enumerate("aaabbb"))

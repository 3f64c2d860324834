import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import firwin, lfilter
from signals import LEAD, PERIOD, PULSE, PULSES, RATE, noise, ofdm, transmission

from radioprint.signal.bursts import SPAN, whole_bursts
from radioprint.signal.windows import choose_window, cut_stream
from radioprint.simulate import WAVEFORMS, simulate_iq

N = 200_000


def bursts(samples, rate=1e6):
    return np.array(list(whole_bursts([np.asarray(samples, np.complex64)], rate))).reshape(-1, 3)


def test_pulses_are_found_to_the_sample_and_are_one_transmission():
    start, length, number = bursts(transmission(0.1), RATE).T
    np.testing.assert_allclose(start, LEAD + PERIOD * np.arange(PULSES), atol=2)
    np.testing.assert_allclose(length, PULSE, atol=3)
    assert len(set(number)) == 1


def test_a_long_gap_or_another_carrier_starts_another_transmission():
    first, second = transmission(0.1), transmission(-0.3, 1)
    assert len(set(bursts(np.r_[first, first], RATE)[:, 2])) == 2
    interleaved = bursts(first + np.roll(second, PERIOD // 2), RATE)[:, 2]
    assert interleaved.tolist() == [0, 1] * PULSES


def test_a_slow_carrier_that_clips_stays_whole():
    clipped = (30 * transmission(0.002)).view(np.float32).clip(-8, 8).view(np.complex64)
    np.testing.assert_allclose(bursts(clipped, RATE)[:, 1], [PULSE] * PULSES, atol=4)


@pytest.mark.parametrize("waveform", WAVEFORMS)
def test_each_packet_is_a_transmission(waveform):
    for take in simulate_iq(waveform=waveform, radios=4, recordings=1):
        found = bursts(take.samples, take.sample_rate)
        np.testing.assert_allclose(found[:, :2], take.packets, atol=64)
        assert len(set(found[:, 2])) == len(take.packets)


def test_packets_that_fill_most_of_the_time_stay_apart():
    samples = np.concatenate([np.r_[ofdm(3000, seed), np.zeros(200)] for seed in range(40)])
    np.testing.assert_allclose(bursts(samples + 0.1 * noise(len(samples)))[:, 1], [3000] * 40, atol=24)


STREAMS = {
    "Wi-Fi": lambda: ofdm(N),
    "short prefix": lambda: ofdm(N, size=1024, prefix=72, used=600),
    "FSK": lambda: np.exp(0.4j * np.cumsum(np.repeat(np.sign(noise(N // 8).real), 8))),
    "QPSK": lambda: np.exp(0.5j * np.pi * np.random.default_rng(0).integers(4, size=N) + 0.01j * np.arange(N)),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_with_no_gaps_is_all_signal(name):
    assert bursts(STREAMS[name]() + 0.2 * noise(N, 5)).tolist() == [[0, N, 0]]


NOT_SIGNALS = {
    "white": lambda: noise(N),
    "DC offset": lambda: noise(N) + 5,
    "spur": lambda: noise(N) + 0.3 * np.exp(0.3j * np.arange(N)),
    "the band of Wi-Fi": lambda: lfilter(firwin(101, 0.8), 1, noise(N)),
    "narrow": lambda: lfilter(firwin(301, 0.05), 1, noise(N)),
    "very narrow": lambda: lfilter(firwin(2001, 0.004), 1, noise(N)),
    "random bytes": lambda: np.random.default_rng(0).uniform(-1, 1, 2 * N).view(complex),
    "under one bit": lambda: np.round(0.4 * noise(N)),
    "saturated": lambda: np.sign(noise(N).view(np.float32)).view(np.complex64),
    "then zeros": lambda: np.r_[noise(50_000), np.zeros(90_000)],
    "silence": lambda: np.zeros(N),
    "stuck": lambda: np.ones(N),
    "NaN": lambda: np.full(N, np.nan),
    "too short": lambda: noise(20),
}


@pytest.mark.parametrize("name", NOT_SIGNALS)
def test_noise_holds_no_bursts(name):
    assert not len(bursts(NOT_SIGNALS[name]()))


MIXED = np.concatenate([transmission(0.1)[: SPAN - 5], ofdm(70_000), transmission(0.2), transmission(-0.1)[:10_000]])


def windows(blocks):
    batches = list(cut_stream("test", blocks, RATE, 96))
    return [np.concatenate([getattr(batch, name) for batch in batches]) for name in ("start", "group", "values")]


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(MIXED)), max_size=12))
def test_windows_do_not_depend_on_the_blocks(cuts):
    start, group, values = found = windows(np.split(MIXED, sorted(cuts)))
    np.testing.assert_array_equal(values, MIXED[start[:, None] + np.arange(96)])
    assert len(set(group)) == 4
    for ours, whole in zip(found, windows([MIXED]), strict=True):
        np.testing.assert_array_equal(ours, whole)


@pytest.mark.parametrize("before_border", [0, 1, 60, 119, 120])
def test_a_pulse_on_the_border_of_two_spans_is_one_pulse(before_border):
    samples = np.r_[0.07 * noise(SPAN - LEAD - before_border, 3), transmission(0.1)]
    found = bursts(samples, RATE)
    np.testing.assert_allclose(found[:, 1], [PULSE] * PULSES, atol=16)
    assert len(set(found[:, 2])) == 1


def test_the_window_fits_most_of_the_signal():
    assert choose_window([120] * 40 + [40] * 5) == 96
    assert choose_window([10**6]) == 4800
    assert choose_window([10]) is None


def test_clicks_cost_a_gapless_stream_only_themselves():
    samples = ofdm(N) + 0.1 * noise(N)
    samples.reshape(5, -1)[:, 20_000:20_100] += 10 * noise((5, 100))
    found = bursts(samples)
    assert len(found) == 6
    assert N - 1500 < found[:, 1].sum() <= N - 400


@pytest.mark.parametrize("name", ["Wi-Fi", "FSK", "QPSK"])
def test_a_signal_at_the_level_of_the_noise_before_it_is_found(name):
    """A receiver's automatic gain keeps the level the same."""
    samples = np.r_[noise(3 * SPAN), STREAMS[name]()[: 3 * SPAN], noise(3 * SPAN, 1)]
    assert bursts(samples).tolist() == [[3 * SPAN, 3 * SPAN, 0]]


def test_a_scrap_too_short_to_tell_does_not_hide_the_signal_after_it():
    samples = np.r_[np.zeros(SPAN - 400), ofdm(400 + 3 * SPAN)]
    assert bursts(samples)[:, 1].sum() >= 3 * SPAN


@pytest.mark.parametrize("rate", [250e3, 20e6])
def test_the_end_of_a_transmission_is_passed_on_without_waiting_for_another(rate):
    def blocks():
        yield np.r_[np.zeros(9000), ofdm(5000), np.zeros(2 * SPAN)].astype(np.complex64) + 0.1 * noise(
            14_000 + 2 * SPAN
        )
        yield 0.1 * noise(int(0.02 * rate), 1)
        raise AssertionError("it waited")

    batch = next(cut_stream("test", blocks(), rate, 2000))
    assert (len(batch), batch.open) == (2, frozenset())


def test_a_faint_repetition_in_the_noise_is_not_taken_for_the_last_signal():
    packet = np.r_[np.zeros(9000), 10 * ofdm(5000), np.zeros(2 * SPAN - 14_000)]
    echoed = noise(4 * SPAN, 1) + 0.1 * np.roll(noise(4 * SPAN, 1), 64)
    np.testing.assert_allclose(bursts(np.r_[packet + noise(2 * SPAN), echoed])[:, :2], [[9000, 5000]], atol=16)

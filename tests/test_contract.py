"""What every method promises, on every kind of data that it takes."""

from types import SimpleNamespace

import numpy as np
import pytest
from signals import CARDS, SENSORS, STRANGER, card_frames, noise, ofdm, pulse_rows

import radioprint as rp
from radioprint.training.methods import METHODS

CASES = [(name, kind) for name, row in METHODS.items() for kind in row.kinds]


def quick(method, kind):
    if method == "auto":
        return {}
    return {"steps": 24 if kind == "iq" else 80, "settings": {"batch_size": 32 if kind == "iq" else 64}}


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, sensors, cards):
    method, kind = request.param
    data = sensors if kind == "iq" else cards
    if kind == "iq":
        names = list(SENSORS)
        takes = [pulse_rows(offset, 6, 900 + seed, 96) for offset in SENSORS.values() for seed in range(10)]
        stranger = pulse_rows(STRANGER, 20, length=96)
    else:
        names = list(CARDS)
        takes = [card_frames(card, 6, 900 + seed) for card in range(3) for seed in range(10)]
        stranger = card_frames(7, 20)
    model = rp.train(data, method=method, **quick(method, kind))
    rows, truth = np.concatenate(takes), np.repeat(names, 60)
    return SimpleNamespace(**locals(), decisions=model.identify(rows, fuse=1))


def assert_same(found, expected, rel=1e-3):
    assert [(d.device, d.nearest) for d in found] == [(d.device, d.nearest) for d in expected]
    assert [d.score for d in found] == pytest.approx([d.score for d in expected], rel=rel, abs=rel / 10)


def test_there_are_ten_methods():
    assert len(METHODS) == 10


def test_names_the_known_radios(case):
    assert case.model.devices == tuple(case.names)
    assert np.mean([d.nearest for d in case.decisions] == case.truth) > 0.9


def test_a_decision_is_well_formed(case):
    for decision in case.decisions + case.model.identify(case.stranger, fuse=1):
        assert decision.device in (None, decision.nearest)
        assert decision.nearest in case.names
        assert np.isfinite(decision.score)
        assert 0 <= decision.p_value <= 1


def test_same_alone_and_in_a_batch(case):
    alone = [case.model.identify(row[None], fuse=1)[0] for row in case.rows[::15]]
    assert_same(alone, case.decisions[::15])


def test_same_in_any_order(case):
    order = np.random.default_rng(0).permutation(len(case.rows))
    assert_same(case.model.identify(case.rows[order], fuse=1), [case.decisions[i] for i in order])


def test_same_after_save_and_load(case, tmp_path):
    case.model.save(tmp_path / "a.radioprint")
    loaded = rp.load(tmp_path / "a.radioprint")
    assert loaded.identify(case.rows, fuse=1) == case.decisions
    loaded.save(tmp_path / "b.radioprint")
    assert (tmp_path / "a.radioprint").read_bytes() == (tmp_path / "b.radioprint").read_bytes()


@pytest.mark.parametrize("gain", [2.0**-14, 2.0**10])
def test_same_at_any_gain(case, gain):
    assert_same(case.model.identify(case.rows * gain, fuse=1), case.decisions)


def test_fusing_joins_consecutive_rows(case):
    fused = case.model.identify(case.rows[:20], fuse=6)
    extent = case.rows.shape[1] if case.kind == "iq" else 1
    assert [(d.start / extent, d.count / extent) for d in fused] == [(0, 6), (6, 6), (12, 6), (18, 2)]
    assert {d.nearest for d in fused} == {case.names[0]}


def test_the_false_reject_rate_is_the_threshold_on_the_p_value(case):
    rows, rejected = np.concatenate([case.rows, case.stranger]), []
    # `auto` allows for drift, which these radios do not have, so their p-values are all high.
    middle = np.median([d.p_value for d in case.decisions if d.p_value < 1])
    for rate in (1e-4, 0.01, np.nextafter(middle, 1)):
        decisions = case.model.identify(rows, fuse=1, false_reject=rate)
        assert [d.device is None for d in decisions] == [d.p_value < rate for d in decisions]
        rejected.append(sum(d.device is None for d in decisions))
    assert rejected[0] <= rejected[1] < rejected[2]


@pytest.mark.parametrize("fuse", [None, 1])
def test_what_is_not_a_radio_gets_no_name(case, fuse):
    shape = (200, case.rows.shape[1])
    junk = [noise(shape) * level for level in (1e-6, 1, 1e6)]
    junk += [np.full(shape, value, np.complex64) for value in (0, 1, np.nan, np.inf)]
    junk += [np.sign(noise(shape).real) + 1j * np.sign(noise(shape).imag)]
    if case.kind == "iq":
        junk += [noise(100_000), ofdm(50_000), noise(shape) + np.roll(noise(shape), 1, axis=1)]
    for values in junk:
        assert {d.device for d in case.model.identify(values, fuse=fuse)} <= {None}


def test_bad_input_is_refused(case):
    for values in (case.rows[:, :20], case.rows.real, np.array(["text"]), case.rows[None, None]):
        with pytest.raises(rp.RadioprintError, match="array"):
            case.model.identify(values)
    for options in ({"fuse": 0}, {"fuse": 1.5}, {"false_reject": 0}, {"false_reject": 1}, {"false_reject": "0.1"}):
        with pytest.raises(rp.RadioprintError, match="cannot be"):
            case.model.identify(case.rows, **options)


def test_the_same_seed_gives_the_same_model(case):
    if case.method in ("auto", "mtpl", "c2t-openmax"):
        again = rp.train(case.data, method=case.method, **quick(case.method, case.kind))
        assert again.identify(case.rows, fuse=1) == case.decisions
    else:
        budget = {"method": case.method, "steps": 2, "settings": {"batch_size": 16}}
        first, second = (rp.train(case.data, **budget).identify(case.rows[:9], fuse=1) for _ in range(2))
        assert first == second

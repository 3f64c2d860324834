"""The alarm rule, on decisions that are made up."""

import numpy as np

from radioprint import Decision
from radioprint.monitor import alarms
from radioprint.monitor.alarms import QUIET, Alarms

ADDRESS = "02:00:00:00:00:01"
GOOD = Decision("-", 0, 50, "a", "a", 0.0, 0.5)


def stranger(p_value, tag="unknown-1"):
    return GOOD._replace(device=None, p_value=p_value, stranger=tag)


def raised(decisions, seconds_apart=1.0, share=1.0):
    """The numbers, from 1, of the decisions that raise an alarm."""
    rule = Alarms()
    timed = enumerate(decisions, 1)
    return [n for n, decision in timed if rule.add(decision, ["a"] * bool(decision.claimed), share, n * seconds_apart)]


def test_the_false_rejects_of_a_known_radio_never_add_up():
    p_values = np.random.default_rng(0).random(100_000)
    assert not raised(GOOD if p >= 0.05 else stranger(p) for p in p_values)


def test_no_single_decision_is_enough():
    assert not raised([stranger(0.0), *[GOOD] * 200] * 50)


def test_a_clear_stranger_is_one_early_alarm_and_a_faint_one_a_late_one():
    [clear], [faint] = raised([stranger(1e-12)] * 5000), raised([stranger(0.04)] * 5000)
    assert 2 < clear <= 6 < faint < 200


def test_a_stranger_is_caught_beside_the_radio_that_it_resembles():
    assert len(raised([stranger(1e-3), GOOD] * 500)) == 1
    assert len(raised([stranger(1e-12), *[GOOD] * 30] * 50)) == 1


def test_an_alarm_comes_again_only_after_an_absence():
    visit = [stranger(0.0)] * 20
    assert len(raised([*visit, *[GOOD] * 500, *visit])) == 1
    assert len(raised([*visit, *[GOOD] * 500, *visit], QUIET / 400)) == 2


def test_old_evidence_fades():
    assert not raised([stranger(0.0)] * 100, 86400)


def test_short_decisions_count_for_less():
    assert raised([stranger(0.0)] * 500, share=0.1)[0] > 5 * raised([stranger(0.0)] * 500)[0]


def test_a_spoof_is_one_alarm_whoever_sends_it():
    spoofs = [stranger(0.0, f"unknown-{n}")._replace(claimed=ADDRESS, spoofed=True) for n in range(100)]
    assert len(raised([*spoofs, *[GOOD._replace(device="b", nearest="b", claimed=ADDRESS, spoofed=True)] * 100])) == 1


def test_the_suspect_heard_longest_ago_is_forgotten(monkeypatch):
    monkeypatch.setattr(alarms, "MOST_SUSPECTS", 3)
    assert not raised([stranger(0.0, f"unknown-{n % 4}") for n in range(400)])
    assert len(raised([stranger(0.0, f"unknown-{n % 3}") for n in range(400)])) == 3


def test_a_higher_false_reject_rate_only_makes_alarms_sooner():
    def first(rate, decision):
        rule = Alarms(false_reject=rate)
        return next(n for n in range(1000) if rule.add(decision, ["a"], 1.0, n))

    assert first(0.3, stranger(0.02)) < first(0.05, stranger(0.02))
    named = GOOD._replace(device="b", nearest="b", p_value=0.1, claimed=ADDRESS, spoofed=True)
    assert first(0.3, named._replace(device=None)) == first(0.05, named)


def test_a_stranger_with_its_own_address_does_not_hide_behind_a_busy_radio():
    def alarms(addresses):
        rule, faint = Alarms(), stranger(0.02)
        heard = [
            d for address in addresses for d in [faint._replace(claimed=address), *[GOOD._replace(claimed="g")] * 9]
        ]
        return sum(bool(rule.add(decision, [], 1.0, 0)) for decision in heard)

    assert alarms([ADDRESS] * 100) == 1
    assert alarms(["g"] * 100) == alarms(map(str, range(100))) == 0  # false rejects, also under changing addresses

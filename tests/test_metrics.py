import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from radioprint.evaluation.metrics import auroc, equal_error_rate, measure, openness, oscr
from radioprint.evaluation.runs import DECISION

SCORES = st.lists(st.integers(0, 6), min_size=1, max_size=30).map(np.array)


def test_check_values():
    known, unknown = np.array([0.9, 0.8, 0.6, 0.4]), np.array([0.7, 0.4])
    assert oscr(known, np.array([True, False, True, True]), unknown) == 0.4375
    assert auroc(known, unknown) == 0.6875
    assert [round(100 * openness(12, count), 2) for count in (0, 1, 7)] == [0, 2.02, 12.01]


@given(SCORES, SCORES)
def test_auroc_agrees_with_scikit_learn(known, unknown):
    expected = roc_auc_score([1] * len(known) + [0] * len(unknown), np.r_[known, unknown])
    assert auroc(known, unknown) == pytest.approx(expected)


def test_equal_error_rate():
    assert equal_error_rate(np.arange(20.0, 120), np.arange(100.0)) == pytest.approx(0.4)
    assert equal_error_rate(np.ones(3), np.zeros(3)) == 0
    assert equal_error_rate(np.ones(3), np.ones(3)) == 0.5


def test_all_metrics_of_a_small_case():
    decisions = np.zeros(6, DECISION)
    decisions["truth"], decisions["nearest"] = [0, 0, 1, 1, 2, 3], [0, 1, 1, 1, 0, 1]
    decisions["score"], decisions["accepted"] = [0.9, 0.8, 0.6, 0.4, 0.7, 0.4], [1, 1, 1, 0, 1, 0]
    assert measure(decisions, 2) == pytest.approx(
        {
            "closed_accuracy": 0.75,
            "open_accuracy": 0.5,
            "macro_f1": f1_score(
                [0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 0, 2], average="macro", sample_weight=[1, 1, 1, 1, 2, 2]
            ),
            "auroc": 0.6875,
            "oscr": 0.4375,
            "false_rejects": 0.25,
            "false_accepts": 0.5,
            "eer": 0.5,
        }
    )
    closed = measure(decisions[:4], 2)
    assert (closed["closed_accuracy"], closed["auroc"], closed["false_accepts"]) == (0.75, None, None)


def test_a_device_counts_the_same_however_often_it_was_heard():
    rng, decisions = np.random.default_rng(0), np.zeros(60, DECISION)
    decisions["truth"], decisions["nearest"] = rng.integers(5, size=60), rng.integers(3, size=60)
    decisions["score"], decisions["accepted"] = rng.random(60), rng.random(60) < 0.7
    talkative = np.repeat(decisions, np.array([7, 1, 2, 1, 5])[decisions["truth"]])
    assert measure(talkative, 3) == pytest.approx(measure(decisions, 3))
    weights = 1 / np.bincount(decisions["truth"])[decisions["truth"]]
    expected = roc_auc_score(decisions["truth"] < 3, decisions["score"], sample_weight=weights)
    assert measure(talkative, 3)["auroc"] == pytest.approx(expected)

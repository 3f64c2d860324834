"""Scores, tails, fusion and calibration against worked values."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.svm import OneClassSVM

from radioprint.scoring.calibration import Calibration, Trial, trial_decisions
from radioprint.scoring.classifiers import AutoencoderScorer, ReciprocalPointScorer, ReconstructionScorer, SoftmaxScorer
from radioprint.scoring.distances import NeighbourScorer, OneClassScorer, StandardisedScorer
from radioprint.scoring.fleet import FleetScorer
from radioprint.scoring.fusion import Fuser
from radioprint.scoring.openmax import OpenMaxScorer, mixed_distances
from radioprint.scoring.prototypes import PrototypeScorer
from radioprint.scoring.tails import fit_gpd, fit_weibull, gpd_survival, weibull_cdf
from radioprint.scoring.takes import Takes
from radioprint.scoring.variation import Variation
from radioprint.signal.features import Layout


def fused(scorer, *windows):
    """(nearest, score) of one decision made from these embeddings."""
    mean = scorer.evidence(np.array(windows, float)).mean(0, keepdims=True)
    verdict = scorer.score(mean, np.array([len(windows)]))
    return verdict.nearest[0], pytest.approx(verdict.score[0])


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.4])
def test_gpd_recovers_a_known_distribution(shape):
    uniform = np.random.default_rng(0).random(5000)
    draws = 2e-3 * ((uniform**-shape - 1) / shape if shape else -np.log(uniform))
    assert fit_gpd(draws) == (pytest.approx(shape, abs=0.05), pytest.approx(2e-3, rel=0.06))


@given(st.floats(-1, 2), st.floats(0.01, 100), st.floats(-5, 500))
def test_gpd_survival_agrees_with_scipy(shape, scale, excess):
    shape = round(shape, 6)
    assert gpd_survival(excess, shape, scale) == pytest.approx(stats.genpareto.sf(excess, shape, scale=scale), abs=1e-9)


def test_the_mtpl_rule_rejects_a_thousandth_of_training_like_windows():
    rng, prototypes = np.random.default_rng(0), 50 * np.eye(2, 8)
    labels = rng.integers(2, size=240_000)
    points = prototypes[labels] + rng.standard_normal((len(labels), 8))
    scorer = PrototypeScorer.fit(points[:40_000], labels[:40_000], prototypes, quantile=0.9, significance=0.01)
    assert scorer.threshold == pytest.approx(stats.chi2.ppf(0.9, 8), rel=0.02)
    assert 1 - scorer.published_rule(scorer.score(points[40_000:], 1)).mean() == pytest.approx(0.001, rel=0.35)
    assert fused(scorer, prototypes[1] + 3, prototypes[1] - 1) == (1, -8)


def test_weibull_check_values():
    fit = fit_weibull(np.array([0.10, 0.11, 0.12, 0.14, 0.15, 0.18, 0.20, 0.25, 0.30, 0.45]))
    found = weibull_cdf(np.array([0.05, 0.10, 0.20, 0.30, 0.45]), *fit)
    np.testing.assert_allclose(found, [0.1713, 0.2452, 0.4678, 0.7569, 0.9913], atol=1e-4)


def test_a_constant_tail_is_a_step_just_past_it():
    np.testing.assert_allclose(weibull_cdf(np.array([0.2, 0.21]), *fit_weibull(np.full(5, 0.2))), [0, 1], atol=0.01)


def test_openmax():
    assert mixed_distances(np.array([[3.0, 4]]), np.array([[3.0, 0]]), 200).item() == pytest.approx(4 / 200 + 1 - 0.6)
    logits, means = np.array([[1.0, 4]]), np.array([[4.0, 0], [0, 4]])
    at_half = mixed_distances(logits, means, 200)[0] - math.log(math.log(2))  # so that both w are ½
    scorer = OpenMaxScorer(means, at_half, np.ones(2), 200)
    revised = np.exp([1 * (1 - 0.5 * 0.5), 4 * (1 - 0.5), 0.25 + 2])
    verdict = scorer.score(scorer.evidence(logits), 1)
    assert (verdict.nearest[0], verdict.score[0]) == (1, pytest.approx(revised[1] / revised.sum()))
    assert verdict.rank[0] < 0  # the unknown class won


def test_screening_keeps_only_correct_and_confident_samples():
    sure, unsure, wrong = np.c_[np.linspace(5, 7, 40), np.zeros(40)], [[1.0, 0]] * 10, [[0, 9.0]] * 10
    own = np.concatenate([sure, unsure, wrong])
    logits, labels = np.concatenate([own, own[:, ::-1]]), np.repeat([0, 1], 60)
    for confidence, mean in {0.8: 6, 0.0: 5}.items():
        scorer = OpenMaxScorer.fit(logits, labels, "ab", confidence=confidence, tail=0.05, euclidean_scale=200)
        np.testing.assert_allclose(scorer.means, mean * np.eye(2))


def test_softmax_and_mlosr_average_probabilities():
    windows = [math.log(3), 0], [0, 0]
    assert fused(SoftmaxScorer(2), *windows) == (0, (0.75 + 0.5) / 2)
    assert fused(ReconstructionScorer(2), [0, 2, 0.1], [1, 0, 0.3]) == (1, -0.2)


def test_sr2cnn():
    scorer = StandardisedScorer.fit(np.array([[-1.0, -2], [1, 2], [9, -4], [11, 4]]), np.array([0, 0, 1, 1]))
    assert fused(scorer, [3, 8]) == (0, -5)


def test_neighbours_vote_and_give_their_mean_distance():
    bank, labels = np.array([[0.0], [3], [4], [50]]), np.array([0, 1, 1, 0])
    assert fused(NeighbourScorer.fit(bank, labels, neighbours=3, on_sphere=False), [1]) == (1, -2)
    on_sphere = NeighbourScorer.fit(np.array([[5.0, 0], [0, 2]]), np.array([0, 1]), neighbours=2, on_sphere=True)
    assert fused(on_sphere, [0, 7]) == (1, -math.sqrt(2) / 2)


def test_arpl():
    assert fused(ReciprocalPointScorer(np.eye(2)), [3, -1]) == (1, 6.5 + 1)


def test_cssr():
    train = np.array([[3.0, -1], [1, -1], [-2, 3], [0, 3]])
    inward, outward = np.array([[[9.0], [0]], [[0], [9]]]), np.array([[[2.0, -1]], [[-1, 3]]])
    scorer = AutoencoderScorer.fit(train, np.array([0, 0, 1, 1]), inward, outward)
    # Each window is 1 from its own device's reconstruction. u = (2/3, 1/4) and (1/3, 3/4).
    # G = [[5, 2], [2, 1]] and [[2, 3], [3, 9]].
    terms = np.array(
        [[-0.1 / 4, 9 / 8, 58], [-0.1, 11 / 24, 10], [-0.1 / 6.25, 35 / 24, 125], [-0.1 / 2.25, 9 / 8, 81]]
    )
    assert fused(scorer, train[0]) == (0, stats.zscore(terms).sum(1)[0])


def test_one_class_svm_has_the_boundary_of_scikit_learn():
    points, labels = np.random.default_rng(0).standard_normal((400, 2)), np.repeat([0, 1], 200)
    points[200:] += 12
    scorer = OneClassScorer.fit(points, labels, outliers=0.05)
    probes = 2 * points[:200]
    machine = OneClassSVM(gamma=scorer.gamma, nu=0.05).fit(points[:200])
    np.testing.assert_allclose(
        scorer.score(probes, 1).score, np.log(machine.score_samples(probes) / machine.offset_), atol=1e-9
    )


def test_the_fleet_ignores_the_direction_in_which_sessions_move():
    rng = np.random.default_rng(0)
    owner, layout = np.repeat([0, 1], 20), Layout((2,), np.ones(2))
    takes = Takes(owner[:, None] + [5, 0.04] * rng.standard_normal((40, 2)), owner, np.arange(40), owner)
    scorer = FleetScorer.fit(takes, Variation.fit(takes, 0.09 * np.eye(2), np.ones(2), layout, drift=0.0))
    verdict = scorer.score(np.array([[-6.0, 1, 1], [6, 0, 1], [1, 2, 1]]), np.full(3, 50))
    assert verdict.nearest[:2].tolist() == [1, 0]
    assert verdict.score[2] < 0 < verdict.score[:2].min()


@given(st.integers(0, 1000), st.floats(0.1, 100))
def test_a_likelihood_is_students_t_with_the_noise_of_its_windows(seed, weight):
    rng = np.random.default_rng(seed)
    window, session = (np.cov(rng.standard_normal((3, 9))) for _ in range(2))
    variation = Variation((3,), np.zeros(3), window, session, session, 4 * session)
    points, centre, weights = rng.standard_normal((5, 3)), rng.standard_normal((1, 3)), np.full((5, 3), weight)
    found = [axes.likelihood(points, weights, centre)[:, 0] for axes in (variation.same_radio, variation.any_radio)]
    exact = [stats.multivariate_t(centre[0], n * session + window / weight, df=9).logpdf(points) for n in (1, 5)]
    np.testing.assert_allclose(found[0] - found[1], exact[0] - exact[1], atol=1e-7)


@pytest.mark.parametrize("promise", [0.01, 0.05])
def test_p_values_from_a_few_sessions_keep_their_promise_in_new_ones(promise):
    def sessions(count):
        return (-rng.exponential(size=(count, 1)) + 0.05 * rng.standard_normal((count, 40))).ravel()

    rng, rejected = np.random.default_rng(0), []
    for _ in range(100):
        calibration, new = Calibration.fit([Trial(1, sessions(20))], sessions=20), sessions(50)
        rejected.append(np.mean(calibration.p_values(new, np.ones(len(new), np.int64)) < promise))
    assert promise / 3 < np.mean(rejected) < 2 * promise


@pytest.mark.parametrize("count", [1, 3, 16])
def test_p_values_keep_their_promise_for_any_number_of_windows(count):
    rng = np.random.default_rng(0)
    held_out = trial_decisions(rng.standard_normal((64_000, 1)), np.arange(64_000) // 64)
    calibration = Calibration.fit(Trial(n, -np.abs(mean[:, 0])) for n, _, mean in held_out)
    p_values = calibration.p_values(-np.abs(rng.standard_normal((40_000, count)).mean(1)), np.full(40_000, count))
    for promise in (0.01, 0.05, 0.3):
        assert np.mean(p_values < promise) == pytest.approx(promise, rel=0.35)


def test_p_values_go_on_falling_below_a_few_held_out_scores():
    p_values = Calibration.fit([Trial(1, np.arange(9.0))]).p_values(np.array([9.0, 4, 0, -3, -30]), np.ones(5, int))
    assert p_values[:3].tolist() == pytest.approx([1, 0.5, 0.1])
    assert 0.05 > p_values[3] > 1e-3 > p_values[4]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=60), st.integers(1, 9), st.integers(1, 20))
def test_fusion_is_the_same_in_any_batches(groups, count, batch):
    group, start = np.array(groups), np.arange(len(groups))
    fuser = Fuser(count=count)
    parts = [fuser.add(1.0 * rows[:, None], rows, group[rows], None) for rows in np.split(start, start[batch::batch])]
    found = {
        (a, b, total[0])
        for part in [*parts, fuser.finish()]
        if part
        for a, b, total in zip(part.first, part.rows, part.total, strict=True)
    }
    runs = [start[group == g][i : i + count] for g in set(groups) for i in range(0, groups.count(g), count)]
    assert found == {(run[0], len(run), run.sum()) for run in runs}

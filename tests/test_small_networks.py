"""The slim form of a network and its student: their graphs, their fit, and when they are kept."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from signals import SENSORS, STRANGER, card_frames, noise, pulse_rows, run, write_sensors

import radioprint as rp
from radioprint.evaluation.metrics import auroc
from radioprint.scoring.classifiers import SoftmaxScorer
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.export.small_graph import export_small
from radioprint.training.muon import orthogonalise
from radioprint.training.small import teaching
from radioprint.training.small.agreement import Agreement
from radioprint.training.small.lessons import alter
from radioprint.training.small.nets import FilterBank, PlainCsi, Pruned
from radioprint.training.small.pruning import prune
from radioprint.training.torch_graph import TorchGraph

QUICK = {"method": "mtpl", "steps": 60, "settings": {"batch_size": 16, "learning_rate": 0.003, "prototype_weight": 1}}
KNOWN = np.concatenate([pulse_rows(offset, 40, 900, 96) for offset in SENSORS.values()])
TRUTH = np.repeat(list(SENSORS), 40)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """With this checkpoint, the full network is trained only once."""
    return QUICK | {"checkpoint": tmp_path_factory.mktemp("small") / "checkpoint"}


@pytest.fixture(scope="module")
def slim(sensors, saved):
    return rp.train(sensors, **saved)


@pytest.fixture(scope="module")
def full(sensors, saved, slim):
    return rp.train(sensors, slim=False, **saved)


def pairs(windows):
    return torch.view_as_real(torch.from_numpy(windows))


def figures(model):
    known, strangers = (model.identify(rows, fuse=1) for rows in (KNOWN, pulse_rows(STRANGER, 40, 901, 96)))
    scores = (np.array([decision.score for decision in decisions]) for decisions in (known, strangers))
    return np.mean([decision.nearest for decision in known] == TRUTH), auroc(*scores)


@pytest.mark.parametrize(
    ("make", "width"),
    [
        (lambda: Pruned(601, 128, teaching.SLIM_WIDTHS), 601),
        (lambda: FilterBank(7, 24), 32),
        (lambda: FilterBank(7, 24), 603),
        (lambda: PlainCsi(31, 5, 16, 32, (1, 2, 2)), 31),
    ],
)
@pytest.mark.parametrize("halved", [False, True])
def test_a_small_graph_matches_torch_in_both_runtimes(make, width, halved):
    small, windows = make(), 3 * noise((9, width))
    with torch.no_grad():
        for value in small.parameters():
            value.copy_((2 * value).half())
        small(pairs(windows))
        expected = small.eval()(pairs(windows)).numpy()
    encoder = export_small(small, width, halved=halved)
    for runner in (encoder, TorchGraph(encoder.graph, "cpu")):
        np.testing.assert_allclose(runner(windows), expected, atol=2e-5 * np.abs(expected).max())


@torch.no_grad()
def test_pruning_finds_the_channels_that_matter():
    encoder, windows = ComplexEncoder(32), pairs(noise((600, 32)))
    for conv in encoder.convs[1:]:  # only 8 complex channels are read
        conv.real[:, torch.arange(64) % 8 > 0] = conv.imag[:, torch.arange(64) % 8 > 0] = 0
    for norm in encoder.norms:
        norm.momentum = 1
    encoder(windows)
    fresh = pairs(noise((100, 32), seed=1))
    expected = encoder.eval()(fresh)
    errors = [(prune(encoder, [n] * 4 + [128], windows)(fresh) - expected).square().mean() for n in (16, 8)]
    assert errors[0] < 1e-3 * expected.var(0).mean() < errors[1] / 100


def test_orthogonalising_keeps_the_directions_and_levels_their_sizes():
    left, _, right = torch.linalg.svd(torch.randn(9, 4), full_matrices=False)
    levelled = left.T @ orthogonalise(left @ torch.diag(torch.tensor([50.0, 10, 3, 1])) @ right) @ right.T
    torch.testing.assert_close(levelled, torch.eye(4), atol=0.35, rtol=0)
    torch.testing.assert_close(levelled, levelled.diag().diag(), atol=1e-3, rtol=0)


def test_altered_windows_are_new_and_of_unit_power():
    windows = pairs(noise((50, 200)))
    altered = alter(windows, torch.Generator().manual_seed(0))
    torch.testing.assert_close(altered.square().sum(2).mean(1), torch.ones(50))
    assert (altered - windows).square().mean((1, 2)).min() > 0.01


def test_agreement_allows_for_chance_and_no_more():
    truth = np.arange(1000) % 2
    teacher = 10.0 * np.eye(2)[truth]

    def with_mistakes(count):
        return Agreement.of(np.r_[10 - teacher[:count], teacher[count:]], teacher, SoftmaxScorer(2), truth)

    assert with_mistakes(9) == Agreement(1000, 0.991, 1.0, 0.003, 0.991, pytest.approx(0.036), 0.0)
    assert with_mistakes(9).holds(fall=0.005, output_error=0.1)
    assert not with_mistakes(9).holds(fall=0.005, output_error=0.03)
    assert not with_mistakes(16).holds(fall=0.005, output_error=0.1)


def test_the_slim_network_is_kept_and_as_accurate(slim, full):
    assert (slim.training["network"]["form"], full.training["network"]["form"]) == ("slim", "full")
    assert len(slim.pipeline.encoder.graph) < len(full.pipeline.encoder.graph) / 4
    assert np.all(np.array(figures(slim)) >= np.array(figures(full)) - 0.005)
    assert min(figures(full)) > 0.95


def test_the_slim_network_is_calibrated_itself(slim, full):
    assert slim.pipeline.scorer.threshold != full.pipeline.scorer.threshold
    assert 0.2 < np.mean([d.device is None for d in slim.identify(KNOWN, fuse=1, false_reject=0.5)]) < 0.8


def test_a_slim_network_that_disagrees_is_not_kept(sensors, monkeypatch, tmp_path):
    monkeypatch.setattr(teaching, "SLIM_WIDTHS", (1,) * 9)
    again = QUICK | {"checkpoint": tmp_path / "full", "steps": 16}
    model = rp.train(sensors, **again)
    assert model.training["network"]["form"] == "full"
    assert model.training["network"]["agreement"]["output_error"] > 0.1
    assert model.identify(KNOWN, fuse=1) == rp.train(sensors, slim=False, **again).identify(KNOWN, fuse=1)


def test_a_student_is_ten_times_smaller_and_as_accurate(sensors, slim, tmp_path):
    slim.save(tmp_path / "teacher.radioprint")
    result = run("train", sensors, "--distil", tmp_path / "teacher.radioprint", "--steps", 300, "-o", tmp_path / "s")
    assert result.returncode == 0, result.stderr
    student = rp.load(tmp_path / "s")
    assert (student.method, student.devices, student.training["network"]["form"]) == ("mtpl", slim.devices, "student")
    assert len(student.pipeline.encoder.graph) < len(slim.pipeline.encoder.graph) / 10
    assert np.all(np.array(figures(student)) >= np.array(figures(slim)) - 0.01)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s", "teacher.radioprint"]


def test_a_student_on_csi(cards):
    teacher = rp.train(cards, method="c2t-openmax", steps=60, slim=False, settings={"batch_size": 64})
    student = rp.train(cards, distil=teacher, steps=100)
    assert len(student.pipeline.encoder.graph) < len(teacher.pipeline.encoder.graph) / 10
    assert [student.identify(card_frames(card, 50, 900))[0].nearest for card in range(3)] == list(teacher.devices)


def test_a_poor_student_is_refused_and_leaves_nothing(sensors, slim, tmp_path, monkeypatch):
    monkeypatch.setitem(teaching.STUDENT, "iq", replace(teaching.STUDENT["iq"], learning_rate=0.0))
    with pytest.raises(rp.RadioprintError, match=r"worse than it.*more --steps than 1,"):
        rp.train(sensors, distil=slim, steps=1, checkpoint=tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_distilled(sensors, cards, slim, sensor_model, tmp_path):
    others = write_sensors(tmp_path / "others", {"attic": -0.2, "shed": 0.1}, takes=2)
    for data, options, message in [
        (sensors, {"distil": sensor_model}, "no network to distil"),
        (sensors, {"distil": slim, "method": "softmax"}, "its teacher's method and window"),
        (sensors, {"distil": slim, "window": 64}, "its teacher's method and window"),
        (sensors, {"distil": tmp_path / "none"}, "none"),
        (others, {"distil": slim}, "knows attic, cellar, garden, but the data holds attic, shed"),
        (cards, {"distil": slim}, "CSI"),
    ]:
        with pytest.raises(rp.RadioprintError, match=message):
            rp.train(data, **options)


def test_a_student_does_not_replace_its_teacher(sensors, slim, tmp_path):
    slim.save(path := tmp_path / "teacher.radioprint")
    before, result = path.read_bytes(), run("train", sensors, "--distil", path, "-o", path)
    assert (result.returncode, "also the teacher" in result.stderr, path.read_bytes()) == (1, True, before)

"""Layers, losses and exported graphs against their formulas."""

import copy
import math

import numpy as np
import pytest
import torch
from plain import plain_encoder
from signals import noise
from torch.nn import functional

import radioprint as rp
from radioprint.capture.opening import Hints
from radioprint.dataset.sources import find_sources
from radioprint.dataset.splits import validation_split
from radioprint.training import loop
from radioprint.training.augment import ChannelAugmenter, denoise
from radioprint.training.block_end import block_end
from radioprint.training.checkpoint import Checkpoint
from radioprint.training.complex_net import ComplexConv, ComplexDecoder, ComplexEncoder, ComplexUpConv
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.export import export, in_torch
from radioprint.training.feed import Feed
from radioprint.training.fitting import load_dataset
from radioprint.training.methods import METHODS
from radioprint.training.objectives import OBJECTIVES, Classify, Task, contrastive_loss, triplet_loss
from radioprint.training.recipe import Recipe
from radioprint.training.settings import Budget, make_recipe
from radioprint.training.team import Team


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stacked(signal):
    return torch.cat([signal.real, signal.imag], 1).unsqueeze(2)


def parts(layer):
    return torch.complex(layer.real, layer.imag)[:, :, 0], torch.complex(*layer.bias.chunk(2))


def test_complex_convolution_is_complex_arithmetic():
    layer, signal = ComplexConv(3, 4), torch.randn(2, 3, 9, dtype=torch.complex64)
    kernel, bias = parts(layer)
    padded = functional.pad(signal, (1, 1))
    expected = sum(torch.einsum("oi,bin->bon", kernel[..., tap], padded[..., tap : tap + 9]) for tap in range(3))
    torch.testing.assert_close(layer(stacked(signal)), stacked(expected + bias[:, None]))


@pytest.mark.parametrize("length", [9, 10])
def test_transposed_convolution_is_complex_arithmetic(length):
    layer, signal = ComplexUpConv(3, 4, length), torch.randn(2, 3, 5, dtype=torch.complex64)
    kernel, bias = parts(layer)
    expected = torch.zeros(2, 4, 12, dtype=torch.complex64)
    for tap in range(3):
        expected[..., tap : tap + 10 : 2] += torch.einsum("oi,bin->bon", kernel[..., tap], signal)
    torch.testing.assert_close(layer(stacked(signal)), stacked(expected[..., 1 : 1 + length] + bias[:, None]))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("length", [2, 9, 5000])
def test_the_end_of_a_block_has_torchs_values_and_gradients(length, pooled):
    norm, signal = torch.nn.BatchNorm2d(16).double(), torch.randn(5, 16, 1, length).double().requires_grad_()
    torch.nn.init.normal_(norm.weight), torch.nn.init.normal_(norm.bias)
    twin = copy.deepcopy(norm)
    ours = block_end(signal.clone(memory_format=torch.channels_last), norm, pooled=pooled)
    theirs = functional.max_pool2d(twin(signal.relu()), (1, 1 + pooled))
    weights = torch.randn_like(theirs)
    found, expected = (
        [
            value,
            layer.running_mean,
            layer.running_var,
            *torch.autograd.grad(value, [signal, *layer.parameters()], weights),
        ]
        for value, layer in ((ours, norm), (theirs, twin))
    )
    torch.testing.assert_close(found, expected)


@torch.no_grad()
def test_the_plain_baseline_is_the_same_network():
    ours, plain = ComplexEncoder(4800).eval(), plain_encoder()
    for conv, twin in zip(ours.convs, plain[0:36:4], strict=True):
        real, imag = conv.bias.chunk(2)
        twin.real.load_state_dict({"weight": conv.real[:, :, 0], "bias": (real + imag) / 2})
        twin.imag.load_state_dict({"weight": conv.imag[:, :, 0], "bias": (imag - real) / 2})
    weight = ours.linear.weight.unflatten(1, (9, 128)).transpose(1, 2).flatten(1)
    plain[-1].load_state_dict({"weight": weight, "bias": ours.linear.bias})
    windows = torch.randn(2, 4800, 2)
    torch.testing.assert_close(ours(windows), plain(windows.transpose(1, 2)))


@pytest.mark.parametrize(("window", "blocks"), [(32, 5), (97, 6), (600, 9), (4800, 9)])
def test_shapes(window, blocks):
    encoder = ComplexEncoder(window)
    assert len(encoder.convs) == blocks
    assert ComplexDecoder(128, window)(encoder(torch.randn(2, window, 2))).shape == (2, window, 2)


def test_deepcrf_has_the_published_sizes():
    encoder = DeepCrfEncoder(52)
    block = 3 * (64 * 16 + 16) + (16 * 16 * 3 + 16) + (16 * 16 * 5 + 16) + (64 * 16 + 16)
    expected = (64 * 3 + 64) + (64 * 64 * 3 * 2 + 64) + 2 * block + (1664 * 52 + 52)
    assert sum(value.numel() for value in encoder.parameters()) == expected


@pytest.mark.parametrize(
    ("kind", "width", "awkward"),
    [
        ("iq", 4800, False),
        ("iq", 600, True),
        ("iq", 97, True),
        ("iq", 32, False),
        ("csi", 52, False),
        ("csi", 31, False),
    ],
)
def test_the_exported_graph_matches_torch(kind, width, awkward):
    encoder, features = (ComplexEncoder(width), 128) if kind == "iq" else (DeepCrfEncoder(width), 52)
    objective = Classify(encoder, Task(kind, width, features, 4), Recipe(reconstruction_weight=1))
    windows = noise((11, width))
    with torch.no_grad():
        for name, value in objective.named_parameters():
            if name.endswith("bias"):
                value.normal_(0, 0.2)
            elif awkward and ".norms." in name:  # a negative scale turns a maximum into a minimum
                value.normal_()
        for module in objective.modules():
            module.momentum = 1
        objective(torch.view_as_real(torch.from_numpy(windows)), torch.zeros(11, dtype=torch.long))
    objective.eval()
    for output in ("features", "logits and error"):
        expected = in_torch(objective, output)(windows)
        np.testing.assert_allclose(export(objective, output)(windows), expected, atol=2e-4 * np.abs(expected).max())


def test_contrastive_loss_equals_a_loop_over_its_formula():
    features, labels = functional.normalize(torch.randn(9, 5, dtype=torch.float64)), [0, 1, 0, 2, 1, 0, 1, 1, 3]
    losses = []
    for anchor in range(9):
        weights = {other: math.exp(features[anchor] @ features[other] / 0.07) for other in range(9) if other != anchor}
        if positives := [other for other in weights if labels[other] == labels[anchor]]:
            losses.append(np.mean([-math.log(weights[p] / sum(weights.values())) for p in positives]))
    assert contrastive_loss(features, torch.tensor(labels), 0.07).item() == pytest.approx(np.mean(losses))


def test_triplet_loss():
    # Both anchors are 2 from each other. The negative is 0.8 from one and 0.4 from the other, and has no positive.
    features = torch.tensor([[1.0, 0], [0, 1], [0.6, 0.8]])
    assert triplet_loss(features, torch.tensor([0, 0, 1]), 0.1).item() == pytest.approx((1.3 + 1.7) / 2)
    assert triplet_loss(torch.tensor([[1.0, 0], [1, 0], [0, 1]]), torch.tensor([0, 0, 1]), 0.1).item() == 0


def worked(method, **values):
    """The method's loss on one window (3, -1) of device 0, whose embedding is the window itself."""
    row = METHODS[method]
    recipe = make_recipe("csi", row, dict(row.settings, code_size=1), Budget())
    objective = OBJECTIVES[recipe.objective](torch.nn.Flatten(), Task("csi", 1, 2, 2), recipe)
    with torch.no_grad():
        for name, value in objective.named_parameters():
            value.copy_(torch.tensor(values.get(name, 0.0)))
    return objective(torch.tensor([[[3.0, -1.0]]]), torch.tensor([0])).item()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        # Equal logits give a cross-entropy of ln 2. The prototype is 2² + 1² away. The decoder gives 0.
        ("softmax", math.log(2)),
        ("openmax", math.log(2)),
        ("mtpl", math.log(2) + 0.05 * 5 + 0.1 * (9 + 1) / 2),
        ("c2t-openmax", math.log(2) + METHODS["c2t-openmax"].settings["centre_weight"] * 5 / 2),
        ("mlosr", 0.5 * math.log(2) + 0.5 * (3 + 1) / 2),
        ("sr2cnn", math.log(2) + 0.03 * 5 / 2 + 10 * (9 + 1) / 2),
    ],
)
def test_weighted_losses(method, expected):
    assert worked(method, prototypes=[[1.0, 0], [9, 9]]) == pytest.approx(expected)


def test_arpl_loss():
    # e = (2.5, 6.5), z · P = (3, -1), so v = (-0.5, 7.5).
    expected = math.log(1 + math.exp(8)) + 0.1 * (2.5 - 0.5 + 1)
    assert worked("arpl", points=[[1.0, 0], [0, 1]], radius=0.5) == pytest.approx(expected)


def test_cssr_loss():
    # Device 0 rebuilds (2 tanh 3, 0), and device 1 rebuilds nothing.
    logits = -0.1 * (3 - 2 * math.tanh(3) + 1), -0.1 * 4
    found = worked("cssr", encoders=[[[1.0], [0]], [[0], [0]]], decoders=[[[2.0, 0]], [[0, 0]]])
    assert found == pytest.approx(math.log(1 + math.exp(logits[1] - logits[0])))


@pytest.fixture(scope="module")
def card_data(cards):
    return load_dataset(find_sources(str(cards), Hints()), None, "cards")


def test_augmentation_keeps_the_radio_and_changes_the_room(card_data):
    rows = np.arange(len(card_data.device))
    means, labels = denoise(card_data, rows)
    assert np.bincount(labels).tolist() == [8, 8, 8]
    assert np.abs(means[0] - means[1]).mean() < np.abs(card_data.values[0] - card_data.values[1]).mean() / 4
    frames, drawn = ChannelAugmenter(card_data, rows, torch.device("cpu"), 0).draw(
        600, torch.Generator().manual_seed(0)
    )
    csi = torch.view_as_complex(frames).numpy()
    np.testing.assert_allclose(np.mean(np.abs(csi) ** 2, axis=1), 1, rtol=1e-4)
    assert np.abs(csi).std(0).mean() > 0.2
    ripples = [np.diff(np.log(np.abs(values)), 2) for values in (csi, means)]
    assert np.mean(labels[np.argmax(ripples[0] @ ripples[1].T, axis=1)] == drawn.numpy()) > 0.8


def test_the_loop_keeps_the_state_of_least_validation_loss(card_data):
    class Drifting(Classify):
        """Training only ever raises its weight, and validation is best at 0.3."""

        def forward(self, windows, labels):
            weight = self.prototypes[0, 0]
            return -weight if self.training else (weight - 0.3) ** 2

    objective = Drifting(torch.nn.Flatten(), Task("csi", 52, 2, 3), Recipe(batch_size=10_000, patience=4))
    torch.nn.init.zeros_(objective.prototypes)
    feed = Feed(card_data, validation_split(card_data), team := Team(torch.device("cpu")), augment=False, seed=0)
    assert loop.run_stage("Test", objective, feed, Checkpoint(None, {}, team), learning_rate=0.1, steps=None) == 3 + 4
    assert objective.prototypes[0, 0].item() == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize("method", ["mtpl", "c2t-openmax"])
def test_training_in_bfloat16(method, sensors, cards, monkeypatch):
    monkeypatch.setattr(loop, "has_bfloat16", lambda device: True)
    data, steps = (sensors, 8) if method == "mtpl" else (cards, 50)
    model = rp.train(data, method=method, steps=steps, device="cpu", settings={"batch_size": 16})
    assert np.mean([decision.nearest in decision.file for decision in model.identify(data)]) > 0.6

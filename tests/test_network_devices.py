"""Where a network runs, and what its graph may hold. What is written for a GPU is also run on the CPU."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, external_data_helper, helper
from signals import noise

import radioprint as rp
from radioprint.model.graph_check import check_graph
from radioprint.model.network import NetworkEncoder
from radioprint.training import loop
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.export import export
from radioprint.training.objectives import OBJECTIVES, Classify, Contrastive, Task
from radioprint.training.recipe import Recipe
from radioprint.training.torch_graph import TorchGraph

MODELS = Path(__file__).parent / "models"
MEMBER = "encoder.graph.onnx"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def objective(kind, width, build=Classify):
    torch.manual_seed(0)
    encoder, features = (ComplexEncoder(width), 128) if kind == "iq" else (DeepCrfEncoder(width), 52)
    return build(encoder, Task(kind, width, features, 4), Recipe(reconstruction_weight=1))


def assert_same_outputs(encoder, width, device):
    expected = encoder(windows := noise((5, width)))
    np.testing.assert_allclose(TorchGraph(encoder.graph, device)(windows), expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kind", "width"), [("iq", 97), ("csi", 31)])
def test_torch_runs_a_graph_as_onnx_runtime_does(kind, width, device):
    network = objective(kind, width).eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.normal_(module.weight)
    assert_same_outputs(export(network, "logits and error"), width, device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["mtpl", "c2t-openmax"])
def test_torch_runs_the_graphs_of_format_1(method, device):
    pipeline = rp.load(MODELS / f"format1-{method}.radioprint").pipeline
    assert_same_outputs(pipeline.encoder, pipeline.front_end.width, device)


@pytest.mark.parametrize(
    ("kind", "build"), [("iq", Classify), ("csi", Contrastive), *(("csi", build) for build in OBJECTIVES.values())]
)
def test_a_training_step_is_one_graph(kind, build):
    """A break would split the CUDA graph."""
    torch.compiler.reset()
    network, batch = objective(kind, 8, build), (torch.randn(6, 8, 2), torch.arange(6) % 3)
    losses = []
    for step in (network, torch.compile(network, backend="eager", fullgraph=True)):
        torch.manual_seed(1)
        losses.append(step(*batch))
    torch.testing.assert_close(*losses)


@needs_gpu
@pytest.mark.parametrize("method", ["mtpl", "c2t-openmax"])
def test_compiled_training_and_the_same_decisions_on_a_gpu(method, sensors, cards, monkeypatch):
    monkeypatch.setattr(loop, "_WORTH_COMPILING", 1)
    data = sensors if method == "mtpl" else cards
    model = rp.train(data, method=method, steps=100, device="cuda", settings={"batch_size": 64})
    on_cpu, on_gpu = (model.identify(data, device=device) for device in ("cpu", "cuda"))
    assert all(decision.nearest in decision.file for decision in on_cpu)
    assert [(d.device, d.nearest) for d in on_gpu] == [(d.device, d.nearest) for d in on_cpu]
    assert [d.score for d in on_gpu] == pytest.approx([d.score for d in on_cpu], rel=1e-3)


def test_a_device_that_is_not_there(sensors, monkeypatch):
    encoder = rp.load(MODELS / "format1-mtpl.radioprint").pipeline.encoder
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert encoder.on("cpu") is encoder
    for ask in (encoder.on, lambda device: rp.train(sensors, method="mtpl", device=device)):
        with pytest.raises(rp.RadioprintError, match=r"finds no GPU\. Use --device cpu"):
            ask("cuda")
        with pytest.raises(rp.RadioprintError, match="no device 'tpu'"):
            ask("tpu")
    monkeypatch.delitem(sys.modules, "radioprint.training.torch_graph")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rp.RadioprintError, match="needs the package torch"):
        encoder.on("cuda")


def outside(tensor):
    """Move a tensor's values to a file in the working folder."""
    Path("weights.bin").write_bytes(tensor.raw_data)
    external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return tensor


def spare():
    return outside(helper.make_tensor("spare", TensorProto.FLOAT, [1], bytes(4), raw=True))


def add_node(model, *arguments, **options):
    model.graph.node.append(helper.make_node(*arguments, [], ["unused"], **options))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: outside(max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))),
        lambda model: add_node(model, "Constant", value=spare()),
        lambda model: add_node(model, "If", then_branch=helper.make_graph([], "inner", [], [], [spare()])),
        lambda model: add_node(model, "EPContext", domain="com.microsoft", ep_cache_context="weights.bin"),
        lambda model: model.graph.sparse_initializer.add().values.CopyFrom(spare()),
        lambda model: model.functions.add(name="inner"),
    ],
)
def test_a_model_whose_graph_names_another_file_is_refused(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(MODELS / "format1-mtpl.radioprint") as source, zipfile.ZipFile("lab.radioprint", "w") as copy:
        change(model := onnx.load_model_from_string(source.read(MEMBER)))
        for name in source.namelist():
            copy.writestr(name, model.SerializeToString() if name == MEMBER else source.read(name))
    with pytest.raises(rp.RadioprintError, match=r"lab\.radioprint: .*refer to other files"):
        rp.load("lab.radioprint")


@given(st.integers(1, 40))
def test_a_graph_that_is_cut_off_is_refused(missing):
    model = helper.make_model(helper.make_graph([helper.make_node("Relu", ["x" * 50], ["y"])], "g", [], []))
    model.ClearField("opset_import")
    check_graph(model.SerializeToString())
    with pytest.raises(ValueError, match="not an ONNX graph"):
        NetworkEncoder(model.SerializeToString()[:-missing])

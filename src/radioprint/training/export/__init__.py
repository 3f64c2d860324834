"""Trained networks as ONNX graphs, laid out for speed on a CPU."""

from radioprint.model.network import NetworkEncoder
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.export.complex_graph import add_complex_encoder
from radioprint.training.export.deepcrf_graph import add_deepcrf_encoder
from radioprint.training.export.graph import Graph
from radioprint.training.objectives import Classify, Objective


def export(objective: Objective, width: int, output: str) -> NetworkEncoder:
    """The part of a network that a scorer needs: its "features" or its "logits"."""
    graph, encoder = Graph(width), objective.encoder
    if isinstance(encoder, ComplexEncoder):
        value = add_complex_encoder(graph, encoder)
    else:
        assert isinstance(encoder, DeepCrfEncoder)
        value = add_deepcrf_encoder(graph, encoder)
    if output == "logits":
        assert isinstance(objective, Classify)
        value = graph.sequence(value, objective.classifier)
    return NetworkEncoder(graph.finish(value))

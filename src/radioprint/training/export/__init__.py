"""Trained networks as ONNX graphs, laid out for speed on a CPU."""

import torch
from torch import nn

from radioprint.capture.recording import Samples
from radioprint.model.network import NetworkEncoder
from radioprint.model.pipeline import Encoder
from radioprint.scoring.tails import Floats
from radioprint.training.complex_net import ComplexDecoder, ComplexEncoder
from radioprint.training.deepcrf_net import DeepCrfEncoder
from radioprint.training.export.complex_graph import add_complex_decoder, add_complex_encoder
from radioprint.training.export.deepcrf_graph import add_deepcrf_encoder
from radioprint.training.export.graph import INPUT, Graph
from radioprint.training.objectives import Classify, Objective


def export(objective: Objective, output: str) -> Encoder:
    """What a scorer needs of a network: its "features", its "logits", or its "logits and error" of reconstruction.

    A researcher's own encoder stays in torch.
    """
    graph, encoder = Graph(objective.task.width), objective.encoder
    if type(encoder) is ComplexEncoder:
        value = features = add_complex_encoder(graph, encoder)
    elif type(encoder) is DeepCrfEncoder:
        value = features = add_deepcrf_encoder(graph, encoder)
    else:
        return in_torch(objective, output)
    if isinstance(objective, Classify) and output != "features":
        value = graph.sequence(features, objective.classifier)
        if output == "logits and error":
            value = graph.op("Concat", value, _error(graph, features, objective.decoder), axis=1)
    return NetworkEncoder(graph.finish(value))


def _error(graph: Graph, features: str, decoder: nn.Module | None) -> str:
    if isinstance(decoder, ComplexDecoder):
        rebuilt = add_complex_decoder(graph, features, decoder)
    else:
        assert isinstance(decoder, nn.Sequential)
        rebuilt = graph.sequence(features, decoder)
    difference = graph.op("Sub", graph.op("Flatten", rebuilt), graph.op("Flatten", INPUT))
    return graph.op("ReduceMean", graph.op("Abs", difference), [1])


def in_torch(objective: Objective, output: str) -> Encoder:
    """The same outputs as `export` gives, from the network itself."""

    @torch.inference_mode()
    def encode(windows: Samples) -> Floats:
        pairs = torch.view_as_real(torch.tensor(windows))
        value = features = objective.encoder(pairs)
        if isinstance(objective, Classify) and output != "features":
            value = objective.classifier(features)
            if objective.decoder is not None and output == "logits and error":
                error = (objective.decoder(features).flatten(1) - pairs.flatten(1)).abs().mean(1)
                value = torch.column_stack([value, error])
        return value.double().numpy()

    return encode

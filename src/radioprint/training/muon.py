"""Muon, an optimiser whose steps are the momentum made orthogonal. Small networks follow a teacher sooner with it.

Torch's own takes only matrices, and works in bfloat16, which many processors must emulate.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_ADAM_SIZE = 0.2  # the usual RMS of one of Adam's steps, so that the same learning rates suit


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            ahead = weights.grad.lerp(momentum.lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM).reshape(len(weights), -1)
            size = group["lr"] * _ADAM_SIZE * math.sqrt(max(ahead.shape))
            weights.sub_(orthogonalise(ahead).reshape(weights.shape), alpha=size)

"""A researcher's own encoder or scorer, as a method of a study."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radioprint.errors import RadioprintError
from radioprint.scoring.scorer import Labels, Scorer, Verdict, best
from radioprint.scoring.tails import Floats
from radioprint.training.methods import Embedded, Method, Settings, find_method

ScoreFunction = Callable[[Floats], Floats]


@dataclass(frozen=True)
class CustomMethod:
    """A published method with its encoder, its scorer or both replaced, for `radioprint.compare`."""

    name: str
    encoder: Callable[[int], Any] | None = None
    """Takes the number of samples or subcarriers, and builds a torch module from (batch, that, 2) to (batch, any)."""
    scorer: Callable[[Floats, Labels], ScoreFunction] | None = None
    """Takes the training embeddings and their device numbers, and returns a function from embeddings (n, features)
    to scores (n, devices), higher for a better match."""
    base: str = "softmax"
    """The method that supplies the objective, and whichever part is not given."""

    def row(self) -> Method:
        row = find_method(self.base)
        if row.scorer is None:
            raise RadioprintError(f"{self.name}: {self.base} has no network to build on. Use another base.")
        row = replace(row, fixed={**row.fixed, "encoder": self.encoder})
        return row if self.scorer is None else replace(row, scorer=self._fit, output="features")

    def _fit(self, data: Embedded, settings: Settings) -> Scorer:
        assert self.scorer is not None
        return _FunctionScorer(self.scorer(data.values, data.labels), len(data.devices))


@dataclass(frozen=True)
class _FunctionScorer(Scorer):
    function: ScoreFunction
    devices: int

    @property
    def device_count(self) -> int:
        return self.devices

    def score(self, mean: Floats, counts: Labels) -> Verdict:
        scores = np.asarray(self.function(mean), np.float64)
        if scores.shape != (len(mean), self.devices) or not np.isfinite(scores).all():
            raise RadioprintError(f"The scorer must give finite scores of shape {len(mean), self.devices}.")
        return best(scores)

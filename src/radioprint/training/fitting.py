"""From labelled captures to calibrated pipelines."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from radioprint.dataset.labels import Source
from radioprint.dataset.store import Dataset, read_dataset, trainable
from radioprint.dataset.survey import choose_front_end
from radioprint.dataset.thinning import Quota
from radioprint.model.parallel import one_blas_thread
from radioprint.model.pipeline import Pipeline
from radioprint.scoring.strangers import stranger_radius
from radioprint.signal.front_end import FrontEnd
from radioprint.training.auto import fit_auto
from radioprint.training.forecast import Forecast
from radioprint.training.job import Job
from radioprint.training.methods import Embedded, Method, Settings
from radioprint.training.settings import Budget

if TYPE_CHECKING:
    from radioprint.training.network_fit import NetworkFitter


def load_dataset(
    sources: Sequence[Source],
    window: int | None,
    name: str,
    front_end: FrontEnd | None = None,
    quota: Quota | None = None,
) -> Dataset:
    """Settle the input from these sources alone, unless a teacher's is given, and read them."""
    with one_blas_thread():
        return trainable(read_dataset(sources, front_end or choose_front_end(sources, window), quota), name)


class Fitted(NamedTuple):
    pipeline: Pipeline
    seconds: float
    """What the training would have taken alone, also where it was shared."""
    embedded: Embedded | None = None
    network: dict[str, Any] | None = None
    """Which form of the network was kept, and why."""
    forecast: Forecast | None = None


class Trainer:
    """Fits any number of methods to one data set. Those that differ only in their scorer share a network."""

    def __init__(self, dataset: Dataset, budget: Budget, device: str | None, job: Job | None = None) -> None:
        self.dataset, self._budget, self._device, self._job = dataset, budget, device, job or Job()

    @cached_property
    def _networks(self) -> "NetworkFitter":
        from radioprint.training.network_fit import NetworkFitter

        return NetworkFitter(self.dataset, self._budget, self._device, self._job)

    def fit(self, method: Method, settings: Settings) -> Fitted:
        if method.scorer is not None:
            pipeline, seconds, embedded, network = self._networks.fit(method, settings)
            radius = stranger_radius(pipeline.scorer.evidence(embedded.values), embedded.labels)
            return Fitted(replace(pipeline, radius=radius), seconds, embedded, network)
        began = time.perf_counter()
        with one_blas_thread():
            pipeline, forecast = fit_auto(self.dataset, settings, self._budget.seed)
        return Fitted(pipeline, time.perf_counter() - began, forecast=forecast)

"""From a data set to the calibrated pipeline of a method that has a network."""

import time
from typing import Any

import numpy as np

from radioprint.dataset.splits import validation_split
from radioprint.dataset.store import Dataset
from radioprint.errors import RadioprintError
from radioprint.model.parallel import one_blas_thread
from radioprint.model.pipeline import Pipeline, embed
from radioprint.scoring.calibration import Calibration, Trial, trial_decisions
from radioprint.training.export import export
from radioprint.training.job import Job
from radioprint.training.methods import Embedded, Method, Settings
from radioprint.training.networks import Networks
from radioprint.training.settings import Budget, make_recipe

_MOST_SAMPLES = 1 << 25  # that a network encodes to fit its scorer, and again to calibrate it
_MOST_WINDOWS = 1 << 14


class NetworkFitter:
    def __init__(self, dataset: Dataset, budget: Budget, device: str | None, job: Job) -> None:
        self.dataset, self._budget, self._device = dataset, budget, device
        self._networks: Networks | None = None

    def fit(self, method: Method, settings: Settings) -> tuple[Pipeline, float, Embedded, dict[str, Any]]:
        assert method.scorer is not None
        dataset, front_end = self.dataset, self.dataset.front_end
        recipe = make_recipe(front_end.kind, method, settings, self._budget)
        training, validation = split = validation_split(dataset)
        self._networks = self._networks or Networks(dataset, split, recipe, self._device)
        trained = self._networks.train(recipe)

        began, encoder = time.perf_counter(), export(trained.objective, method.output)
        most = max(64 * len(dataset.devices), min(_MOST_WINDOWS, _MOST_SAMPLES // front_end.width))
        rows = dataset.sample(training, most)
        values, labels = embed(encoder, dataset.batches(rows)), dataset.device[rows]
        if not np.isfinite(values).all():
            raise RadioprintError("Training diverged: the network's output is not a number. Lower the learning_rate.")
        if method.scores_augmented and recipe.augment:
            drawn, drawn_labels = self._networks.augmented(len(rows), recipe.seed)
            values = np.concatenate([values, embed(encoder, np.array_split(drawn, 1 + len(drawn) // 1024))])
            labels = np.concatenate([labels, drawn_labels])
        embedded = Embedded(values, labels, dataset.devices, trained.heads())
        rows = dataset.sample(validation, most, together=256)
        with one_blas_thread():
            scorer = method.scorer(embedded, settings)
            trials = trial_decisions(scorer.evidence(embed(encoder, dataset.batches(rows))), dataset.run[rows])
            calibration = Calibration.fit(Trial.of(scorer, count, mean) for count, _, mean in trials)
        pipeline = Pipeline(front_end=front_end, encoder=encoder, scorer=scorer, calibration=calibration)
        return pipeline, trained.seconds + time.perf_counter() - began, embedded, {}

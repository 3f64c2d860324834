"""From a data set to the calibrated pipeline of a method that has a network."""

import hashlib
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from radioprint.dataset.splits import validation_split
from radioprint.dataset.store import Dataset
from radioprint.errors import RadioprintError
from radioprint.model.network import NetworkEncoder
from radioprint.model.parallel import one_blas_thread
from radioprint.model.pipeline import Encoder, Pipeline, embed
from radioprint.scoring.calibration import Calibration, Trial, trial_decisions
from radioprint.scoring.tails import Floats
from radioprint.training.checkpoint import Checkpoint, fingerprint
from radioprint.training.export import export
from radioprint.training.feed import Feed
from radioprint.training.job import Job, check_radios
from radioprint.training.methods import Embedded, Method, Settings
from radioprint.training.networks import Networks, Trained
from radioprint.training.recipe import FOR_KIND
from radioprint.training.settings import Budget, make_recipe
from radioprint.training.small.agreement import Agreement
from radioprint.training.small.teaching import SLIM, STUDENT, Form, School
from radioprint.training.team import Team, pick_device

log = logging.getLogger(__name__)

_MOST_SAMPLES = 1 << 25  # that a network encodes to fit its scorer, and again to calibrate it
_MOST_WINDOWS = 1 << 14


@dataclass(frozen=True)
class _Calibrated:
    pipeline: Pipeline
    embedded: Embedded
    held_out: Floats
    """The network's outputs for the validation windows."""


class NetworkFitter:
    """Trains on four fifths of a data set. The scorer is fitted to the same windows and calibrated on the rest, both
    through the exported graph of whichever form of the network is kept."""

    def __init__(self, dataset: Dataset, budget: Budget, device: str | None, job: Job) -> None:
        self._dataset, self._budget, self._job, self._kind = dataset, budget, job, dataset.front_end.kind
        team = Team.join(pick_device(device)) if job.shared else Team(pick_device(device))
        self._training, validation = split = validation_split(dataset)
        most = max(64 * len(dataset.devices), min(_MOST_WINDOWS, _MOST_SAMPLES // dataset.front_end.width))
        self._fitted_to, self._held_out = dataset.sample(split[0], most), dataset.sample(validation, most, together=256)
        self._feed = Feed(dataset, split, team, augment=FOR_KIND[self._kind].augment, seed=budget.seed)
        self._networks = Networks(dataset, self._feed)

    def fit(self, method: Method, settings: Settings) -> tuple[Pipeline, float, Embedded, dict[str, Any]]:
        """Also returns the seconds that it would have taken alone, and a record of the form that was kept."""
        checkpoint = Checkpoint(self._job.checkpoint, self._identity(settings), self._feed.team)
        school, began = School(self._dataset, self._training, self._feed, checkpoint), time.perf_counter()
        small: Encoder | None = None
        record: dict[str, Any] = {"form": "full"}
        if teacher := self._job.teacher:
            name = check_radios(teacher, self._dataset.devices)
            kept = self._calibrate(teacher.pipeline.encoder, vars(teacher.pipeline.scorer), method, settings)
            small, agreement = self._distil(school, name, kept)
            record = {"form": "student", "agreement": asdict(agreement)}
        else:
            trained = self._networks.train(make_recipe(self._kind, method, settings, self._budget), checkpoint)
            began = time.perf_counter() - trained.seconds
            kept = self._calibrate(export(trained.objective, method.output), trained.heads(), method, settings)
            if self._job.slim:
                small, agreement = self._slim(school, trained, kept)
                record = {"form": "slim" if small else "full", "agreement": asdict(agreement)}
        if small:
            kept = self._calibrate(small, kept.embedded.learned, method, settings)
        return kept.pipeline, time.perf_counter() - began, kept.embedded, record

    def _slim(self, school: School, trained: Trained, full: _Calibrated) -> tuple[Encoder | None, Agreement]:
        """It is shown up to twice as many windows as the full network was, so it adds a bounded share to the time."""
        form = SLIM[self._kind]
        seen = trained.steps * min(trained.objective.recipe.batch_size, len(self._training))
        steps = min(form.most_steps, math.ceil(2 * seen / form.batch_size))
        slim, agreement = self._teach(school, form, steps, full, trained.objective.encoder)
        log.info("The slim network is %s: %s.", "kept" if slim else "not kept, so the model is slower", agreement)
        return slim, agreement

    def _distil(self, school: School, name: str, teacher: _Calibrated) -> tuple[Encoder, Agreement]:
        form, budget = STUDENT[self._kind], self._budget
        per_epoch = math.ceil(len(self._training) / form.batch_size)
        steps = min(filter(None, [budget.steps, budget.epochs and budget.epochs * per_epoch]), default=form.most_steps)
        student, agreement = self._teach(school, form, steps, teacher)
        if student is None:
            school.checkpoint.discard()
            raise RadioprintError(
                f"{name}: its student is worse than it, and is not kept: {agreement}. "
                f"Give more --steps than {steps}, or use the model as it is."
            )
        log.info("The student is kept: %s.", agreement)
        return student, agreement

    def _teach(
        self, school: School, form: Form, steps: int, teacher: _Calibrated, trained: object = None
    ) -> tuple[Encoder | None, Agreement]:
        """A small network, unless it disagrees with its teacher."""
        pipeline, rows = teacher.pipeline, self._held_out
        small = school.teach(form, pipeline.encoder, teacher.embedded, steps, self._budget.seed, trained)
        outputs = embed(small, self._dataset.batches(rows))
        agreement = Agreement.of(outputs, teacher.held_out, pipeline.scorer, self._dataset.device[rows])
        agrees = self._feed.team.leaders(form.accepts(agreement))
        return small if agrees else None, agreement

    def _calibrate(
        self, encoder: Encoder, learned: Mapping[str, Floats], method: Method, settings: Settings
    ) -> _Calibrated:
        assert method.scorer is not None
        dataset, rows = self._dataset, self._fitted_to
        values, labels = embed(encoder, dataset.batches(rows)), dataset.device[rows]
        if not np.isfinite(values).all():
            raise RadioprintError("Training diverged: the network's output is not a number. Lower the learning_rate.")
        if method.scores_augmented and self._feed.augmenter:
            drawn, drawn_labels = self._networks.augmented(len(rows), self._budget.seed)
            values = np.concatenate([values, embed(encoder, np.array_split(drawn, 1 + len(drawn) // 1024))])
            labels = np.concatenate([labels, drawn_labels])
        embedded, outputs = (
            Embedded(values, labels, dataset.devices, learned),
            embed(encoder, dataset.batches(self._held_out)),
        )
        with one_blas_thread():
            scorer = method.scorer(embedded, settings)
            trials = trial_decisions(scorer.evidence(outputs), dataset.run[self._held_out])
            calibration = Calibration.fit(Trial.of(scorer, count, mean) for count, _, mean in trials)
        pipeline = Pipeline(front_end=dataset.front_end, encoder=encoder, scorer=scorer, calibration=calibration)
        return _Calibrated(pipeline, embedded, outputs)

    def _identity(self, settings: Settings) -> dict[str, Any]:
        """What a checkpoint must have in common with this training, and every process with the first."""
        if not (self._job.checkpoint or self._job.shared):
            return {}
        identity = {"method": sorted(settings), "data": fingerprint(self._dataset), **settings, **asdict(self._budget)}
        if self._job.teacher:
            encoder = self._job.teacher.pipeline.encoder
            assert isinstance(encoder, NetworkEncoder)
            identity["teacher"] = hashlib.sha256(encoder.graph).hexdigest()
        return identity

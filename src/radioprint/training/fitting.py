"""From a data set to a calibrated pipeline."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from radioprint.capture.recording import Samples
from radioprint.dataset.splits import UNUSED, assign_folds, validation_split
from radioprint.dataset.store import Dataset, Rows, number_runs, places_within
from radioprint.model.parallel import map_ahead
from radioprint.model.pipeline import Encoder, Pipeline
from radioprint.scoring.calibration import Calibration, trial_decisions
from radioprint.scoring.plda import PldaScorer, drift_covariance
from radioprint.scoring.scorer import Labels, Scorer
from radioprint.scoring.tails import Floats
from radioprint.signal.csi_features import CsiResidual
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.iq_features import IqFeatures
from radioprint.training.methods import Embedded, Method, Settings
from radioprint.training.recipe import Recipe

_MOST_SAMPLES = 1 << 26  # that a network encodes to fit its scorer, and again to calibrate it
_MOST_WINDOWS = 1 << 16
_PRIOR_SESSIONS = 2
_STRETCH = 50  # windows
_DRIFTED = 512  # at least this many trial decisions get a random drift


class Trial(NamedTuple):
    """Decisions on held-out windows of known radios."""

    count: int
    ranks: Floats


def embed(encoder: Encoder, batches: Iterable[Samples]) -> Floats:
    return np.concatenate(list(map_ahead(encoder, batches)))


def calibrate(trials: Iterable[Trial]) -> Calibration:
    ranks = defaultdict(list)
    for trial in trials:
        ranks[trial.count].append(trial.ranks)
    return Calibration.fit({count: np.concatenate(parts) for count, parts in ranks.items()})


def _trial(scorer: Scorer, count: int, mean: Floats) -> Trial:
    return Trial(count, scorer.score(mean, np.full(len(mean), count)).rank)


def fit_network(dataset: Dataset, method: Method, settings: Settings, recipe: Recipe, device: str | None) -> Pipeline:
    """Train on four fifths, fit the scorer to the same, and calibrate on the rest, all as the export will run."""
    from radioprint.training.networks import train_network

    training, validation = split = validation_split(dataset)
    trained = train_network(dataset, split, recipe, device)
    encoder = trained.export(method.output)
    most = min(_MOST_WINDOWS, _MOST_SAMPLES // dataset.front_end.width)
    rows = dataset.sample(training, most)
    values, labels = embed(encoder, dataset.batches(rows)), dataset.device[rows]
    if method.scores_augmented and recipe.augment:
        drawn, drawn_labels = trained.augmented(len(rows))
        values, labels = np.concatenate([values, encoder(drawn)]), np.concatenate([labels, drawn_labels])
    assert method.scorer is not None
    scorer = method.scorer(Embedded(values, labels, dataset.devices, trained.heads()), settings)

    rows = dataset.sample(validation, most, together=256)
    evidence = scorer.evidence(embed(encoder, dataset.batches(rows)))
    trials = (_trial(scorer, count, mean) for count, _, mean in trial_decisions(evidence, dataset.run[rows]))
    return Pipeline(front_end=dataset.front_end, encoder=encoder, scorer=scorer, calibration=calibrate(trials))


def fit_auto(dataset: Dataset, settings: Settings, seed: int) -> Pipeline:
    """Fit to everything, and calibrate on each fold in turn with a scorer that has not seen it."""
    front_end, rows = dataset.front_end, np.flatnonzero(dataset.device >= 0)
    encoder: IqFeatures | CsiResidual
    if isinstance(front_end, IqFrontEnd):
        encoder = IqFeatures.fit(dataset.values[dataset.sample(rows, 256)], front_end.traits)
    else:
        encoder = CsiResidual.fit(front_end.subcarriers, settings["terms"])
    rows = dataset.sample(rows, 4096 * len(dataset.devices), together=256)
    embeddings, labels = embed(encoder, dataset.batches(rows)), dataset.device[rows]
    stretches, fold = _stretches(dataset, rows), assign_folds(dataset, by_session=True)[rows]

    sessions = np.bincount(np.unique(np.stack([labels, dataset.session[rows]]), axis=1)[0])
    # The assumed drift gives way as the data shows the real one.
    drift = settings["drift"] * encoder.exposure
    assumed = drift * np.sqrt(_PRIOR_SESSIONS / (_PRIOR_SESSIONS + (sessions - 1).sum()))

    def fit(chosen: Rows) -> PldaScorer:
        return PldaScorer.fit(
            embeddings[chosen],
            labels[chosen],
            number_runs(stretches[chosen]),
            drift=assumed,
        )

    # A radio heard in one session has shown no drift, so its trial decisions are given some.
    one_session = sessions == 1
    rng, trials = np.random.default_rng(seed), []
    for number in np.unique(fold[fold != UNUSED]):
        held_out = np.flatnonzero(fold == number)
        scorer = fit(np.flatnonzero((fold != number) & (fold != UNUSED)))
        moves = drift_covariance(scorer.radio, drift)
        for count, first, mean in trial_decisions(embeddings[held_out], dataset.run[rows[held_out]]):
            trials.append(_trial(scorer, count, _drifted(mean, one_session[labels[held_out[first]]], moves, rng)))
    scorer = fit(np.arange(len(rows)))
    return Pipeline(front_end=front_end, encoder=encoder, scorer=scorer, calibration=calibrate(trials))


def _stretches(dataset: Dataset, rows: Rows) -> Labels:
    """Numbers runs of about 50 consecutive windows of one device in one recording."""
    series = number_runs(dataset.recording[rows], dataset.device[rows])
    sizes = np.bincount(series)[series]
    return number_runs(series, places_within(series) * np.maximum(1, sizes // _STRETCH) // sizes)


def _drifted(mean: Floats, chosen: np.typing.NDArray[np.bool_], drift: Floats, rng: np.random.Generator) -> Floats:
    if not chosen.any():
        return mean
    repeats = -(-_DRIFTED // len(mean))
    mean, chosen = np.tile(mean, (repeats, 1)), np.tile(chosen, repeats)
    moves = rng.multivariate_normal(np.zeros(len(drift)), drift, len(mean), method="eigh", check_valid="ignore")
    mean[chosen, :-1] += (moves * mean[:, -1:])[chosen]
    return mean

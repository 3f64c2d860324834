"""Fits `auto`, which needs no network."""

import numpy as np
from numpy.typing import NDArray

from radioprint.dataset.splits import UNUSED, assign_folds
from radioprint.dataset.store import Dataset, Rows, number_runs, places_within
from radioprint.model.pipeline import Pipeline, embed
from radioprint.scoring.calibration import Calibration, Trial, trial_decisions
from radioprint.scoring.plda import PldaScorer, drift_covariance
from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats
from radioprint.signal.csi_features import CsiResidual
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.iq_features import IqFeatures
from radioprint.training.methods import Settings

_PRIOR_SESSIONS = 2  # how many observed changes of session the assumed drift is worth
_STRETCH = 50  # windows
_DRIFTED = 512  # at least this many trial decisions get a random drift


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
            trials.append(Trial.of(scorer, count, _drifted(mean, one_session[labels[held_out[first]]], moves, rng)))
    scorer = fit(np.arange(len(rows)))
    return Pipeline(front_end=front_end, encoder=encoder, scorer=scorer, calibration=Calibration.fit(trials))


def _stretches(dataset: Dataset, rows: Rows) -> Labels:
    """Numbers runs of about 50 consecutive windows of one device in one recording."""
    series = number_runs(dataset.recording[rows], dataset.device[rows])
    sizes = np.bincount(series)[series]
    return number_runs(series, places_within(series) * np.maximum(1, sizes // _STRETCH) // sizes)


def _drifted(mean: Floats, chosen: NDArray[np.bool_], drift: Floats, rng: np.random.Generator) -> Floats:
    if not chosen.any():
        return mean
    repeats = -(-_DRIFTED // len(mean))
    mean, chosen = np.tile(mean, (repeats, 1)), np.tile(chosen, repeats)
    moves = rng.multivariate_normal(np.zeros(len(drift)), drift, len(mean), method="eigh", check_valid="ignore")
    mean[chosen, :-1] += (moves * mean[:, -1:])[chosen]
    return mean

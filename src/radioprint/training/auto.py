"""Fits `auto`, which needs no network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from radioprint.dataset.splits import FOLDS, UNUSED, assign_folds
from radioprint.dataset.store import Dataset, Rows
from radioprint.model.pipeline import DEFAULT_FRAMES, Pipeline, embed
from radioprint.scoring.calibration import Calibration, Trial, trial_decisions
from radioprint.scoring.fleet import FleetScorer
from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats
from radioprint.scoring.takes import Takes, window_deviations
from radioprint.scoring.variation import Variation, covariance, drift_covariance
from radioprint.signal.csi_ripple import CsiRipple
from radioprint.signal.features import Layout, unweighted
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.moments import Moments
from radioprint.signal.ofdm_features import OfdmFeatures
from radioprint.training.forecast import Forecast, Rehearsal, forecast, joined
from radioprint.training.methods import Settings
from radioprint.training.quota import AUTO_WINDOWS

_PRIOR_SESSIONS = 2  # how many observed changes of session the assumed drift is worth
_DRIFTED = 512  # at least this many trial decisions get a random drift
_MOST_TRIALS = 2048  # of each fold and count

Features = Moments | OfdmFeatures | CsiRipple


def fit_auto(dataset: Dataset, settings: Settings, seed: int) -> tuple[Pipeline, Forecast]:
    """Fit to everything, and calibrate on each fold in turn with a scorer that has not seen it."""
    rows = np.flatnonzero(dataset.device >= 0)
    encoder = _choose_features(dataset, rows, settings)
    rows = dataset.sample(rows, AUTO_WINDOWS * len(dataset.devices), together=256)
    fitter = Fitter.of(dataset, rows, embed(encoder, dataset.batches(rows)), encoder.layout, settings)
    scorer, calibration, expected = fitter.finish(_usual_count(dataset, rows), seed)
    return Pipeline(front_end=dataset.front_end, encoder=encoder, scorer=scorer, calibration=calibration), expected


def _choose_features(dataset: Dataset, rows: Rows, settings: Settings) -> Features:
    front_end = dataset.front_end
    if not isinstance(front_end, IqFrontEnd):
        return CsiRipple.fit(front_end.subcarriers, settings["terms"])
    windows = dataset.values[dataset.sample(rows, 256)]
    moments = Moments.fit(windows, front_end.traits)
    ofdm = OfdmFeatures.fit(windows, moments.lag) if moments.family == "varying" and settings["equalise"] else None
    return ofdm or moments


def _usual_count(dataset: Dataset, rows: Rows) -> int:
    """The windows in a decision under default settings."""
    front_end, sizes = dataset.front_end, np.bincount(dataset.run[rows])
    most = front_end.sample_rate // front_end.window if isinstance(front_end, IqFrontEnd) else DEFAULT_FRAMES
    return max(1, int(min(most, np.median(sizes[sizes > 0]))))


@dataclass(frozen=True)
class Fitter:
    """Fits scorers to any choice of a data set's takes, and tries them on the other windows."""

    devices: tuple[str, ...]
    layout: Layout
    embeddings: Floats
    owner: Labels
    run: Labels
    fold: Labels
    takes: Takes
    window: Floats
    weights: Floats
    drift: float
    states: int

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, embeddings: Floats, layout: Layout, settings: Settings) -> "Fitter":
        fold = assign_folds(dataset, by_session=True)[rows]
        features, weights = unweighted(embeddings[:: 1 + len(rows) // 4096], layout.sizes)
        weights = np.median(weights, axis=0)
        window = covariance(window_deviations(dataset, rows, embeddings, layout.sizes), layout._replace(paired=False))
        window += np.diag(1e-3 * np.diag(window) + weights * (1e-7 * features.var(0) + 1e-18))
        # The windows between two stretches of one recording belong to no fold, and would make takes of their own.
        used = fold != UNUSED
        takes = Takes.of(dataset, rows[used], embeddings[used], layout.sizes, fold[used])
        columns = dataset.device[rows], dataset.run[rows], fold
        return cls(
            dataset.devices, layout, embeddings, *columns, takes, window, weights, settings["drift"], settings["states"]
        )

    @property
    def sessions(self) -> Labels:
        return np.bincount(self.takes.visit_owners())

    def fit(self, chosen: NDArray[np.bool_]) -> FleetScorer:
        # The assumed drift gives way as the data shows the real one.
        assumed = self.drift * np.sqrt(_PRIOR_SESSIONS / (_PRIOR_SESSIONS + (self.sessions - 1).sum()))
        takes = self.takes.select(chosen)
        variation = Variation.fit(takes, self.window, self.weights, self.layout, assumed)
        return FleetScorer.fit(takes, variation, max(1, self.states))

    def finish(self, usual: int, seed: int) -> tuple[FleetScorer, Calibration, Forecast]:
        """The forecast is for up to `usual` windows in a decision."""
        rng, folds = np.random.default_rng(seed), np.unique(self.takes.fold).tolist()
        occasions = int(self.sessions.sum()) if (self.sessions > 1).any() else None

        def calibrate(rehearsals: list[Rehearsal]) -> Calibration:
            return Calibration.fit((Trial(r.fused, r.found.score) for r in rehearsals), occasions)

        parts = [rehearsal for fold in folds for rehearsal in self._known(fold, rng)]
        known = [joined([r for r in parts if r.fused == count]) for count in sorted({r.fused for r in parts})]
        ours = [rehearsal for rehearsal in known if rehearsal.fused <= usual][-1]
        parts = [rehearsal for turn in range(FOLDS) for rehearsal in self._strangers(turn, ours.fused)]
        theirs = joined(parts) if parts else None
        familiar = min(np.quantile(theirs.found.score, 0.98), np.median(ours.found.score)) if theirs else 0
        scorer = self.fit(np.ones(len(self.takes.owner), bool)).guarded([r.found.margins for r in known])
        expected = forecast(self.devices, self.sessions, ours, theirs, calibrate)
        return replace(scorer, familiar=max(0.0, float(familiar))), calibrate(known), expected

    def _known(self, fold: int, rng: np.random.Generator) -> Iterator[Rehearsal]:
        """Decisions on one fold, by a scorer fitted to the others."""
        scorer, held_out = self.fit(self.takes.fold != fold), np.flatnonzero(self.fold == fold)
        moves, lone = drift_covariance(scorer.variation.radio, self.drift * self.layout.exposure), self.sessions == 1
        for count, first, mean in trial_decisions(self.embeddings[held_out], self.run[held_out], _MOST_TRIALS):
            truth = self.owner[held_out[first]]
            if lone[truth].any():  # a radio heard in one session has shown no drift, so its decisions are given some
                repeats = -(-_DRIFTED // len(mean))
                mean, truth = np.tile(mean, (repeats, 1)), np.tile(truth, repeats)
                drawn = rng.multivariate_normal(moves[0] * 0, moves, len(mean), method="eigh", check_valid="ignore")
                mean[:, : len(moves)] += drawn * unweighted(mean, self.layout.sizes)[1] * lone[truth, None]
            yield Rehearsal(count, truth, scorer.assess(mean, np.full(len(mean), count)))

    def _strangers(self, turn: int, count: int) -> Iterator[Rehearsal]:
        """Decisions on a fifth of the radios, by a scorer fitted to the others."""
        left_out = np.arange(len(self.devices)) % FOLDS == turn
        if left_out.any() and (~left_out).sum() > 1:
            scorer, rows = self.fit(~left_out[self.takes.owner]), np.flatnonzero(left_out[self.owner])
            for fused, first, mean in trial_decisions(self.embeddings[rows], self.run[rows], _MOST_TRIALS):
                if fused == count:
                    yield Rehearsal(count, self.owner[rows[first]], scorer.assess(mean, np.full(len(mean), count)))

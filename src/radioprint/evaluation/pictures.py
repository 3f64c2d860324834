"""The points of those figures that need the model itself. They are stored with a run, which outlives its model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.evaluation.testing import Tested
from radioprint.model.pipeline import Pipeline
from radioprint.scoring.openmax import screen
from radioprint.scoring.prototypes import PrototypeScorer
from radioprint.scoring.tails import Floats, gpd_survival
from radioprint.training.methods import Embedded

UNKNOWNS_MAPPED = (1, 3, 6)
_MOST_MAPPED, _MOST_SCREENED = 400, 3000


def model_pictures(pipeline: Pipeline, tested: Tested, known: int, unknown: int) -> dict[str, NDArray[Any]]:
    """Under "tail" is (distance, fitted share beyond it); "map N" is (x, y, truth) with N unknown devices."""
    pictures = {"tail": _tail(pipeline, -tested.decisions["fused 1"]["score"])}
    if len(tested.sample):
        points = pipeline.scorer.view(pipeline.encoder(tested.sample))
        for count in sorted({min(count, unknown) for count in UNKNOWNS_MAPPED}):
            rows = np.flatnonzero(tested.sample_truth < known + count)
            if len(rows := rows[:: 1 + len(rows) // _MOST_MAPPED]) > 4 and np.ptp(points[rows], axis=0).any():
                pictures[f"map {count}"] = np.column_stack([_tsne(points[rows]), tested.sample_truth[rows]])
    return pictures


def _tail(pipeline: Pipeline, distances: Floats) -> Floats:
    scorer, grid = pipeline.scorer, np.quantile(distances, np.linspace(0, 1, 400))
    if not isinstance(scorer, PrototypeScorer):
        return np.column_stack([grid, pipeline.calibration.p_values(-grid, np.ones(len(grid), np.int64))])
    grid = np.append(scorer.threshold, grid[grid > scorer.threshold])
    beyond = gpd_survival(grid - scorer.threshold, scorer.shape, scorer.scale)
    return np.column_stack([grid, scorer.tail_share * beyond])


def _tsne(points: Floats) -> Floats:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, init="random", random_state=0).fit_transform(points)


def screening_picture(data: Embedded, confidence: float) -> Floats:
    """(x, y, device, kept) of the training logits, on their two main axes."""
    rows = slice(None, None, 1 + len(data.values) // _MOST_SCREENED)
    logits, labels = data.values[rows], data.labels[rows]
    centred = logits - logits.mean(0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:2]
    return np.column_stack([centred @ axes.T, labels, screen(logits, labels, confidence)])

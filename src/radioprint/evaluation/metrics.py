"""Open-set metrics. A score is higher for "more like a known device"."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.tails import Floats

Flags = NDArray[np.bool_]
Weights = tuple[Floats | None, Floats | None]
"""Of the decisions on known and on unknown radios; None for equal ones."""

METRICS = {
    "closed_accuracy": "Closed-set accuracy",
    "open_accuracy": "Open-set accuracy",
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "oscr": "OSCR",
    "false_rejects": "False rejects",
    "false_accepts": "False accepts",
    "eer": "Equal error rate",
}


def openness(known: int, unknown: int) -> float:
    """Scheirer's measure of how open a problem is: 0 with no unknown devices."""
    return 1 - (2 * known / (2 * known + unknown)) ** 0.5


def oscr(known: Floats, correct: Flags, unknown: Floats, weights: Weights = (None, None)) -> float:
    """The share of (known, unknown) pairs in which the known is named rightly and scores higher; ties count half."""
    beaten = (_share_below(unknown, weights[1], known, "left") + _share_below(unknown, weights[1], known, "right")) / 2
    return float(np.average(beaten * correct, weights=weights[0]))


def auroc(known: Floats, unknown: Floats, weights: Weights = (None, None)) -> float:
    return oscr(known, np.ones(len(known), bool), unknown, weights)


def curve(known: Floats, correct: Flags, unknown: Floats, weights: Weights = (None, None)) -> tuple[Floats, Floats]:
    """As the threshold falls: the share of unknowns accepted, and the share of knowns accepted and `correct`."""
    thresholds = np.append(np.unique(np.concatenate([known, unknown])), np.inf)[::-1]
    wrong_or_below = _share_below(np.where(correct, known, -np.inf), weights[0], thresholds, "left")
    return 1 - _share_below(unknown, weights[1], thresholds, "left"), 1 - wrong_or_below


def equal_error_rate(known: Floats, unknown: Floats, weights: Weights = (None, None)) -> float:
    """Where the ROC curve has as many false accepts as false rejects."""
    false_accepts, true_accepts = curve(known, np.ones(len(known), bool), unknown, weights)
    return float(np.interp(1, false_accepts + true_accepts, false_accepts))


def _share_below(scores: Floats, weights: Floats | None, limits: Floats, side: Literal["left", "right"]) -> Floats:
    order = np.argsort(scores)
    totals = np.append(0, np.cumsum(np.ones(len(scores)) if weights is None else weights[order]))
    return totals[np.searchsorted(scores[order], limits, side)] / totals[-1]


def device_weights(decisions: NDArray[Any]) -> Floats:
    """With these, each device counts the same however often it was heard."""
    return 1 / np.bincount(decisions["truth"])[decisions["truth"]]


def confusion(decisions: NDArray[Any], known: int, weights: Floats | None = None) -> NDArray[Any]:
    """Counts of (truth, answer) over the known devices and, last, "unknown"."""
    truth, answer = np.minimum(decisions["truth"], known), np.where(decisions["accepted"], decisions["nearest"], known)
    return np.bincount(truth * (known + 1) + answer, weights, (known + 1) ** 2).reshape(known + 1, -1)


def measure(decisions: NDArray[Any], known: int) -> dict[str, float | None]:
    """All of `METRICS`, with devices weighted equally. Truths from `known` are unknown.

    A metric that needs known or unknown devices is None without them.
    """
    result: dict[str, Any] = dict.fromkeys(METRICS)
    ours, strangers = decisions[decisions["truth"] < known], decisions[decisions["truth"] >= known]
    correct, weights = ours["truth"] == ours["nearest"], (device_weights(ours), device_weights(strangers))
    if len(decisions):
        counts = confusion(decisions, known, device_weights(decisions))
        present = counts.sum(1) > 0
        f1 = 2 * np.diag(counts)[present] / (counts.sum(0) + counts.sum(1))[present]
        result |= {"open_accuracy": np.trace(counts) / counts.sum(), "macro_f1": f1.mean()}
    if len(ours):
        result["closed_accuracy"] = np.average(correct, weights=weights[0])
        result["false_rejects"] = np.average(~ours["accepted"], weights=weights[0])
    if len(strangers):
        result["false_accepts"] = np.average(strangers["accepted"], weights=weights[1])
    if len(ours) and len(strangers):
        scores = ours["score"], strangers["score"]
        result |= {
            "auroc": auroc(*scores, weights),
            "oscr": oscr(scores[0], correct, scores[1], weights),
            "eer": equal_error_rate(*scores, weights),
        }
    return {name: None if value is None else float(value) for name, value in result.items()}

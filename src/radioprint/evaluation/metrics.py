"""Open-set metrics. A score is higher for "more like a known device"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.scoring.tails import Floats

Flags = NDArray[np.bool_]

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


def oscr(known: Floats, correct: Flags, unknown: Floats) -> float:
    """The share of (known, unknown) pairs in which the known is named rightly and scores higher; ties count half."""
    ordered = np.sort(unknown)
    beaten = (np.searchsorted(ordered, known, "left") + np.searchsorted(ordered, known, "right")) / 2
    return float((beaten * correct).mean() / len(ordered))


def auroc(known: Floats, unknown: Floats) -> float:
    return oscr(known, np.ones(len(known), bool), unknown)


def curve(known: Floats, correct: Flags, unknown: Floats) -> tuple[Floats, Floats]:
    """As the threshold falls: the share of unknowns accepted, and the share of knowns accepted and `correct`."""
    thresholds = np.append(np.unique(np.concatenate([known, unknown])), np.inf)[::-1]
    accepted = [len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in (unknown, known[correct])]
    return accepted[0] / len(unknown), accepted[1] / len(known)


def equal_error_rate(known: Floats, unknown: Floats) -> float:
    """Where the ROC curve has as many false accepts as false rejects."""
    false_accepts, true_accepts = curve(known, np.ones(len(known), bool), unknown)
    return float(np.interp(1, false_accepts + true_accepts, false_accepts))


def confusion(decisions: NDArray[Any], known: int) -> NDArray[np.int64]:
    """Counts of (truth, answer) over the known devices and, last, "unknown"."""
    truth, answer = np.minimum(decisions["truth"], known), np.where(decisions["accepted"], decisions["nearest"], known)
    return np.bincount(truth * (known + 1) + answer, minlength=(known + 1) ** 2).reshape(known + 1, -1)


def measure(decisions: NDArray[Any], known: int) -> dict[str, float | None]:
    """All of `METRICS`, with None for those that lack known or unknown devices. Truths from `known` are unknown."""
    result: dict[str, float | None] = dict.fromkeys(METRICS)
    ours, strangers = decisions[decisions["truth"] < known], decisions[decisions["truth"] >= known]
    correct, counts = ours["truth"] == ours["nearest"], confusion(decisions, known)
    if len(decisions):
        present = counts.sum(1) > 0
        f1 = 2 * np.diag(counts)[present] / (counts.sum(0) + counts.sum(1))[present]
        result |= {"open_accuracy": float(np.trace(counts) / len(decisions)), "macro_f1": float(f1.mean())}
    if len(ours):
        result |= {"closed_accuracy": float(correct.mean()), "false_rejects": float((~ours["accepted"]).mean())}
    if len(strangers):
        result["false_accepts"] = float(strangers["accepted"].mean())
    if len(ours) and len(strangers):
        scores = ours["score"], strangers["score"]
        result |= {
            "auroc": auroc(*scores),
            "oscr": oscr(scores[0], correct, scores[1]),
            "eer": equal_error_rate(*scores),
        }
    return result

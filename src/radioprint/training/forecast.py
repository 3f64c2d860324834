"""What a user can expect of a model, estimated from its training data alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from radioprint.model.pipeline import DEFAULT_FALSE_REJECT
from radioprint.scoring.calibration import Calibration
from radioprint.scoring.fleet import Assessment
from radioprint.scoring.scorer import Labels
from radioprint.scoring.tails import Floats

Forecast = dict[str, Any]

RATES = (0.01, DEFAULT_FALSE_REJECT, 0.2)
_CONFUSED = 0.2  # of a radio's decisions that are nearest to one other radio
_MOST_NAMED = 10


class Rehearsal(NamedTuple):
    """Decisions on windows that the scorer was not fitted to."""

    fused: int
    truth: Labels
    found: Assessment

    def select(self, chosen: Any) -> "Rehearsal":
        return Rehearsal(self.fused, self.truth[chosen], Assessment(*(column[chosen] for column in self.found)))


def forecast(
    devices: Sequence[str],
    sessions: Labels,
    ours: Rehearsal,
    theirs: Rehearsal | None,
    calibrate: Callable[[list[Rehearsal]], Calibration],
) -> Forecast:
    """From known radios and from strangers. No decision is judged by a threshold that it helped to set."""
    turn = ours.truth % 5
    p_values = np.ones(len(turn))
    for number in np.unique(turn):
        p_values[turn == number] = _p_values(calibrate, ours.select(turn != number), ours.select(turn == number))
    accepted = None if theirs is None else _p_values(calibrate, ours, theirs)
    pairs, counts = np.unique(np.stack([ours.truth, ours.found.nearest]), axis=1, return_counts=True)
    confused = pairs[:, (pairs[0] != pairs[1]) & (counts >= _CONFUSED * np.bincount(ours.truth)[pairs[0]])]
    return {
        "fused": ours.fused,
        "misnamed": _share(ours.found.nearest != ours.truth, ours.truth),
        "rates": [
            {
                "false_reject": rate,
                "false_rejects": _share(p_values < rate, ours.truth),
                "false_accepts": None if theirs is None or accepted is None else _share(accepted >= rate, theirs.truth),
            }
            for rate in RATES
        ],
        "confused": [[devices[a], devices[b]] for a, b in np.unique(np.sort(confused, axis=0), axis=1).T],
        "one_session": [device for device, count in zip(devices, sessions, strict=True) if count == 1],
    }


def joined(rehearsals: list[Rehearsal]) -> Rehearsal:
    found = Assessment(*map(np.concatenate, zip(*(rehearsal.found for rehearsal in rehearsals), strict=True)))
    return Rehearsal(rehearsals[0].fused, np.concatenate([rehearsal.truth for rehearsal in rehearsals]), found)


def _p_values(calibrate: Callable[[list[Rehearsal]], Calibration], basis: Rehearsal, judged: Rehearsal) -> Floats:
    if len(basis.truth) < 2:
        return np.ones(len(judged.truth))
    return calibrate([basis._replace(fused=1)]).p_values(judged.found.score, np.ones(len(judged.truth), np.int64))


def _share(flags: Any, truth: Labels) -> float:
    """With each device counting the same."""
    return round(float(np.average(flags, weights=1 / np.bincount(truth)[truth])), 4)


def describe_forecast(expected: Forecast | None, devices: int, unit: str) -> str:
    if expected is None:
        return (
            "What to expect: a network is calibrated on the sessions that it was trained on. In a new session, expect "
            "more false rejects than asked for. `radioprint compare` measures that, and the false accepts."
        )
    lone, fused = expected["one_session"], expected["fused"]
    where = "later, if the radios drift only a little" if len(lone) == devices else "in a new session"
    lines = [f"What to expect {where}, with {fused} {unit}{'s' * (fused > 1)} in a decision:"]
    for row in expected["rates"]:
        strangers = "" if row["false_accepts"] is None else f", {row['false_accepts']:.0%} of strangers' get a name"
        default = " (the default)" * (row["false_reject"] == DEFAULT_FALSE_REJECT)
        lines.append(
            f"  --false-reject {row['false_reject']}{default}: "
            f"{row['false_rejects']:.0%} of known radios' decisions are unknown{strangers}"
        )
    if expected["rates"][0]["false_accepts"] is None:
        lines.append("  False accepts cannot be estimated from two radios.")
    lines.append(f"  {expected['misnamed']:.0%} of known radios' decisions are nearest to the wrong radio.")
    if expected["confused"]:
        lines.append(f"Hard to tell apart: {_some([' and '.join(pair) for pair in expected['confused']], '; ')}.")
    if not lone:
        lines.append("Every radio was heard in two sessions or more, so no further session is needed.")
    else:
        who = "All radios were" if len(lone) == devices else f"{_some(lone, ', ')}: each was"
        lines.append(
            f"{who} heard in one session only, so the drift is assumed, not measured. A second session is needed "
            "before the model is trusted on another day or in another room."
        )
    return "\n".join(lines)


def _some(names: Sequence[str], separator: str) -> str:
    more = f"{separator}and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return separator.join(names[:_MOST_NAMED]) + more

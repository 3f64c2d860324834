"""When decisions amount to an alarm.

A known radio's false rejects come in runs, since a whole recording tends to be off together. So p-values are not
multiplied as if they were independent. Each decision adds at most one point, and the known radio's good decisions take
points away: a cumulative sum, for each stranger and each enrolled address.
"""

import math
import time
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from radioprint.model.decision import Decision
from radioprint.model.pipeline import DEFAULT_FALSE_REJECT
from radioprint.monitor.events import Alarm

MOST_SUSPECTS = 4096
QUIET = 3600.0
"""Seconds for which a suspect must stay short of the threshold before it can raise another alarm."""
HALF_LIFE = 6 * 3600.0
_CEILING = 2  # times the threshold
_CLEAR_RELIEF = 0.01  # a known radio that is mostly accepted hardly ever gives a whole point


@dataclass(frozen=True, kw_only=True)
class Rule:
    """``benchmarks/alarms.py --choose`` chooses these."""

    threshold: float = 5.5
    sure: float = 1e-4
    """An unknown decision with this p-value or less is a whole point."""
    least: float = 0.05
    """What one at the default false-reject rate adds. Below that it goes by the logarithm."""
    mistaken: float = 0.7
    """What a decision adds whose nearest radio is not the address's owner."""
    doubt: float = 0.1
    """The factor for a spoof on a frequency at which the owner was never enrolled, where it may well look different."""
    relief: float = 0.3
    """What each good decision of the radio in question takes away."""

    def points(self, decision: Decision, owners: Sequence[str], false_reject: float) -> float:
        depth = math.log(max(decision.p_value, 1e-300) / false_reject) / math.log(self.sure / DEFAULT_FALSE_REJECT)
        least = min(self.least * false_reject / DEFAULT_FALSE_REJECT, self.relief)  # a stricter user asks for more
        points = 1.0 if decision.p_value <= self.sure else least + (1 - least) * min(1.0, max(0.0, depth))
        if decision.spoofed and decision.nearest not in owners:
            points = max(points, self.mistaken)
        return points * (1.0 if decision.unenrolled_frequency is None else self.doubt)


class Suspect(NamedTuple):
    kind: Literal["stranger", "spoof"]
    subject: str

    @classmethod
    def of(cls, decision: Decision) -> "Suspect | None":
        """Whom a decision speaks against. A stranger under an enrolled address is a spoof, and only that."""
        if decision.spoofed and decision.claimed:
            return cls("spoof", decision.claimed)
        return None if decision.device is not None else cls("stranger", decision.stranger or "unknown")


@dataclass
class _Case:
    points: float = 0.0
    clear_points: float = 0.0
    """Only the whole points, with less relief, so that a busy known radio does not hide a clear stranger."""
    decisions: int = 0
    updated: float = 0.0
    sufficed: float = -math.inf
    """When the points last reached the threshold."""
    alibi: str = ""
    """The address, or the known radio nearest to the stranger, whose good decisions count against the case."""
    alibi_count: float = 0.0
    claimed: str | None = None
    """The address of its last decision."""


class Alarms:
    """Gathers the evidence against each suspect."""

    def __init__(self, rule: Rule | None = None, false_reject: float | None = None) -> None:
        self._rule = rule or Rule()
        self._false_reject = max(false_reject or 0, DEFAULT_FALSE_REJECT)
        self._cases: OrderedDict[Suspect, _Case] = OrderedDict()
        self._good: dict[str, dict[str, float]] = {"stranger": defaultdict(float), "spoof": defaultdict(float)}
        self._since: OrderedDict[str, float] = OrderedDict()  # good decisions under an address since its last bad one

    def add(self, decision: Decision, owners: Sequence[str], share: float, now: float) -> Alarm | None:
        """Weigh a decision, which counts as `share` of a whole one. `owners` are those of its address."""
        rule, suspect = self._rule, Suspect.of(decision)
        if suspect is None:
            self._good["stranger"][decision.nearest] += share
            if owners and decision.claimed:
                self._good["spoof"][decision.claimed] += share
            elif decision.claimed and decision.claimed in self._since:
                self._since[decision.claimed] += share
            return None
        case, good = self._cases.pop(suspect, None) or _Case(updated=now), self._good[suspect.kind]
        self._cases[suspect] = case
        if len(self._cases) > MOST_SUSPECTS:
            self._cases.popitem(last=False)
        fading, excuses = 0.5 ** ((now - case.updated) / HALF_LIFE), good[case.alibi] - case.alibi_count
        if suspect.kind == "stranger" and decision.claimed:
            # What keeps one address is excused only by what is heard under it, not by another sender that it resembles.
            own = self._since.pop(decision.claimed, None)
            excuses = excuses if own is None or case.claimed != decision.claimed else own
            self._since[decision.claimed], case.claimed = 0.0, decision.claimed
            if len(self._since) > MOST_SUSPECTS:
                self._since.popitem(last=False)
        left = max(0.0, fading * case.points - rule.relief * excuses)
        clear = max(0.0, fading * case.clear_points - _CLEAR_RELIEF * excuses)
        points, most = share * rule.points(decision, owners, self._false_reject), _CEILING * rule.threshold
        case.points = min(left + points, most)
        case.clear_points = min(clear + points * (decision.p_value <= rule.sure), most)
        case.decisions = case.decisions + 1 if left or clear else 1
        case.alibi = suspect.subject if suspect.kind == "spoof" else decision.nearest
        case.updated, case.alibi_count = now, good[case.alibi]
        if max(case.points, case.clear_points) < rule.threshold:
            return None
        lasting, case.sufficed = now - case.sufficed < QUIET, now
        return None if lasting else _alarm(suspect, decision, tuple(owners), case.decisions)


def _alarm(suspect: Suspect, decision: Decision, owners: tuple[str, ...], count: int) -> Alarm:
    if suspect.kind == "spoof":
        whose = "" if owners == (suspect.subject,) else f", the address of {' or '.join(owners)}"
        message = f"{decision.device or decision.stranger} is sending as {suspect.subject}{whose}"
        if decision.unenrolled_frequency:
            message += f". It may be the owner, which was never enrolled at {decision.unenrolled_frequency / 1e6:g} MHz"
    else:
        message = f"{suspect.subject} is not a known radio; the nearest is {decision.nearest}"
    return Alarm(
        time=time.time(),
        kind=suspect.kind,
        subject=suspect.subject,
        message=message,
        stranger=decision.stranger,
        device=decision.device,
        claimed=decision.claimed,
        owners=owners or None,
        decisions=count,
    )

"""Holds back a new finding whose evidence may mix two periods.

A summary holds failures and passes of different ages. While one fault clears or pauses and the next sets in, they fit
one cause after another. Only the right cause fits the latest results by themselves, and only the right one lasts.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nodesonde.core import lifecycle, pace, repairs
from nodesonde.core.causes import CUTS, FROM_SILENCE, LOSSES, TABLE, Area, Cause
from nodesonde.core.checks import Pace
from nodesonde.core.evidence import Evidence
from nodesonde.core.explanations import Explanation
from nodesonde.core.facts import Suspicion
from nodesonde.core.observations import UNANSWERED
from nodesonde.core.summary import Result, Summary
from nodesonde.core.thresholds import MOSTLY

PROVES_ITSELF = 30.0
"""Seconds for which a finding must have been pending and failing, if its failures may be those of another."""
LONGEST_WAIT = 120.0
"""This many seconds after a finding was first pending, also with gaps, it need only fit the latest results.

That does not hold if its failures have already fired under another name, since the user has then been told of them."""
LONGEST_DOUBT = 240.0
"""After this many it fires in any case. A fault in short bursts may never fit the latest results."""
_STANDS = 4.0
"""Seconds for which the coordinator must have seen a finding. One odd summary can fit a cause until the next."""
_STANDS_AFTER_OTHERS = 12.0
"""If its failures had other names first, it must stand for as long as they did, up to this many seconds."""
_RETRIED = 8.0
"""A check that goes on failing has failed again within an interval and this many seconds."""
_SLOW_ONSET = 30.0
"""The first failures of a single fault can fit other causes for this many seconds."""
_SAME_MOMENT = 5.0
_NEARLY_ALL = 0.75
"""Under a partial loss, up to this share of the checks have not failed lately, by luck."""
_AREAS: dict[str, Area] = {
    cause: cause.area
    for cause in Cause
    if (cause.area in (Area.NETWORK, Area.DNS) and not TABLE[cause].is_note)
    or cause in (Cause.API_SERVER_UNREACHABLE, Cause.UNEXPLAINED_FAILURES)
}
"""The causes that are told apart by the pattern of the same few checks."""
_OF_LOST_PACKETS = {
    *CUTS,
    *LOSSES,
    *FROM_SILENCE,
    Cause.DNS_BLOCKED,
    Cause.DNS_SERVER_UNREACHABLE,
    Cause.UNEXPLAINED_FAILURES,
}


@dataclass(frozen=True)
class Misreadings:
    evidence: Evidence
    found: Collection[str]
    """The names that the rules give to all the evidence, apart from those of faults that are over."""
    names_for: Callable[[list[Summary]], Collection[str]]
    """Applies the same rules to other summaries."""

    def may_be_one(self, explanation: Explanation) -> bool:
        facts, symptoms = self.evidence.facts, explanation.supported_by
        frequent = any(symptom.check.check_kind.pace is not Pace.RARE for symptom in symptoms)
        remembered = facts.suspicions
        own = remembered.get(explanation.name, Suspicion(facts.now, facts.now))
        own = own if own.is_pending else own._replace(changed_at=facts.now)
        if not (frequent or (symptoms and explanation.cause in _AREAS)) or facts.now - own.first_at >= LONGEST_DOUBT:
            return False
        findings = _rivals(explanation, {**facts.ended, **facts.shown})
        may_wait = facts.now - own.first_at < LONGEST_WAIT or bool(findings)
        last_seen = {name: facts.now if one.is_pending else one.changed_at for name, one in remembered.items()}
        suspicions = _rivals(explanation, last_seen)
        others_stood = own.changed_at - min((remembered[name].first_at for name in suspicions), default=own.changed_at)
        stands = min(max(_STANDS, others_stood), _STANDS_AFTER_OTHERS)
        if may_wait and facts.keeps_suspicions and explanation.cause in _AREAS and facts.now - own.changed_at < stands:
            return True
        old_share = sum(self._is_old(symptom.summary, symptom.result) for symptom in symptoms) / len(symptoms)
        if not (findings or suspicions or _came_back(own) or old_share > _NEARLY_ALL):
            return False
        until = self._unsettled_until(explanation, own, findings, suspicions)
        # Only the time in which it failed counts, or a fault that has just ended would sit out the wait.
        quiet = min(symptom.summary.written_at - symptom.result.last for symptom in symptoms) - pace.TIMED_OUT
        if may_wait and until and (facts.now - max(0, quiet) < until or old_share > MOSTLY):
            return True
        return explanation.name not in self._found_in_latest_results

    def _unsettled_until(
        self, explanation: Explanation, own: Suspicion, findings: Collection[str], suspicions: Mapping[str, float]
    ) -> float:
        """Until when it must last because its failures may be another fault's, or 0 if nothing suggests that."""
        facts, began = self.evidence.facts, lifecycle.began(explanation)
        # Two parts that begin to fail alike usually share a wider cause.
        twins = [name for name in suspicions if name in self.found and name.startswith(f"{explanation.cause} ")]
        gone = (at for name, at in suspicions.items() if name not in self.found)
        changed_at = max([own.changed_at, *gone, *(facts.suspicions[name].first_at for name in twins)])
        follows_a_finding = any(name not in self.found or _area(name) is explanation.cause.area for name in findings)
        rivals = [facts.suspicions[name] for name in suspicions]
        follows_a_suspicion = any(one.first_at < began or (one.is_pending and _came_back(one)) for one in rivals)
        has_fired = explanation.name in facts.shown or explanation.name in facts.ended
        if follows_a_finding or twins or (not has_fired and (follows_a_suspicion or _came_back(own))):
            return changed_at + PROVES_ITSELF
        # The later the names last changed, the longer it waits.
        late = changed_at - min(began, own.first_at) - _SLOW_ONSET
        return changed_at + min(late, PROVES_ITSELF) if late > 0 and (findings or suspicions) else 0

    @cached_property
    def _found_in_latest_results(self) -> Collection[str]:
        summaries = [*self.evidence.summaries.values(), *self.evidence.host_summaries.values()]
        old = {one: {id(result) for result in one.results if self._is_old(one, result)} for one in summaries}
        if not any(old.values()):
            return self.found
        return self.names_for([repairs.without(one, old[one]) if old[one] else one for one in summaries])

    def _is_old(self, summary: Summary, result: Result[Any]) -> bool:
        """Whether it has failures that have ended, or that a repeat should have confirmed by now."""
        if not result.failing:
            return bool(result.failures)
        overdue = summary.written_at - result.last > self.evidence.facts.interval + _RETRIED
        return overdue and result.check.check_kind.pace is not Pace.RARE


def _came_back(own: Suspicion) -> bool:
    """Whether it paused or went away, later than in its first few diagnoses. What passed meanwhile proves nothing."""
    return own.changed_at - own.first_at > pace.LASTING


def _rivals(explanation: Explanation, last_seen: Mapping[str, float]) -> dict[str, float]:
    """The other names that the same checks have had since its failures began, and when each was last seen."""
    began, results = lifecycle.began(explanation), (symptom.result for symptom in explanation.supported_by)
    start = min(one.since for one in results if not one.ended or one.ended > began) - _SAME_MOMENT
    others = {name: at for name, at in last_seen.items() if at > start and name != explanation.name and _area(name)}
    answered = not any(symptom.result.reason in UNANSWERED for symptom in explanation.supported_by)
    if answered and explanation.cause is Cause.DNS_SERVER_FAILING:  # No lost packet reads as an error code.
        return {name: at for name, at in others.items() if name.partition(" ")[0] not in _OF_LOST_PACKETS}
    return others


def _area(name: str) -> Area | None:
    return _AREAS.get(name.partition(" ")[0])

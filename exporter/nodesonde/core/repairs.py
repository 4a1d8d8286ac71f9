"""Tells what is left of a repaired fault from a fault that began after it.

Agents see a repair at different moments. Failures that have ended for one agent are therefore still reported, since
they complete the pattern that explains another agent's. Mixed with a later fault's failures, they would give a pattern
that never existed, so they are taken out before the rules run.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nodesonde.core import pace
from nodesonde.core.checks import Pace
from nodesonde.core.evidence import Evidence, Symptom
from nodesonde.core.summary import Result, Summary

LAST_TIMEOUT = 15.0
"""A check can still time out this many seconds after the last failure of its cause was seen."""
_MOST_EARLIER_FAULTS = 4
_PASSES_THAT_ENDED_IT = 3
_ENDED_BY_LUCK = 5
"""Under a partial loss, this many runs of failures may end and still be part of its pattern."""


def resolved_symptoms(evidence: Evidence, repaired: Callable[[Evidence], set[Symptom[Any]]]) -> set[Symptom[Any]]:
    """The symptoms that say nothing about the present. `repaired` gives those that causes which are over explain."""
    everything = list(evidence.all_symptoms())
    if not (ended := [symptom for symptom in everything if symptom.result.ended]):
        return set()
    lasting = [s.result.since for s in everything if not s.result.ended and s.result.ever_passed]
    began, forgotten = min(lasting, default=0) - LAST_TIMEOUT, evidence.facts.now - pace.REMEMBERED
    gone = {symptom for symptom in ended if symptom.result.ended <= forgotten or symptom.result.last < began}
    gone |= _left_behind(everything)
    frequent = {}
    for check_type, symptoms in evidence.unexplained.items():
        if symptoms and symptoms[0].check.check_kind.pace is Pace.RARE:
            # A rare check explains no other kind, so it is compared only with its own.
            first = min((symptom.result.since for symptom in symptoms if not symptom.result.ended), default=0)
            gone |= {symptom for symptom in symptoms if symptom.result.ended and symptom.result.last < first}
        else:
            frequent[check_type] = symptoms
    latest = max(symptom.result.since for symptom in everything)
    moments = {at for own in frequent.values() for at in _repairs([s for s in own if s.result.ended and s not in gone])}
    for repair in sorted(moments)[-_MOST_EARLIER_FAULTS:]:
        if latest > repair:
            before = {
                check_type: [s for s in own if s.result.since <= repair and s not in gone]
                for check_type, own in frequent.items()
            }
            gone |= repaired(replace(evidence, unexplained=before))
    return gone


def _left_behind(everything: Sequence[Symptom[Any]]) -> set[Symptom[Any]]:
    """The failures that ended while every other check went on failing. No agent has yet to see their repair."""
    repeated = min((s.result.last for s in everything if not s.result.ended), default=0) - LAST_TIMEOUT
    frequent = (symptom for symptom in everything if symptom.check.check_kind.pace is not Pace.RARE)
    earlier = {symptom for symptom in frequent if symptom.result.ended and symptom.result.last < repeated}
    return earlier if len(earlier) > _ENDED_BY_LUCK else set()


def without(summary: Summary, gone: Container[int]) -> Summary:
    """Drops the results whose ids are in `gone`. One whose failures have ended stays, as a check that passes."""
    results = (
        Result(result.check, _PASSES_THAT_ENDED_IT) if id(result) in gone else result
        for result in summary.results
        if id(result) not in gone or _passes_again(result)
    )
    return replace(summary, results=tuple(results))


def _passes_again(result: Result[Any]) -> bool:
    """A temporary check's failures also end when it is no longer made."""
    return bool(result.ended) and not result.check.check_kind.is_temporary(result.check)


def _repairs(ended: Sequence[Symptom[Any]]) -> Iterator[float]:
    """The moments at which a group of overlapping failures ended."""
    until = None
    for result in sorted((symptom.result for symptom in ended), key=lambda result: result.since):
        if until is not None and result.since > until:
            yield until
        until = max(until or 0, result.last)
    if until is not None:
        yield until

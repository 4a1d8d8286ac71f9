"""Tells what is left of a repaired fault from a fault that began after it.

Agents see a repair at different moments, so a run of failures that has ended for one still gives the pattern that
explains what has yet to end for another. Mixed with a later fault's symptoms, it would give a pattern that never was.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nodesonde.diagnosis.case import Case, Symptom
from nodesonde.model import pace
from nodesonde.model.checks import DnsCheck, NameKind
from nodesonde.model.summary import Result, Summary

AFTERMATH = 15.0
"""A check can time out this long after the last failure of its cause was seen."""
_MOST_EARLIER_FAULTS = 4
_PASSES = 3  # About as many as it took to end the run.


def bygones(case: Case, repaired: Callable[[Case], set[Symptom[Any]]]) -> set[Symptom[Any]]:
    """The symptoms that say nothing about the present. `repaired` gives those that ended causes account for."""
    everything: list[Symptom[Any]] = [*case.dns, *case.paths, *case.api]
    if not (ended := [symptom for symptom in everything if symptom.result.ended]):
        return set()
    lasting = [s.result.since for s in everything if not s.result.ended and s.result.ever_passed]
    began, forgotten = min(lasting, default=0) - AFTERMATH, case.facts.now - pace.REMEMBERED
    gone = {symptom for symptom in ended if symptom.result.ended <= forgotten or symptom.result.last < began}
    # Nothing is downstream of a request to the API server, so those matter only to each other.
    asked = min((symptom.result.since for symptom in case.api if not symptom.result.ended), default=0)
    gone |= {symptom for symptom in case.api if symptom.result.ended and symptom.result.last < asked}
    latest = max(symptom.result.since for symptom in everything)
    areas: list[Sequence[Symptom[Any]]] = [case.paths, case.dns]
    repairs = {at for area in areas for at in _repairs([s for s in area if s.result.ended and s not in gone])}
    for repair in sorted(repairs)[-_MOST_EARLIER_FAULTS:]:
        if latest > repair:
            dns = [s for s in case.dns if s.result.since <= repair and s not in gone]
            paths = [s for s in case.paths if s.result.since <= repair and s not in gone]
            gone |= repaired(replace(case, dns=dns, paths=paths, api=()))
    return gone


def without(summary: Summary, gone: Container[int]) -> Summary:
    """`gone` holds the ids of results. One that has ended becomes the control that it now is."""

    def present(results: Sequence[Result[Any]]) -> tuple[Result[Any], ...]:
        return tuple(
            Result(r.check, _PASSES) if id(r) in gone else r for r in results if id(r) not in gone or _passes(r)
        )

    return replace(summary, dns=present(summary.dns), paths=present(summary.paths), api=present(summary.api))


def _passes(result: Result[Any]) -> bool:
    """A made-up name's run also ends when the name is no longer asked."""
    return bool(result.ended) and not (isinstance(result.check, DnsCheck) and result.check.kind is NameKind.CONTROL)


def _repairs(ended: Sequence[Symptom[Any]]) -> Iterator[float]:
    """The moments at which a group of overlapping runs had its last failure."""
    until = None
    for result in sorted((symptom.result for symptom in ended), key=lambda result: result.since):
        if until is not None and result.since > until:
            yield until
        until = max(until or 0, result.last)
    if until is not None:
        yield until

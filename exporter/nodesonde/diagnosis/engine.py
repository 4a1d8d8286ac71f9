"""Applies the rules in order. Each sees only the symptoms that those before it left."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nodesonde.diagnosis import (
    admission,
    agents,
    api_server,
    canaries,
    change,
    dns,
    history,
    notices,
    paths,
    unexplained,
    workloads,
)
from nodesonde.diagnosis.case import Case, Rule, Symptom, Verdict
from nodesonde.model import pace
from nodesonde.model.checks import ApiCheck, DnsCheck, Path
from nodesonde.model.facts import Facts
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.summary import Result, Summary, onset

_OF_PROBES = (*change.RULES, *paths.RULES, *dns.RULES)
RULES: tuple[Rule, ...] = (
    *_OF_PROBES,
    *notices.RULES,
    *api_server.RULES,
    *admission.RULES,
    *canaries.RULES,
    *workloads.RULES,
    *agents.RULES,
    *unexplained.RULES,
)
"""From the bottom up, since what is lower down causes symptoms higher up."""

_ENOUGH = 4


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    """The worst first."""
    pending: tuple[Finding, ...]
    """Too new to be shown: other agents may yet change the picture, or it may pass."""


def diagnose(summaries: Iterable[Summary], facts: Facts) -> Diagnosis:
    current = sorted((summary for summary in summaries if speaks(summary, facts)), key=lambda summary: summary.node)
    case = _present(current, facts)
    settling = pace.settling(facts.interval, len(case.summaries))
    shown: dict[tuple[Cause, str], Finding] = {}
    pending: list[Finding] = []
    for rule in RULES:
        verdicts = [_limited(verdict) for verdict in rule(case)]
        for verdict in verdicts:
            if (finding := _lasting(verdict, facts)) is None:
                continue
            wait = verdict.wait if verdict.wait is not None else settling if verdict.rests_on else 0
            too_new = (wait and facts.now - finding.since < wait) or _is_blip(verdict)
            # A control that starts afresh, or a run that does when its fault gets worse, takes back no finding.
            if too_new and finding.name not in facts.shown:
                pending.append(finding)
            else:
                shown[finding.key] = _merged(shown.get(finding.key), finding)
        case = _without(case, verdicts)
    findings = sorted(shown.values(), key=lambda finding: (finding.severity.rank, finding.key))
    return Diagnosis(tuple(findings), tuple(finding for finding in pending if finding.key not in shown))


def speaks(summary: Summary, facts: Facts) -> bool:
    """Whether it is current, and of a node that Kubernetes takes for alive."""
    node = facts.nodes.get(summary.node)
    return summary.is_current(facts.now) and (node.ready if node else not facts.nodes)


def _present(current: Sequence[Summary], facts: Facts) -> Case:
    case = _open(current, facts)
    if not (gone := history.bygones(case, _repaired)):
        return case
    results, touched = {id(symptom.result) for symptom in gone}, {symptom.summary for symptom in gone}
    return _open([history.without(summary, results) if summary in touched else summary for summary in current], facts)


def _repaired(case: Case) -> set[Symptom[Any]]:
    explained: set[Symptom[Any]] = set()
    for rule in _OF_PROBES:
        verdicts = [_limited(verdict) for verdict in rule(case)]
        explained.update(s for verdict in verdicts if _is_over(verdict) for s in (*verdict.rests_on, *verdict.absorbs))
        case = _without(case, verdicts)
    return explained


def _is_over(verdict: Verdict) -> bool:
    return bool(verdict.rests_on) and all(symptom.result.ended for symptom in verdict.rests_on)


def _open(current: Sequence[Summary], facts: Facts) -> Case:
    dns = [Symptom(summary, result) for summary in current for result in _dns(summary, len(current)) if result.failures]
    paths = [Symptom(summary, result) for summary in current for result in summary.paths if result.failures]
    api = [Symptom(summary, result) for summary in current for result in summary.api if result.failures]
    return Case(
        facts,
        {summary.node: summary for summary in current if summary.network is Path.POD},
        {summary.node: summary for summary in current if summary.network is Path.HOST},
        dns,
        paths,
        api,
    )


def _dns(summary: Summary, agents: int) -> Sequence[Result[DnsCheck]]:
    if agents > pace.CROWD and all(result.failures for result in summary.dns):
        return summary.dns[:_ENOUGH]
    return summary.dns


def _limited(verdict: Verdict) -> Verdict:
    """A cause that is over does not account for what goes on failing."""
    if not _is_over(verdict):
        return verdict
    last = max(symptom.result.last for symptom in verdict.rests_on)
    caused = [s for s in verdict.absorbs if s.result.since <= last + 5 and s.result.last <= last + history.AFTERMATH]
    return replace(verdict, absorbs=caused)


def _is_blip(verdict: Verdict) -> bool:
    """Requests to the API server are too rare to be judged by this."""
    first, last = math.inf, -math.inf
    for symptom in verdict.rests_on:
        if not isinstance(symptom.check, ApiCheck):
            first, last = min(first, symptom.result.since), max(last, symptom.result.last)
            if last - first >= pace.LASTING:
                return False
    return first < math.inf


def _lasting(verdict: Verdict, facts: Facts) -> Finding | None:
    finding = verdict.finding
    if finding and verdict.rests_on:
        if _is_over(verdict):
            return None
        finding = replace(finding, since=_began([symptom.result for symptom in verdict.rests_on]))
    node = facts.nodes.get(finding.subject.removeprefix("node/")) if finding and "node/" in finding.subject else None
    if finding and node and node.leaving and finding.severity is not Severity.INFO:
        note = f"{node.name} is cordoned or being removed, so this raises no alarm."
        return replace(finding, severity=Severity.INFO, evidence=(*finding.evidence, note))
    return finding


def _began(results: Sequence[Result[Any]]) -> float:
    """Where most checks fail outright, one with light losses may have had those before the fault."""
    lasting = [result for result in results if not result.ended]
    solid = [result.since for result in lasting if result.failures >= 0.8 * result.attempts]
    return min(solid) if len(solid) * 2 > len(lasting) else onset(results)


def _merged(first: Finding | None, second: Finding) -> Finding:
    """The same cause and subject, seen in two ways, as over IPv4 and IPv6."""
    if first is None:
        return second
    evidence = tuple(dict.fromkeys(first.evidence + second.evidence))[:12]
    worse = min(first, second, key=lambda finding: finding.severity.rank)
    return replace(worse, evidence=evidence, since=min(first.since, second.since))


def _without(case: Case, verdicts: list[Verdict]) -> Case:
    if not verdicts:
        return case
    found = (*case.found, *(verdict.finding for verdict in verdicts if verdict.finding))
    explained = {symptom for verdict in verdicts for group in (verdict.rests_on, verdict.absorbs) for symptom in group}
    if not explained:
        return replace(case, found=found)
    return replace(
        case,
        dns=[symptom for symptom in case.dns if symptom not in explained],
        paths=[symptom for symptom in case.paths if symptom not in explained],
        api=[symptom for symptom in case.api if symptom not in explained],
        found=found,
    )

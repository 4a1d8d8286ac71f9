"""Puts a diagnosis together with the matrices that a person reads it by."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from nodesonde.diagnosis.engine import Diagnosis, speaks
from nodesonde.diagnosis.weights import grouped
from nodesonde.diagnosis.wording import describe, quote
from nodesonde.model.checks import Path
from nodesonde.model.facts import Facts
from nodesonde.model.findings import Cause, Severity
from nodesonde.model.observations import Reason
from nodesonde.model.report import Cell, Health, NodeState, NodeView, Report
from nodesonde.model.summary import Result, Summary

_OK = Cell(Health.OK)
_MOST_LINES = 8


def build_report(diagnosis: Diagnosis, summaries: Iterable[Summary], facts: Facts, left_out: Sequence[str]) -> Report:
    own = {summary.node: summary for summary in summaries if summary.network is Path.POD}
    names = [name for name, node in facts.nodes.items() if node.wants_agent] if facts.nodes else list(own)
    views = tuple(_view(name, own.get(name), facts) for name in sorted(names)) if facts.installation else ()
    expected = sum(view.state is not NodeState.NOT_READY for view in views)
    reporting = sum(view.state in (NodeState.REPORTING, NodeState.RELAYED) for view in views)
    inspections = facts.inspections
    doubt = ""
    if facts.installation and reporting * 2 < max(1, expected):
        doubt = f"Only {reporting} of {expected} agents report, so DNS and the paths between nodes are not known."
    elif not facts.installation and not (inspections.admission and inspections.admission.tried):
        doubt = "nodesonde is not installed and no pod create could be tried, so too little was checked."
    elif not facts.installation and inspections.workloads and not inspections.workloads.looked:
        doubt = "nodesonde is not installed and the pods could not be read, so too little was checked."
    suspected = [f for f in diagnosis.pending if f.severity is not Severity.INFO and f.cause is not Cause.AGENT_MISSING]
    inspected = (inspections.admission, inspections.canaries, inspections.workloads)
    return Report(
        observed_at=facts.now,
        findings=diagnosis.findings,
        installation=facts.installation,
        expected=expected,
        reporting=reporting,
        nodes=views,
        unconfirmed=len(suspected),
        left_out=(*left_out, *(sentence for part in inspected if part for sentence in part.left_out)),
        doubt=doubt,
    )


def _view(name: str, summary: Summary | None, facts: Facts) -> NodeView:
    node = facts.nodes.get(name)
    zone, written_at = node.zone if node else "", summary.written_at if summary else None
    if summary is None or not speaks(summary, facts):
        return NodeView(name, NodeState.NOT_READY if node and not node.ready else NodeState.SILENT, zone, written_at)
    dns = dict.fromkeys(summary.servers, _OK)
    paths = {peer: _OK for peers in summary.peers.values() for peer in peers}
    dns |= {name: _cell(own) for name, own in grouped(summary.dns, lambda r: r.check.server).items() if name in dns}
    # A node address that never answered is policy, and would paint the whole matrix.
    probed = (result for result in summary.paths if result.ever_passed or result.check.path is Path.POD)
    paths |= {peer: _cell(own) for peer, own in grouped(probed, lambda r: r.check.peer).items()}
    results: list[Result[Any]] = [*summary.api, *summary.paths, *summary.dns]
    lines = tuple(
        f"{describe(r.check)}: {r.failures} of {r.attempts} failed ({r.reason}). {r.detail and quote(r.detail)}".strip()
        for r in islice(filter(_shows, results), _MOST_LINES)
    )
    return NodeView(
        name, NodeState.RELAYED if summary.via else NodeState.REPORTING, zone, written_at, dns, paths, lines
    )


def _shows(result: Result[Any]) -> bool:
    return result.failures >= 3 and not result.ended and result.failures >= 0.07 * result.attempts


def _cell(results: Sequence[Result[Any]]) -> Cell:
    failing = failures = attempts = most = 0
    reason = None
    for result in filter(_shows, results):
        failing, failures, attempts = failing + 1, failures + result.failures, attempts + result.attempts
        if result.failures > most:
            most, reason = result.failures, result.reason
    return _failing_cell(reason, failures, attempts, mostly=failing > len(results) / 2) if failing else _OK


@lru_cache(maxsize=4096)
def _failing_cell(reason: Reason | None, failures: int, attempts: int, *, mostly: bool) -> Cell:
    dead = mostly and failures > 0.85 * attempts and reason is not Reason.SLOW
    return Cell(Health.FAILING if dead else Health.DEGRADED, f"{reason}, {failures} of {attempts}")

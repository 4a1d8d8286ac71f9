"""The failures at the DNS Service's address that are too many for a bad replica, which gets only its share."""

from collections.abc import Sequence

from nodesonde.diagnosis.case import Case, Symptom
from nodesonde.diagnosis.weights import grouped, more_than
from nodesonde.model.checks import NODE_CACHE, VIP, DnsCheck, NameKind, Style
from nodesonde.model.observations import UNANSWERED
from nodesonde.model.summary import Result, Summary

_PLAIN = (NameKind.HEADLESS, NameKind.CLUSTER_IP)
_SHARE = 0.5
"""Where bad replicas may get more of the queries than this, an agent's counts are too small to tell."""


def own_faults(case: Case) -> frozenset[Symptom[DnsCheck]]:
    results = {id(result) for summary in case.summaries.values() for result in _too_many(case, summary)}
    return frozenset(symptom for symptom in case.dns if id(symptom.result) in results) if results else frozenset()


def _too_many(case: Case, summary: Summary) -> Sequence[Result[DnsCheck]]:
    if all(result.failures for result in summary.dns):
        return ()
    plain = (r for r in summary.dns if r.check.style is Style.DIRECT and r.check.kind in _PLAIN)
    by_server = grouped(plain, lambda result: result.check.server)
    by_server.pop(NODE_CACHE, None)
    in_front = [result for result in by_server.pop(VIP, ()) if not result.ended]
    # The replicas that it asks may be a sample, of which fewer are bad than of all.
    nearly_always = sum(r.failures for r in in_front) >= 0.9 * sum(r.attempts for r in in_front)
    if not nearly_always or not more_than(case, in_front, _SHARE):
        return ()
    bad = {server for server, own in by_server.items() if any(result.failures for result in own)}
    zones = {
        name: node.zone for name in {summary.node, *summary.servers.values()} if (node := case.facts.nodes.get(name))
    }
    beside = {server for server in by_server if summary.servers.get(server) == summary.node}
    near = {server for server in by_server if zones.get(summary.servers.get(server, "")) == zones.get(summary.node)}
    # A Service may prefer the replicas on the same node, or in the same zone.
    if any(len(bad & preferred) > _SHARE * len(preferred) for preferred in (beside, near, set(by_server))):
        return ()
    return [result for result in in_front if result.reason in UNANSWERED] if by_server else ()

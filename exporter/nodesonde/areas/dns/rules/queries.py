"""The direct queries for cluster names, as cells of node, server and name that fail or pass."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from nodesonde.areas.dns.checks import NODE_CACHE, DnsCheck, NameKind, Style, is_replica
from nodesonde.areas.dns.facts import USUAL_SERVICE
from nodesonde.core import pace, subjects
from nodesonde.core.checks import VIP
from nodesonde.core.evidence import Evidence, Measurement, Symptom
from nodesonde.core.explanations import Comparison
from nodesonde.core.noise import convincing, grouped
from nodesonde.core.observations import Reason
from nodesonde.core.thresholds import MOST_NAMED
from nodesonde.core.wording import kubectl_in, some

DnsSymptom = Symptom[DnsCheck]
Pass = Measurement[DnsCheck]

_SIZES_TRIED = 40.0
"""Seconds until made-up names of several lengths have shown whether the size of a query matters."""
_SIZES_TRIED_DUAL_STACK = 60.0
"""The queries over both IP families share one budget, so that takes longer."""
_NODES_LOOKED_AT = 20
WITHOUT_COMPARISON = 50.0
"""Seconds that a finding waits while other failures suggest that it may have a wider cause."""
DELAYED = (Reason.SLOW, Reason.LATE)
_SERVER_NAMES = {VIP: "the Service address", NODE_CACHE: "the node's cache"}
_PLAIN = frozenset({NameKind.HEADLESS, NameKind.CLUSTER_IP, NameKind.EXTERNAL_NAME})


class Place(NamedTuple):
    """Some nodes, as one subject."""

    subject: subjects.Subject
    where: str
    nodes: frozenset[str]
    symptoms: list[DnsSymptom]


def is_plain(check: DnsCheck) -> bool:
    """Whether it asks one server over UDP for a Service's own name."""
    return check.style is Style.DIRECT and check.kind in _PLAIN


def failing(evidence: Evidence) -> list[DnsSymptom]:
    """The plain queries that fail, and that no deeper rule has explained."""
    return [symptom for symptom in evidence.symptoms(DnsCheck) if is_plain(symptom.check)]


def delayed(evidence: Evidence) -> list[DnsSymptom]:
    """The slow and late answers, without those that had ended well before the same server's latest timeout."""
    symptoms, timed_out = evidence.symptoms(DnsCheck), dict[str, float]()
    if not (slow := [symptom for symptom in symptoms if symptom.result.reason in DELAYED]):
        return []
    for lost in (symptom for symptom in symptoms if symptom.result.reason is Reason.TIMEOUT):
        timed_out[lost.check.server] = max(lost.result.last, timed_out.get(lost.check.server, 0))
    return [s for s in slow if not 0 < s.result.ended < timed_out.get(s.check.server, 0) - pace.LASTING]


def passes(evidence: Evidence, nodes: Iterable[str], matches: Callable[[DnsCheck], object] = is_plain) -> list[Pass]:
    return evidence.compare(nodes, DnsCheck, matches).passed


def passes_beside(
    evidence: Evidence, symptoms: Sequence[DnsSymptom], matches: Callable[[DnsCheck], object] = is_plain
) -> list[Pass]:
    """The matching queries that pass from the same node to the same server as one of the symptoms."""
    cells = {(symptom.node, symptom.check.server) for symptom in symptoms}
    return [
        one for one in passes(evidence, (node for node, _ in cells), matches) if (one.node, one.check.server) in cells
    ]


def same_servers_answer(
    evidence: Evidence, symptoms: Sequence[DnsSymptom], how: str = "", *, required: bool = True
) -> Comparison:
    """The comparison for queries that fail at servers which answer plain queries."""
    passed = passes_beside(evidence, symptoms) or _repaired_beside(symptoms)
    return Comparison(
        f"{how or 'For comparison'}, {servers(passed)} answered {some((one.check.name for one in passed), 3)} from "
        f"{some(one.node for one in passed)}.",
        passed,
        required=required,
    )


def _repaired_beside(symptoms: Sequence[DnsSymptom]) -> list[Pass]:
    """The plain queries to the same servers that have passed again for a while, during which these went on failing."""
    return [
        Measurement(symptom.summary, result)
        for symptom in symptoms
        for result in symptom.summary.of(DnsCheck)
        if is_plain(result.check) and result.check.server == symptom.check.server
        if 0 < result.ended <= symptom.result.last - pace.LASTING
    ]


def elsewhere(evidence: Evidence, place: Place) -> Comparison:
    """The comparison with the nodes outside a place, if there are any."""
    checks = {symptom.check for symptom in place.symptoms}
    targets = {check.server for check in checks}
    asking = (
        node for node in askers(evidence) - place.nodes if not targets.isdisjoint(evidence.summaries[node].servers)
    )
    passed = evidence.without_failure(asking, DnsCheck, checks.__contains__)
    return Comparison(f"From {some(one.node for one in passed)} the same queries pass.", passed, required=False)


def wait_for_plain(evidence: Evidence, nodes: Collection[str]) -> float | None:
    """How long to wait if these nodes also lose plain queries, since both losses may have one cause."""
    lost = sum(s.node in nodes and s.result.failing and s.result.reason is Reason.TIMEOUT for s in failing(evidence))
    return WITHOUT_COMPARISON if lost >= max(2, len(nodes) / 2) else None


def wait_for_sizes(evidence: Evidence, nodes: Iterable[str]) -> float | None:
    """If made-up names pass, every real name may happen to have a size that is lost."""
    made_up = passes(evidence, islice(nodes, _NODES_LOOKED_AT), lambda check: check.kind is NameKind.CONTROL)
    lost = {s.check.family for s in evidence.symptoms(DnsCheck) if s.result.reason is Reason.TIMEOUT}
    if not (made_up and lost):
        return None
    return _SIZES_TRIED if len(lost) == 1 else _SIZES_TRIED_DUAL_STACK


def askers(evidence: Evidence, server: str = "") -> set[str]:
    """The nodes that ask this server, or any server, without those that are starved or already blamed."""
    summaries = evidence.summaries.values()
    asking = {s.node for s in summaries if (server in s.servers if server else s.servers) and not s.starved}
    return asking - evidence.blamed_nodes()


def dns_service(evidence: Evidence) -> tuple[str, str]:
    """Its namespace and name."""
    key = next((s.dns_service for s in evidence.summaries.values() if "/" in s.dns_service), USUAL_SERVICE)
    namespace, _, name = key.partition("/")
    return namespace, name


def read_logs(namespace: str, service: str) -> str:
    """Goes by the Service, since the labels of the DNS pods differ between distributions."""
    return kubectl_in(namespace, "logs", f"service/{service}", "--tail=20")


def behind_service(evidence: Evidence, nodes: Collection[str] | None = None) -> list[DnsSymptom]:
    """What fails at the Service address or the node's cache, both of which pass queries on to the replicas."""
    return [s for s in evidence.symptoms(DnsCheck) if not is_replica(s.check) and (nodes is None or s.node in nodes)]


def places(evidence: Evidence, symptoms: Sequence[DnsSymptom]) -> Iterator[Place]:
    """One for each node, or one for the cluster if most or many nodes have the symptoms."""
    by_node = grouped(symptoms, lambda symptom: symptom.node)
    total = len(askers(evidence) | by_node.keys()) if by_node else 0
    sure = {node: own for node, own in by_node.items() if convincing(evidence, own)}
    if len(sure) <= MOST_NAMED and len(by_node) <= max(1, total / 2):
        yield from (Place(subjects.node(node), f"on {node}", frozenset({node}), own) for node, own in sure.items())
    elif convincing(evidence, symptoms):
        where = "on every node" if len(by_node) == total else f"on {len(by_node)} of {total} nodes ({some(by_node)})"
        yield Place(subjects.CLUSTER, where, frozenset(by_node), list(symptoms))


def servers(measurements: Iterable[Measurement[DnsCheck]]) -> str:
    """Such as "coredns-0 and the Service address"."""
    return some(map(server_name, {one.check.server for one in measurements}))


def server_name(server: str) -> str:
    return _SERVER_NAMES.get(server, server)


def answers(symptoms: Iterable[DnsSymptom]) -> str:
    """What the servers answered, such as "NXDOMAIN and SERVFAIL"."""
    reasons = {symptom.result.reason for symptom in symptoms}
    return some("wrong records" if reason is Reason.WRONG_ANSWER else str(reason).upper() for reason in reasons)

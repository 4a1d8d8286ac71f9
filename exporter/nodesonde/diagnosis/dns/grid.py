"""The direct queries for cluster names, as cells of node, server and name that fail or pass."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from nodesonde.diagnosis.case import Case, Symptom
from nodesonde.diagnosis.downstream import is_replica
from nodesonde.diagnosis.weights import convincing, grouped
from nodesonde.diagnosis.wording import some
from nodesonde.model.checks import NODE_CACHE, VIP, DnsCheck, NameKind, Style
from nodesonde.model.findings import CLUSTER
from nodesonde.model.observations import Reason
from nodesonde.model.summary import Result

DnsSymptom = Symptom[DnsCheck]

WITHOUT_CONTROL = 50.0
"""How long a finding waits while the checks that should bear it out do not."""
_MOST_NAMED = 5
_SPOKEN = {VIP: "the Service address", NODE_CACHE: "the node's cache"}
_PLAIN = frozenset({NameKind.HEADLESS, NameKind.CLUSTER_IP, NameKind.EXTERNAL_NAME})


class Pass(NamedTuple):
    node: str
    check: DnsCheck
    result: Result[DnsCheck]


class Place(NamedTuple):
    """Some nodes, as one subject."""

    subject: str
    where: str
    nodes: frozenset[str]
    symptoms: list[DnsSymptom]


def is_plain(check: DnsCheck) -> bool:
    return check.style is Style.DIRECT and check.kind in _PLAIN


def failing(case: Case) -> list[DnsSymptom]:
    return [symptom for symptom in case.dns if is_plain(symptom.check)]


def wait_for_plain(case: Case, nodes: Collection[str]) -> float | None:
    """While these nodes also lose plain queries that no rule has explained, their other losses may share that cause."""
    lost = sum(s.node in nodes and s.result.failing and s.result.reason is Reason.TIMEOUT for s in failing(case))
    return WITHOUT_CONTROL if lost >= max(2, len(nodes) / 2) else None


def passes(case: Case, nodes: Iterable[str]) -> list[Pass]:
    """Of every kind and style, as far as these nodes' summaries list them."""
    summaries = (case.summaries[node] for node in set(nodes) if node in case.summaries)
    return [Pass(s.node, result.check, result) for s in summaries for result in s.dns if not result.failures]


def plain_passes(case: Case, nodes: Iterable[str]) -> list[Pass]:
    return [one for one in passes(case, nodes) if is_plain(one.check)]


def askers(case: Case, server: str = "") -> set[str]:
    """The nodes that ask this server, or any, less those that are blamed for something already."""
    blamed = {finding.subject.removeprefix("node/") for finding in case.found}
    asking = (node for node, s in case.summaries.items() if (server in s.servers if server else s.servers))
    return set(asking) - blamed


def dns_service(case: Case) -> tuple[str, str]:
    """Its namespace and name."""
    key = next((s.dns_service for s in case.summaries.values() if "/" in s.dns_service), "kube-system/kube-dns")
    namespace, _, name = key.partition("/")
    return namespace, name


def behind_service(case: Case, nodes: Collection[str] | None = None) -> list[DnsSymptom]:
    """What fails at the Service address or the node's cache, both of which pass queries on to the replicas."""
    return [s for s in case.dns if not is_replica(s.check) and (nodes is None or s.node in nodes)]


def places(case: Case, symptoms: Sequence[DnsSymptom]) -> Iterator[Place]:
    """One for each node, or one for the cluster if most or many nodes have it."""
    by_node = grouped(symptoms, lambda symptom: symptom.node)
    total = len(askers(case) | by_node.keys())
    sure = {node: own for node, own in by_node.items() if convincing(case, own)}
    if len(sure) > _MOST_NAMED or len(by_node) > max(1, total / 2):
        if convincing(case, symptoms):
            where = (
                "on every node" if len(by_node) == total else f"on {len(by_node)} of {total} nodes ({some(by_node)})"
            )
            yield Place(CLUSTER, where, frozenset(by_node), list(symptoms))
    else:
        yield from (Place(f"node/{node}", f"on {node}", frozenset({node}), own) for node, own in sure.items())


def servers(symptoms: Iterable[DnsSymptom]) -> str:
    """Such as "coredns-0 and the Service address"."""
    return some(_SPOKEN.get(server, server) for server in {symptom.check.server for symptom in symptoms})


def elsewhere(case: Case, place: Place) -> tuple[str, ...]:
    """The control for a place, as a line of evidence, if there is one."""
    others = askers(case) - place.nodes
    return (f"From {some(others)} the same queries show nothing of the kind.",) if others else ()

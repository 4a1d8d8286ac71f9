"""Nodes that get no answers from the DNS Service as a whole."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from nodesonde.diagnosis.case import Case, Symptom, Verdict
from nodesonde.diagnosis.dns import grid
from nodesonde.diagnosis.dns.grid import DnsSymptom
from nodesonde.diagnosis.downstream import is_replica
from nodesonde.diagnosis.weights import convincing, grouped, rate
from nodesonde.diagnosis.wording import command, counts, some
from nodesonde.model import pace
from nodesonde.model.checks import NODE_CACHE, VIP, Action, NameKind
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.observations import UNANSWERED, Reason
from nodesonde.model.summary import Topic

_PROXY_CATCHES_UP = 20.0
_SIZES_TRIED = 40.0


def no_replicas(case: Case) -> Iterator[Verdict]:
    said = [(node, n.detail) for node, s in case.summaries.items() for n in s.notices if n.topic is Topic.NO_REPLICAS]
    if back := {node for node, detail in said if detail == pace.OVER}:
        ended = max(n.since for node in back for n in case.summaries[node].notices if n.detail == pace.OVER)
        behind = grid.behind_service(case, back)
        yield Verdict(None, absorbs=[s for s in behind if s.result.last < ended + _PROXY_CATCHES_UP])
    since = {
        node: notice.since
        for node, _ in said
        for notice in case.summaries[node].notices
        if notice.topic is Topic.NO_REPLICAS and notice.detail != pace.OVER
    }
    if symptoms := [symptom for symptom in case.dns if symptom.result.last >= since.get(symptom.node, math.inf)]:
        yield Verdict(_unavailable(case, "has no ready replica", symptoms), symptoms, case.dns)


def no_replica_answers(case: Case) -> Iterator[Verdict]:
    failing = [symptom for symptom in grid.failing(case) if is_replica(symptom.check)]
    cut, local = _cut_off(case, failing)
    everyone = grid.askers(case) | cut.keys()
    symptoms = [symptom for own in cut.values() for symptom in own]
    if len(cut.keys() - local) >= 0.8 * max(1, len(everyone)):
        if convincing(case, symptoms) and not _is_the_last_replica(symptoms):
            what = f"gets no answer from any replica ({some(s.check.server for s in symptoms)})"
            yield Verdict(_unavailable(case, what, symptoms), symptoms, case.dns, _wait_for_sizes(case, cut))
        return
    leaving = [node for node in everyone if set(case.summaries[node].servers.values()) - {"", node}]
    if len(cut) < 0.8 * len(leaving) or len({symptom.check.server for symptom in symptoms}) < 2:
        failing_at = grouped(failing, lambda symptom: symptom.check.server)
        served = {server for server, own in failing_at.items() if _served(case, server, own, cut)}
        symptoms = [symptom for symptom in symptoms if symptom.check.server in served]
    for place in grid.places(case, [symptom for symptom in symptoms if symptom.result.reason in UNANSWERED]):
        yield _blocked(case, place)


def _wait_for_sizes(case: Case, nodes: Iterable[str]) -> float | None:
    """If made-up names pass, every real one may be of a size that is lost. The controls will soon tell."""
    passes = grid.passes(case, islice(nodes, 20))
    return _SIZES_TRIED if any(one.check.kind is NameKind.CONTROL for one in passes) else None


def _is_the_last_replica(symptoms: Sequence[DnsSymptom]) -> bool:
    """Whether all are of one replica, since the failures of the others have a cause already."""
    servers = {symptom.check.server for symptom in symptoms}
    return len(servers) == 1 and any(
        result.failing and is_replica(result.check) and result.check.server not in servers
        for result in symptoms[0].summary.dns
    )


def _cut_off(case: Case, failing: Sequence[DnsSymptom]) -> tuple[dict[str, list[DnsSymptom]], set[str]]:
    """The nodes that no replica on another node answers, and those of them that one on their own node does.

    A filter on a node's way out does not touch a replica on that same node.
    """
    delayed = [symptom for symptom in case.dns if symptom.result.reason in (Reason.SLOW, Reason.LATE)]
    late, waiting = {symptom.check.server for symptom in delayed}, {symptom.node for symptom in delayed}
    by_node = grouped(failing, lambda symptom: symptom.node)
    passing = grouped((p for p in grid.plain_passes(case, by_node) if is_replica(p.check)), lambda p: p.node)
    cut = {}
    for node, own in by_node.items():
        hosts, servers = own[0].summary.servers, {symptom.check.server for symptom in own}
        good = {one.check.server for one in passing.get(node, ())}
        remote = {server for server, host in hosts.items() if host not in ("", node)}
        spared = not good or (remote and not good & (remote | servers) and servers & remote)
        if spared and rate(own) > 0.7 and node not in waiting and not servers <= late:
            cut[node] = own
    return cut, cut.keys() & passing.keys()


def _blocked(case: Case, place: grid.Place) -> Verdict:
    # A rule on the port may work in both directions, and so hide a replica on that node from the others.
    inside = [
        s
        for s in case.dns
        if s.node not in place.nodes
        and s.summary.servers.get(s.check.server) in place.nodes
        and s.result.reason in UNANSWERED
    ]
    evidence = [
        f"To {some(s.check.server for s in place.symptoms)}: {counts(place.symptoms, 'queries')}.",
        *grid.elsewhere(case, place)[: not inside],
    ]
    if any(any(symptom.summary.peers.values()) for symptom in place.symptoms):
        evidence.append("The probes of other ports show no cut between pods that would explain it.")
    if inside:
        evidence.append(f"Nor do other nodes reach {some(s.check.server for s in inside)}, which runs there.")
    finding = Finding(
        Cause.DNS_BLOCKED,
        place.subject,
        Severity.CRITICAL,
        f"Pods {place.where} cannot reach the DNS replicas, which answer from elsewhere.",
        tuple(evidence),
        "Look on the node for a firewall rule or a network policy on the DNS port: "
        + command("kubectl", "debug", f"node/{min(place.nodes)}", "-it", "--profile=netadmin", "--image=busybox"),
    )
    own = [symptom for symptom in case.dns if symptom.node in place.nodes]
    return Verdict(finding, place.symptoms, [*own, *inside, *grid.behind_service(case, {s.node for s in inside})])


def service_or_cache(case: Case) -> Iterator[Verdict]:
    """The replicas answer a node, and what stands in front of them does not."""
    by_node = grouped(grid.failing(case), lambda symptom: symptom.node)
    passing = grouped(grid.plain_passes(case, by_node), lambda one: one.node)
    blamed: dict[str, list[DnsSymptom]] = {VIP: [], NODE_CACHE: []}
    for node, own in by_node.items():
        good = passing.get(node, [])
        if not any(is_replica(one.check) for one in good) or convincing(case, (s for s in own if is_replica(s.check))):
            continue
        vip, cache = ([s for s in own if s.check.server == server] for server in (VIP, NODE_CACHE))
        # A cache may have taken over the Service's address too, and then both refuse when it is down.
        cache_first = not vip or any(
            symptom.result.reason not in (Reason.TIMEOUT, Reason.SERVFAIL) for symptom in cache
        )
        server, symptoms = (NODE_CACHE, cache) if cache_first else (VIP, vip)
        if len(symptoms) >= sum(one.check.server == server for one in good) / 2:
            blamed[server] += symptoms
    for server, symptoms in blamed.items():
        for place in grid.places(case, symptoms):
            replicas = some(p.check.server for node in place.nodes for p in passing[node] if is_replica(p.check))
            api = [s for s in case.api if s.node in place.nodes and s.result.reason in UNANSWERED and server == VIP]
            by_service = [s for s in api if s.check.action is not Action.CONNECT or s.check.target == VIP]
            evidence = (f"Asked directly from the same place, {replicas} answer.", *grid.elsewhere(case, place))
            absorbs: list[Symptom[Any]] = [*grid.behind_service(case, place.nodes), *by_service]
            yield Verdict(_in_front(server, place, evidence), place.symptoms, absorbs)


def _in_front(server: str, place: grid.Place, controls: tuple[str, ...]) -> Finding:
    cause, what, suspect = Cause.SERVICE_PROXY_BROKEN, "The DNS Service's address", "kube-proxy, or what replaces it,"
    if server == NODE_CACHE:
        cause, what, suspect = Cause.DNS_CACHE_FAILING, "The node's DNS cache", "the node-local-dns pod"
    return Finding(
        cause,
        place.subject,
        Severity.CRITICAL,
        f"{what} fails {place.where}, while every replica answers.",
        (f"{what}: {counts(place.symptoms, 'queries')}.", *controls),
        f"On that node, read the log of {suspect} and restart it. Find its pod with "
        + command("kubectl", "get", "pods", "-A", "--field-selector", f"spec.nodeName={min(place.nodes)}"),
    )


def _served(case: Case, server: str, symptoms: Sequence[DnsSymptom], cut: Container[str]) -> bool:
    """Whether it answers some node other than its own, if only for most names."""
    others = grid.askers(case, server) - {symptoms[0].summary.servers.get(server, "")}
    failing = Counter(symptom.node for symptom in symptoms)
    if others - failing.keys():
        return True
    passes = grid.plain_passes(case, (node for node in others if node not in cut))
    passing = Counter(one.node for one in passes if one.check.server == server)
    return any(count > failing[node] for node, count in passing.items())


def _unavailable(case: Case, what: str, symptoms: Sequence[DnsSymptom]) -> Finding:
    namespace, name = grid.dns_service(case)
    return Finding(
        Cause.DNS_UNAVAILABLE,
        f"service/{namespace}/{name}",
        Severity.CRITICAL,
        f"Cluster DNS is down: {namespace}/{name} {what}.",
        (f"From {some(symptom.node for symptom in symptoms)}: {counts(symptoms, 'queries')}.",),
        "See whether the replicas run, and what they log: "
        + command("kubectl", "-n", namespace, "get", "deployments,pods", "-l", "k8s-app=kube-dns", "-o", "wide"),
    )

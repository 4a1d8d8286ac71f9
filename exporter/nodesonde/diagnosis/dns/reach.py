"""Nodes that get no answers from the DNS Service as a whole."""

from collections.abc import Iterator, Sequence
from typing import Any

from nodesonde.diagnosis.case import Case, Symptom, Verdict
from nodesonde.diagnosis.dns import grid
from nodesonde.diagnosis.dns.grid import DnsSymptom, Pass
from nodesonde.diagnosis.downstream import is_replica
from nodesonde.diagnosis.weights import convincing, grouped, rate
from nodesonde.diagnosis.wording import command, counts, some
from nodesonde.model.checks import NODE_CACHE, VIP, Action
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.observations import UNANSWERED, Reason
from nodesonde.model.summary import Topic


def no_replicas(case: Case) -> Iterator[Verdict]:
    nodes = {node for node, s in case.summaries.items() if any(n.topic is Topic.NO_REPLICAS for n in s.notices)}
    symptoms = [symptom for symptom in case.dns if symptom.node in nodes]
    if symptoms:
        yield Verdict(_unavailable(case, "has no ready replica", symptoms), symptoms, case.dns)


def no_replica_answers(case: Case) -> Iterator[Verdict]:
    solid = [s for s in grid.failing(case) if is_replica(s.check) and rate([s]) > 0.7]
    by_node = grouped((s for s in solid if s.result.reason not in (Reason.SLOW, Reason.LATE)), lambda s: s.node)
    passing = grouped((p for p in grid.plain_passes(case, by_node) if is_replica(p.check)), lambda p: p.node)
    late = {symptom.check.server for symptom in case.dns if symptom.result.reason in (Reason.SLOW, Reason.LATE)}
    deaf = {
        node: own for node, own in by_node.items() if node not in passing and not {s.check.server for s in own} & late
    }
    if len(deaf) >= 0.8 * max(1, len(grid.askers(case))):
        symptoms = [symptom for own in deaf.values() for symptom in own]
        if convincing(case, symptoms):
            what = f"gets no answer from any replica ({some(s.check.server for s in symptoms)})"
            yield Verdict(_unavailable(case, what, symptoms), symptoms, case.dns)
        return
    # A filter on a node's way out does not touch a replica on that same node.
    cut = {node: own for node, own in by_node.items() if node in deaf or _only_local(case, node, passing.get(node, ()))}
    failing_at = grouped(solid, lambda symptom: symptom.check.server)
    served = {server: _served(case, server, symptoms) for server, symptoms in failing_at.items()}
    blocked = [s for node, own in cut.items() if any(served[s.check.server] for s in own) for s in own]
    for place in grid.places(case, [s for s in blocked if s.result.reason in UNANSWERED and served[s.check.server]]):
        servers = some(symptom.check.server for symptom in place.symptoms)
        finding = Finding(
            Cause.DNS_BLOCKED,
            place.subject,
            Severity.CRITICAL,
            f"Pods {place.where} cannot reach the DNS replicas, which answer other nodes.",
            (
                f"To {servers}: {counts(place.symptoms, 'queries')}.",
                *grid.elsewhere(case, place),
                "Other traffic from there to pods on other nodes passes.",
            ),
            "Look on the node for a firewall rule or a network policy on the DNS port: "
            + command("kubectl", "debug", f"node/{min(place.nodes)}", "-it", "--profile=netadmin", "--image=busybox"),
        )
        yield Verdict(finding, place.symptoms, [s for s in case.dns if s.node in place.nodes])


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
        f"Read the log of {suspect} there, and restart it: "
        + command("kubectl", "get", "pods", "-A", "--field-selector", f"spec.nodeName={min(place.nodes)}"),
    )


def _only_local(case: Case, node: str, passing: Sequence[Pass]) -> bool:
    return bool(passing) and all(case.summaries[node].servers.get(one.check.server) == node for one in passing)


def _served(case: Case, server: str, symptoms: Sequence[DnsSymptom]) -> bool:
    """Whether it answers some node other than its own."""
    failing = {symptom.node for symptom in symptoms} | {symptoms[0].summary.servers.get(server, "")}
    return bool(grid.askers(case, server) - failing)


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

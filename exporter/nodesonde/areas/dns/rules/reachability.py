"""Nodes that get no answers from any DNS server."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from nodesonde.areas.dns.checks import DnsCheck, is_replica
from nodesonde.areas.dns.rules import queries
from nodesonde.areas.dns.rules.queries import DnsSymptom, Pass
from nodesonde.areas.dns.rules.unavailable import unavailable
from nodesonde.areas.network.checks import PathCheck, Test
from nodesonde.core import pace
from nodesonde.core.causes import Cause
from nodesonde.core.checks import Network
from nodesonde.core.evidence import Evidence, Measurement, NoFailure
from nodesonde.core.explanations import Comparison, Explanation, Failing
from nodesonde.core.noise import convincing, grouped, rate
from nodesonde.core.observations import UNANSWERED
from nodesonde.core.rules import rule
from nodesonde.core.subjects import CLUSTER
from nodesonde.core.thresholds import DEAD, OFTEN
from nodesonde.core.wording import command, some

_NEARLY_EVERY_NODE = 0.8
_CUT_OFF = 0.7
"""A node that loses more than this share of its queries to the replicas is cut off from them.

Less will do if those replicas are known to work."""
_SAMPLE = 20


@rule(Cause.DNS_BLOCKED)
def no_replica_answers(evidence: Evidence) -> Iterator[Explanation]:
    failing = [symptom for symptom in queries.failing(evidence) if is_replica(symptom.check)]
    if not failing:
        return
    cut, served_locally = _cut_off(evidence, failing)
    everyone = queries.askers(evidence) | cut.keys()
    symptoms = [symptom for own in cut.values() for symptom in own]
    if len(cut.keys() - served_locally) >= _NEARLY_EVERY_NODE * max(1, len(everyone)):
        if convincing(evidence, symptoms) and not _is_the_last_replica(symptoms):
            yield unavailable(evidence, symptoms, must_last=queries.wait_for_sizes(evidence, cut))
        return
    asking_remotely = [node for node in everyone if set(evidence.summaries[node].servers.values()) - {"", node}]
    if len(cut) < _NEARLY_EVERY_NODE * len(asking_remotely) or len({s.check.server for s in symptoms}) < 2:
        failing_at = grouped(failing, lambda symptom: symptom.check.server)
        alive = {server for server, own in failing_at.items() if _answers_other_nodes(evidence, server, own, cut)}
        symptoms = [symptom for symptom in symptoms if symptom.check.server in alive]
    for place in queries.places(evidence, [symptom for symptom in symptoms if symptom.result.reason in UNANSWERED]):
        yield _blocked(evidence, place)


@rule(Cause.DNS_BLOCKED)
def only_nameserver_fails(evidence: Evidence) -> Iterator[Explanation]:
    """For a cluster with no DNS Service, where an agent knows no replica and asks only its pod's nameserver."""
    alone = (s for s in queries.failing(evidence) if not is_replica(s.check) and not any(s.summary.servers.values()))
    by_node = grouped(alone, lambda symptom: symptom.node)
    passing = Counter(one.node for one in queries.passes(evidence, by_node))
    cut = {node: own for node, own in by_node.items() if rate(own) > _CUT_OFF and not passing[node]}
    symptoms = [symptom for own in cut.values() for symptom in own]
    if not convincing(evidence, symptoms):
        return
    if len(cut) >= _NEARLY_EVERY_NODE * len(queries.askers(evidence) | cut.keys()):
        yield unavailable(evidence, symptoms, must_last=queries.wait_for_sizes(evidence, cut))
    else:
        yield from (_blocked(evidence, place) for place in queries.places(evidence, symptoms))


def _is_the_last_replica(symptoms: Sequence[DnsSymptom]) -> bool:
    """True if these failures are all at one replica, and earlier rules explained the other replicas'."""
    servers = {symptom.check.server for symptom in symptoms}
    return len(servers) == 1 and any(
        result.failing and is_replica(result.check) and result.check.server not in servers
        for result in symptoms[0].summary.of(DnsCheck)
    )


def _cut_off(evidence: Evidence, failing: Sequence[DnsSymptom]) -> tuple[dict[str, list[DnsSymptom]], set[str]]:
    """The nodes that no replica on another node answers, and those of them that a replica on their own node answers.

    A filter on a node's way out does not touch a replica on that same node.
    """
    delayed = queries.delayed(evidence)
    late, waiting = {symptom.check.server for symptom in delayed}, {symptom.node for symptom in delayed}
    by_node = grouped(failing, lambda symptom: symptom.node)
    passing = grouped((p for p in queries.passes(evidence, by_node) if is_replica(p.check)), lambda p: p.node)
    working = _working(evidence, failing)
    cut = {}
    for node, listed in by_node.items():
        own = _without_earlier_fault(listed, evidence.facts.interval)
        hosts, servers = own[0].summary.servers, {symptom.check.server for symptom in own}
        good = {one.check.server for one in passing.get(node, ())}
        good |= {symptom.check.server for symptom in listed if symptom.result.ended} - servers
        if servers <= working and _most_names_fail(own, passing.get(node, ())):
            good -= servers  # Under a partial loss, a few names pass by luck.
        remote = {server for server, host in hosts.items() if host not in ("", node)}
        no_remote_answer = not good or (remote and not good & (remote | servers) and servers & remote)
        enough = OFTEN if servers <= working else _CUT_OFF
        if no_remote_answer and rate(own) > enough and node not in waiting and not servers <= late:
            cut[node] = own
    return cut, cut.keys() & passing.keys()


def _working(evidence: Evidence, failing: Sequence[DnsSymptom]) -> set[str]:
    """The replicas that lose no query from their own node, or from most nodes that ask them."""
    working = set()
    for server, own in grouped(failing, lambda symptom: symptom.check.server).items():
        losing = {symptom.node for symptom in own}
        spared = queries.askers(evidence, server) - losing
        if len(spared) > len(losing) or own[0].summary.servers.get(server) in spared:
            working.add(server)
    return working


def _most_names_fail(own: Sequence[DnsSymptom], passing: Sequence[Pass]) -> bool:
    lost = {symptom.check.name for symptom in own}
    return len(lost) > max(1, len({one.check.name for one in passing} - lost))


def _without_earlier_fault(own: list[DnsSymptom], interval: float) -> list[DnsSymptom]:
    """Leaves out the failures at a replica, if they all stopped well before the others."""
    lately = max(symptom.result.last for symptom in own) - interval - pace.LASTING
    failing = {symptom.check.server for symptom in own if symptom.result.last >= lately}
    return [symptom for symptom in own if symptom.check.server in failing]


def _answers_other_nodes(evidence: Evidence, server: str, symptoms: Sequence[DnsSymptom], cut: Container[str]) -> bool:
    """Whether the replica answers most names from some node other than its own."""
    others = queries.askers(evidence, server) - {symptoms[0].summary.servers.get(server, "")}
    failing = Counter(symptom.node for symptom in symptoms)
    if others - failing.keys():
        return True
    passes = queries.passes(evidence, (node for node in others if node not in cut))
    passing = Counter(one.node for one in passes if one.check.server == server)
    return any(count > failing[node] for node, count in passing.items())


def _blocked(evidence: Evidence, place: queries.Place) -> Explanation:
    # A rule on the port may work in both directions, and so hide a replica on that node from the other nodes.
    inbound = [
        s
        for s in evidence.symptoms(DnsCheck)
        if s.node not in place.nodes
        and s.summary.servers.get(s.check.server) in place.nodes
        and s.result.reason in UNANSWERED
    ]
    own = [symptom for symptom in evidence.symptoms(DnsCheck) if symptom.node in place.nodes]
    probing = (node for node in place.nodes if any(evidence.summaries[node].peers.values()))
    paths = evidence.without_failure(probing, PathCheck, lambda c: c.network is Network.POD and c.test is Test.REACH)
    whom = "the DNS replicas" if is_replica(place.symptoms[0].check) else "their nameserver"
    return Explanation(
        Cause.DNS_BLOCKED,
        place.subject,
        f"Pods {place.where} get no usable answer from {whom}, though DNS works from elsewhere.",
        "Look on the node for a firewall rule or a network policy on the DNS port: "
        + command(
            "kubectl", "debug", f"node/{min(place.nodes)}", "-it", "--profile=netadmin", "--image=busybox", changes=True
        ),
        failing=[Failing(f"To {queries.servers(place.symptoms)}", place.symptoms, "queries")],
        details=[f"Nor do other nodes reach {queries.servers(inbound)}, which runs there."] if inbound else [],
        comparisons=[
            _answer_elsewhere(evidence, place),
            Comparison(
                f"Pods on {some(one.node for one in paths)} reach their peers on other ports.", paths, required=False
            ),
        ],
        explains=[*own, *inbound, *queries.behind_service(evidence, {symptom.node for symptom in inbound})],
        must_last=_wait_for_wider_causes(evidence, place),
    )


def _wait_for_wider_causes(evidence: Evidence, place: queries.Place) -> float | None:
    """If most nodes get no answer, the few queries that have not failed yet may only be the last to be asked.

    If one node loses only part of its queries, and only to one replica, the other nodes may have been lucky so far.
    """
    if place.subject != CLUSTER:
        one_replica = len({symptom.check.server for symptom in place.symptoms}) == 1
        return queries.WITHOUT_COMPARISON if one_replica and rate(place.symptoms) <= DEAD else None
    settling = pace.settling(evidence.facts.interval, len(evidence.summaries))
    return max(settling, queries.wait_for_sizes(evidence, place.nodes) or 0)


def _answer_elsewhere(evidence: Evidence, place: queries.Place) -> Comparison:
    """The servers that fail must answer some other node, or a pod on their own node."""
    cells = {(symptom.node, symptom.check.server) for symptom in place.symptoms}
    passed: list[Measurement[DnsCheck] | NoFailure] = []
    answering = []
    for server in sorted({server for _, server in cells}):

        def matches(check: DnsCheck, server: str = server) -> bool:
            return check.server == server and queries.is_plain(check)

        others = sorted(node for node in queries.askers(evidence, server) if (node, server) not in cells)[:_SAMPLE]
        found = [*evidence.without_failure(others, DnsCheck, matches)] or queries.passes(evidence, others, matches)
        passed += found
        answering += [server] if found else []
    who = some(queries.server_name(server) for server in answering)
    return Comparison(f"Queries from {some(one.node for one in passed)} are answered by {who}.", passed)

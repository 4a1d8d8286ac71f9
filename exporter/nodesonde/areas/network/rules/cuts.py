"""Paths on which nothing gets through, or nothing of one protocol."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from nodesonde.areas.network.checks import PathCheck, Test
from nodesonde.areas.network.rules.loss import lossy_bursts
from nodesonde.areas.network.rules.scopes import MOST_PATHS, Scope, link_of, locate
from nodesonde.core import pace
from nodesonde.core.causes import Cause
from nodesonde.core.checks import Network
from nodesonde.core.evidence import Evidence, Measurement, NoFailure, Symptom
from nodesonde.core.explanations import Comparison, Explanation, Failing
from nodesonde.core.impact import all_about, lost_across
from nodesonde.core.noise import grouped, rate
from nodesonde.core.observations import UNANSWERED
from nodesonde.core.rules import rule
from nodesonde.core.summary import Topic
from nodesonde.core.thresholds import CLEAR_FAILURES, DEAD, MOSTLY
from nodesonde.core.wording import counts, some

_SMALL_CLUSTER = 10
_LONG_CUT = 8
"""Greetings in a row. With the bursts that go with them, even heavy loss lets something through."""
_SILENT_BURSTS = 60
"""A path that lost this many packets of its bursts, and passed none, is cut even if greetings passed earlier."""
_BESIDE_SILENCE = {"udp": 0.0, "tcp": MOSTLY}
"""The share of its greetings that must have failed then. Bursts are UDP, so they prove less of TCP."""

_way = attrgetter("node", "check.peer", "check.family")
PathSymptom = Symptom[PathCheck]


@rule(Cause.NODE_ISOLATED)
def nothing_passes(evidence: Evidence) -> Iterator[Explanation]:
    """Tells an isolated node from a broken overlay, a zone's partition and a blocked path."""
    by_link = grouped(_dead_greetings(evidence), _way).values()
    dead = [symptom for own in by_link if len(own) == 2 or own[0].summary.notes(Topic.NO_UDP) for symptom in own]
    for scope in _few(part for whole in locate(evidence, dead) for part in _told_apart(evidence, whole)):
        yield _cut(evidence, scope)


@rule(Cause.PATH_BLOCKED)
def one_protocol_blocked(evidence: Evidence) -> Iterator[Explanation]:
    """All TCP or all UDP. If a listed port of the same protocol passes, it is left to the rule for ports."""
    greetings = dict.fromkeys([*_dead_greetings(evidence), *_failing_with_other_ports(evidence)])
    for protocol, symptoms in grouped(greetings, lambda s: s.check.protocol).items():
        other = "udp" if protocol == "tcp" else "tcp"
        whole = [s for s in symptoms if not _passes(s, protocol) and _passes(s, other)]
        for scope in _few(scope for scope in locate(evidence, whole) if scope.kind != "cluster"):
            passed = [one for symptom in scope.symptoms for one in _passes(symptom, other)]
            yield Explanation(
                Cause.ZONE_PARTITION if scope.kind == "zone" else Cause.PATH_BLOCKED,
                scope.subject,
                f"{protocol.upper()} between pods is blocked {scope.where}, while {other.upper()} passes.",
                f"Look for a firewall rule or a network policy on that path. {scope.try_again}",
                failing=[Failing(scope.listing, scope.symptoms, "probes")],
                details=scope.limits,
                comparisons=[
                    Comparison(f"{other.upper()} passes on the same paths.", passed),
                    scope.other_paths(evidence),
                ],
                explains=_caused_by(evidence, scope),
            )


def _told_apart(evidence: Evidence, scope: Scope) -> list[Scope]:
    """Two faults can take every pod path of a small cluster. The nodes' own addresses show which node is isolated."""
    if scope.kind != "cluster" or len(evidence.summaries) > _SMALL_CLUSTER:
        return [scope]
    under = {link_of(s) for s in _host_symptoms(evidence, scope) if s.result.ever_passed}
    isolated = list(locate(evidence, [symptom for symptom in scope.symptoms if link_of(symptom) in under]))
    rest = [symptom for symptom in scope.symptoms if link_of(symptom) not in under]
    if len(isolated) != 1 or isolated[0].kind != "node" or not all(map(_host_passes, rest)):
        return [scope]
    return [*isolated, *locate(evidence, [s for s in rest if not isolated[0].crosses(evidence, *link_of(s))])]


def _dead_greetings(evidence: Evidence) -> list[PathSymptom]:
    """The greetings that fail on a path that is cut. The bursts decide that, since they count many more packets."""
    by_kind = grouped(evidence.symptoms(PathCheck), attrgetter("check.network", "check.test"))
    lossy = _lossy_ways(evidence, by_kind.get((Network.POD, Test.REACH), ()))
    bursts = by_kind.get((Network.POD, Test.BURST), ())
    silent = {_way(s) for s in bursts if s.result.failures == s.result.attempts >= _SILENT_BURSTS}
    return [
        s
        for s in by_kind.get((Network.POD, Test.REACH), ())
        if s.check.port == s.summary.peer_port
        and s.result.reason in UNANSWERED
        and s.result.failures >= CLEAR_FAILURES
        and s.result.failures >= s.result.attempts * (_BESIDE_SILENCE[s.check.protocol] if _way(s) in silent else DEAD)
        and not (lossy and _way(s) in lossy)
    ]


def _failing_with_other_ports(evidence: Evidence) -> list[PathSymptom]:
    """The greetings that mostly fail, as do the listed ports beside them. A filter that comes and goes gives that."""
    paths = evidence.symptoms(PathCheck)
    tried = (s for s in paths if s.check.test is Test.REACH and s.check.network is Network.POD and s.result.failing)
    failing = (s for s in tried if s.result.reason in UNANSWERED and s.result.failures >= CLEAR_FAILURES)
    by_way = grouped((s for s in failing if rate([s]) > MOSTLY), lambda s: (_way(s), s.check.protocol))
    lossy = set(map(_way, lossy_bursts(evidence)))
    several = (own for (way, _), own in by_way.items() if len(own) > 1 and way not in lossy)
    return [s for own in several for s in own if s.check.port == s.summary.peer_port]


def _lossy_ways(evidence: Evidence, greetings: Iterable[PathSymptom]) -> set[Any]:
    """Leaves out one that loses nearly all while its node's other paths are cut: its few passes came earlier."""
    if not (bursts := lossy_bursts(evidence)):
        return set()
    long_cut = (s for s in greetings if s.check.port == s.summary.peer_port and s.result.failing)
    cut = {_way(s) for s in long_cut if s.result.failures == s.result.attempts >= _LONG_CUT} - set(map(_way, bursts))
    ends = Counter(end for way in cut for end in way[:2])
    return {_way(s) for s in bursts if rate([s]) <= DEAD or max(ends[s.node], ends[s.check.peer]) < 2}


def _passes(symptom: PathSymptom, protocol: str) -> list[Measurement[PathCheck]]:
    """What passes over that protocol to the same pod, on any port."""
    wanted = symptom.check._replace(protocol=protocol, port=0)
    results = symptom.summary.of(PathCheck)
    return [Measurement(symptom.summary, r) for r in results if not r.failures and r.check._replace(port=0) == wanted]


def _host_passes(symptom: PathSymptom) -> list[Measurement[PathCheck]]:
    wanted = (symptom.check.peer, Network.HOST, symptom.check.family)
    results = (r for r in symptom.summary.of(PathCheck) if (r.check.peer, r.check.network, r.check.family) == wanted)
    return [Measurement(symptom.summary, result) for result in results if not result.failing]


def _few(scopes: Iterable[Scope]) -> list[Scope]:
    """Single paths beyond the first few are left to `unexplained_failures`, which is one finding."""
    found = list(scopes)
    return [s for s in found if s.kind != "path"] + [s for s in found if s.kind == "path"][:MOST_PATHS]


def _host_symptoms(evidence: Evidence, scope: Scope) -> list[PathSymptom]:
    host, pod = Network.HOST, Network.POD  # Looking up a member costs more than the rest, for each of 90,000 symptoms.
    hosts = (s for s in evidence.symptoms(PathCheck) if s.check.network is host and s.summary.network is pod)
    # A node address that answers again while its pod goes on failing belongs to an earlier fault.
    return [
        s
        for s in hosts
        if link_of(s) in scope.bad and s.check.family is scope.family
        if not s.result.ended or s.result.ended >= max(pod.result.last for pod in scope.bad[link_of(s)])
    ]


def _caused_by(evidence: Evidence, scope: Scope) -> list[Symptom[Any]]:
    crosses = partial(scope.crosses, evidence)
    paths = [s for s in evidence.symptoms(PathCheck) if s.check.family is scope.family]
    if scope.kind != "cluster":
        paths = [symptom for symptom in paths if crosses(symptom.node, symptom.check.peer)]
    return [*paths, *lost_across(evidence, crosses, but=PathCheck)]


def _cut(evidence: Evidence, scope: Scope) -> Explanation:
    hosts = _host_symptoms(evidence, scope)
    answering = [one for s in scope.symptoms for one in _host_passes(s)] if len(hosts) < len(scope.bad) / 2 else []
    underlay = Comparison(
        "The nodes' own addresses answer on the same paths, so the network under the pod network works.",
        answering,
        required=False,
    )
    reverse = _other_direction(evidence, scope)
    details = list(scope.limits)
    if not underlay.holds and any(symptom.result.ever_passed for symptom in hosts):
        details.insert(0, f"The nodes' own addresses fail too: {counts(hosts, 'probes')}.")
    elif not underlay.holds:
        details.insert(0, "The nodes' own addresses have not answered here, so a broken overlay would look the same.")
    cause, summary = Cause.PATH_BLOCKED, f"Pods cannot connect {scope.where}."
    advice = "Look for a firewall rule, a network policy or a missing route on that path."
    if scope.kind == "zone":
        cause, advice = Cause.ZONE_PARTITION, "Look at the routes and firewall rules between the zones' subnets."
    elif scope.kind != "path" and underlay.holds and not reverse.holds:
        cause, advice = (
            Cause.OVERLAY_BROKEN,
            "Look at the CNI's pod there, and at firewall rules for the overlay's port.",
        )
        summary = f"The pod network is down {scope.where}, while the nodes themselves reach each other."
    elif scope.kind != "path" and not underlay.holds:
        cause, advice = Cause.NODE_ISOLATED, "Look at the node's firewall, security group and routes."
        summary = f"Nothing gets through {scope.where}, though Kubernetes shows the nodes as Ready."
    isolated = cause is Cause.NODE_ISOLATED and scope.kind == "node"
    protocols = some(map(str.upper, {symptom.check.protocol for symptom in scope.symptoms}))
    return Explanation(
        cause,
        scope.subject,
        summary,
        f"{advice} {scope.try_again}",
        failing=[Failing(f"{scope.listing}, {protocols}", scope.symptoms, "probes")],
        details=details,
        comparisons=[reverse, underlay, scope.other_paths(evidence)],
        explains=all_about(evidence, scope.names) if isolated else _caused_by(evidence, scope),
        must_last=_wait_for_its_kubelet(evidence, scope) if isolated else None,
    )


def _wait_for_its_kubelet(evidence: Evidence, scope: Scope) -> float | None:
    """A node that has just died looks isolated until its kubelet's silence shows."""
    if not scope.has_gone_silent(evidence):
        return None
    return max(pace.KUBELET_SILENT + pace.ANSWER_KEPT, pace.settling(evidence.facts.interval, len(evidence.summaries)))


def _other_direction(evidence: Evidence, scope: Scope) -> Comparison:
    """Only a summary that was written well after the failures began can show that the way back works."""
    passed = []
    if scope.kind != "cluster" and not scope.both_ways:
        passed = [
            NoFailure(
                end, PathCheck, PathCheck(start, Network.POD, "tcp", summary.peer_port, family=scope.family).__eq__
            )
            for start, end in scope.bad
            if (summary := evidence.summaries.get(end))
            and summary.written_at > scope.began + evidence.facts.interval / 2
            and start in summary.peers.get(scope.family, ())
            and not any(result.failures and result.check.peer == start for result in summary.of(PathCheck))
        ]
    return Comparison("Connections in the other direction work.", passed, required=False)

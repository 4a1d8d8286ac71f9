"""Sets aside the symptoms of ordinary change, and of agents that are in no state to measure or answer."""

from collections.abc import Iterator, Sequence

from nodesonde.diagnosis.case import Case, Rule, Symptom, Verdict
from nodesonde.diagnosis.downstream import all_about, dns_across
from nodesonde.diagnosis.weights import grouped
from nodesonde.model.checks import Path, PathCheck, Test
from nodesonde.model.observations import Reason
from nodesonde.model.summary import Topic

JOINING = 45.0
"""How long a new node's routes may take to reach the others."""
_MUTE = frozenset({Reason.NO_REPLY, Reason.CONNECTION_REFUSED})


def nodes_coming_and_going(case: Case) -> Iterator[Verdict]:
    """Kubernetes reports a NotReady node itself, and is about to report one whose kubelet has fallen silent."""
    facts = case.facts
    if not facts.nodes or not (case.dns or case.paths or case.api):
        return
    mentioned = {symptom.check.peer for symptom in case.paths}
    mentioned |= {node for summary in case.summaries.values() for node in summary.servers.values() if node}
    not_ready = {name for name, node in facts.nodes.items() if not node.ready}
    if going := not_ready | facts.fading | (mentioned - facts.nodes.keys()):
        yield Verdict(None, absorbs=all_about(case, going))
    new = {name for name, node in facts.nodes.items() if facts.now - node.ready_since < JOINING}
    about = grouped(case.paths if new else (), lambda s: s.node if s.node in new else s.check.peer)
    if coming := {node for node in new if not _had_joined(case, node, about.get(node, ()))}:
        yield Verdict(None, absorbs=all_about(case, coming))


def _had_joined(case: Case, node: str, symptoms: Sequence[Symptom[PathCheck]]) -> bool:
    """Whether its failing paths have worked since it became Ready. Then it has a fault like any other node."""
    ready_since = case.facts.nodes[node].ready_since
    return bool(symptoms) and all(s.result.ever_passed and s.result.since > ready_since for s in symptoms)


def starved_agents(case: Case) -> Iterator[Verdict]:
    nodes = {node for node, s in case.summaries.items() if any(notice.topic is Topic.STARVED for notice in s.notices)}
    if nodes:
        towards = [s for s in case.paths if s.check.peer in nodes and s.check.path is Path.POD]
        own = [s for area in (case.dns, case.paths, case.api) for s in area if s.node in nodes]
        yield Verdict(None, absorbs=[*towards, *own])


def stopped_agents(case: Case) -> Iterator[Verdict]:
    """If its kernel answers for it and it has written nothing since, the agent is at fault and not the path."""
    suspects = {s.check.peer for s in case.paths if s.result.reason in _MUTE} | case.facts.absences.keys()
    to_pods = (s for s in case.paths if s.check.peer in suspects and s.check.path is Path.POD)
    undecided: set[tuple[str, str]] = set()
    for peer, symptoms in grouped(to_pods, lambda symptom: symptom.check.peer).items():
        summary, absence = case.summaries.get(peer), case.facts.absences.get(peer)
        greetings = [s for s in symptoms if s.check[2:5] == ("tcp", s.summary.peer_port, Test.REACH)]
        mute = [s for s in greetings if s.result.reason in _MUTE]
        # A firewall can refuse too, and heavy loss can eat a reply, but then the agent goes on writing.
        quiet = not summary or summary.written_at < min((s.result.since for s in greetings), default=0) + 5
        over = len(mute) * 2 > len(greetings) and any(s.result.ended for s in mute)
        if (mute and quiet) or over or (absence and not absence.pod_ready):
            # Until its next summary is due, it may still be a firewall that DNS suffers from as well.
            if summary and case.facts.now - summary.written_at < summary.heartbeat + 5:
                undecided |= {(symptom.node, peer) for symptom in mute}
            yield Verdict(None, absorbs=symptoms)
    if undecided:
        yield Verdict(None, absorbs=dns_across(case, lambda start, end: (start, end) in undecided))


RULES: tuple[Rule, ...] = (nodes_coming_and_going, starved_agents, stopped_agents)

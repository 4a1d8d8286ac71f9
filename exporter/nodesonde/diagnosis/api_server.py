"""Pods cannot connect to the API server, or to one of its instances."""

import math
from collections.abc import Iterator, Sequence

from nodesonde.diagnosis.case import Case, Rule, Symptom, Verdict
from nodesonde.diagnosis.weights import grouped
from nodesonde.diagnosis.wording import command, counts, quote, some
from nodesonde.model.checks import VIP, Action, ApiCheck
from nodesonde.model.findings import CLUSTER, Cause, Finding, Severity
from nodesonde.model.observations import UNANSWERED, Reason

RESTART = 45.0
"""Failures must span this long. A restart of the API server takes less."""
NEXT_STEP = "Look for a firewall rule or a network policy between the pods and these addresses: " + command(
    "kubectl", "-n", "default", "get", "endpointslices", "kubernetes"
)


def unreachable(case: Case) -> Iterator[Verdict]:
    lost = [symptom for symptom in case.api if symptom.result.reason in UNANSWERED]
    by_node = grouped((s for s in lost if s.check.action is Action.CONNECT), lambda symptom: symptom.node)
    # A request that connected and then timed out may be admission's or the API server's slowness.
    others = [s for s in lost if s.result.reason is not Reason.TIMEOUT or (s.node in by_node and _no_way(s))]
    others += [s for s in case.api if s.result.reason is Reason.SLOW and s.node in by_node and _no_way(s)]
    creating = {s.node for s in case.api if s.check.action in (Action.POD, Action.CONFIGMAP)}
    writes = [s for s in case.api if s.check.action is Action.PUBLISH and s.result.reason is not Reason.THROTTLED]
    yield Verdict(None, absorbs=[*others, *(s for s in writes if s.node in creating or s.node in by_node)])
    many = len(by_node) > min(2, max(1, len(case.summaries) / 2))
    groups = (
        {CLUSTER: [s for own in by_node.values() for s in own]}
        if many
        else {f"node/{n}": s for n, s in by_node.items()}
    )
    for subject, symptoms in groups.items():
        span = max(s.result.last for s in symptoms) - min(s.result.since for s in symptoms)
        yield Verdict(_finding(subject, symptoms), symptoms, wait=None if span >= RESTART else math.inf)


def _no_way(symptom: Symptom[ApiCheck]) -> bool:
    return not _working([symptom])


def _working(symptoms: Sequence[Symptom[ApiCheck]]) -> set[str]:
    results = (result for symptom in symptoms for result in symptom.summary.api)
    return {r.check.target for r in results if r.check.action is Action.CONNECT and not r.failures} - {VIP}


def _finding(subject: str, symptoms: Sequence[Symptom[ApiCheck]]) -> Finding:
    nodes = some(symptom.node for symptom in symptoms)
    instances = {symptom.check.target for symptom in symptoms} - {VIP}
    working = _working(symptoms) - instances
    what = "the API server"
    if working:
        what = f"the API server instance {some(instances)}" if instances else "the API server's Service address"
    evidence = [
        f"New connections to {'the Service address' if target == VIP else target}: {counts(own, 'attempts')}."
        for target, own in sorted(grouped(symptoms, lambda symptom: symptom.check.target).items())[:5]
    ]
    evidence.append(f"The last error: {quote(symptoms[0].result.detail)}.")
    if working:
        evidence.append(f"From the same pods, {some(working)} answers.")
    if relayed := {f"{s.node}'s through {s.summary.via}" for s in symptoms if s.summary.via}:
        evidence.append(f"Agents that cannot write their summary had it passed on: {some(relayed, 3)}.")
    summary = f"Pods on {nodes} cannot connect to {what}."
    return Finding(Cause.API_SERVER_UNREACHABLE, subject, Severity.CRITICAL, summary, tuple(evidence), NEXT_STEP)


RULES: tuple[Rule, ...] = (unreachable,)

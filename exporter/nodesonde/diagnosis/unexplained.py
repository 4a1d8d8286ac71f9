"""Failures that fit no cause are reported all the same."""

from collections.abc import Iterator
from typing import Any

from nodesonde.diagnosis.case import Case, Rule, Symptom, Verdict
from nodesonde.diagnosis.weights import convincing, grouped, rate
from nodesonde.diagnosis.wording import command, counts, describe, quote, some
from nodesonde.model.findings import CLUSTER, Cause, Finding, Severity

_WAIT = 60.0  # Every other rule has had time to gather its controls.


def leftovers(case: Case) -> Iterator[Verdict]:
    everything: list[Symptom[Any]] = [*case.dns, *case.paths, *case.api]
    # Each must convince by itself, or the noise of thousands of nodes would add up. API requests go over TCP,
    # which hides light loss, and are too few to be weighed like that.
    sure = [s for s in everything[: len(everything) - len(case.api)] if convincing(case, [s])]
    symptoms = [
        s for s in [*sure, *(s for s in case.api if s.result.failures >= 3 and rate([s]) > 0.5)] if not s.result.ended
    ]
    if not symptoms:
        return
    nodes = {symptom.node for symptom in symptoms}
    groups = sorted(grouped(symptoms, lambda symptom: symptom.check).items(), key=lambda group: -len(group[1]))
    evidence = [
        f"{describe(check)}, from {some((s.node for s in own), 3)}: {counts(own, 'attempts')}. "
        + quote(own[0].result.detail)
        for check, own in groups[:8]
    ]
    finding = Finding(
        Cause.UNEXPLAINED_FAILURES,
        f"node/{min(nodes)}" if len(nodes) == 1 else CLUSTER,
        Severity.WARNING,
        f"Checks keep failing on {some(nodes)}, in a pattern that fits no known cause.",
        (*map(str.strip, evidence), *([f"{len(groups) - 8} more checks fail."] if len(groups) > 8 else [])),
        "Compare the failing checks with those that pass: " + command("nodesonde", "diagnose", "--output", "html"),
    )
    yield Verdict(finding, symptoms, wait=_WAIT)


RULES: tuple[Rule, ...] = (leftovers,)

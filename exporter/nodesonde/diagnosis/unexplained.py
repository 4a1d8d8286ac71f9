"""Failures that fit no cause are reported all the same."""

from collections.abc import Iterator, Sequence
from typing import Any

from nodesonde.core import pace, subjects, thresholds
from nodesonde.core.causes import Cause
from nodesonde.core.checks import Pace
from nodesonde.core.evidence import Evidence, Symptom
from nodesonde.core.explanations import Explanation, Failing
from nodesonde.core.noise import convincing, grouped, rate
from nodesonde.core.observations import Reason
from nodesonde.core.rules import rule
from nodesonde.core.wording import command, quote, some

_MOST_CHECKS = 8
_SLOW_AMONG_QUICK = 2 * thresholds.CLEAR_FAILURES
"""Slow creates that count although others were quick. A node that is busy for a moment gives a few, and all succeed."""


@rule(Cause.UNEXPLAINED_FAILURES, after=Cause.UNEXPLAINED_FAILURES)
def leftovers(evidence: Evidence) -> Iterator[Explanation]:
    symptoms = [s for s in evidence.all_symptoms() if not s.result.ended and _is_no_noise(evidence, s)]
    if not symptoms:
        return
    nodes = {symptom.node for symptom in symptoms}
    groups = sorted(grouped(symptoms, lambda symptom: symptom.check).values(), key=len, reverse=True)
    shown, rest = groups[:_MOST_CHECKS], groups[_MOST_CHECKS:]
    errors = {quote(own[0].result.detail) for own in shown} - {""}
    yield Explanation(
        Cause.UNEXPLAINED_FAILURES,
        subjects.node(min(nodes)) if len(nodes) == 1 else subjects.CLUSTER,
        f"Checks keep failing on {some(nodes)}, in a pattern that fits no known cause.",
        "Compare the failing checks with those that pass: " + command("nodesonde", "diagnose", "--output", "html"),
        failing=[
            *(Failing(f"{own[0].check.describe()}, from {some((s.node for s in own), 3)}", own) for own in shown),
            Failing(f"{len(rest)} more checks", [symptom for own in rest for symptom in own]),
        ],
        details=[f"The probes report: {some(errors, 3)}."] if errors else [],
        must_last=_wait_for_comparisons(evidence, symptoms),
    )


def _wait_for_comparisons(evidence: Evidence, symptoms: Sequence[Symptom[Any]]) -> float | None:
    """A repaired check is reported as ended for a while, and only then as a pass that a rule can compare with."""
    own = (symptom.summary.of(type(symptom.check)) for symptom in symptoms)
    if not any(result.ended for results in own for result in results):
        return None
    return pace.REMEMBERED + 2 * pace.settling(evidence.facts.interval, len(evidence.summaries))


def _is_no_noise(evidence: Evidence, symptom: Symptom[Any]) -> bool:
    """Each symptom must convince by itself, or the light losses of thousands of nodes would add up."""
    if symptom.check.check_kind.pace is Pace.RARE:
        result = symptom.result
        sometimes_slow = result.reason is Reason.SLOW and result.failures < result.attempts
        least = _SLOW_AMONG_QUICK if sometimes_slow else thresholds.CLEAR_FAILURES
        return result.failures >= least and rate([symptom]) > thresholds.MOSTLY
    return convincing(evidence, [symptom])


RULES = (leftovers,)

"""What the admission rules read from a case."""

import statistics
from collections.abc import Collection, Sequence

from nodesonde.diagnosis.case import Case, Symptom, Verdict
from nodesonde.diagnosis.wording import duration, plural, some
from nodesonde.model.admission import AdmissionFacts, Trial
from nodesonde.model.checks import Action, ApiCheck
from nodesonde.model.facts import STALE_AFTER
from nodesonde.model.findings import Finding
from nodesonde.model.observations import Reason

Symptoms = Sequence[Symptom[ApiCheck]]

KINDS = {Action.POD: "pod", Action.CONFIGMAP: "ConfigMap"}
OUTLASTS_A_RESTART = 45.0
"""A run of failures may have begun with a restart of the API server, and go on through its cold start."""


def inspection(case: Case) -> AdmissionFacts:
    """Empty if there is none, or none of late."""
    facts = case.facts.inspections.admission
    return facts if facts and case.facts.now - facts.observed_at <= STALE_AFTER else AdmissionFacts()


def creates(case: Case, reasons: Collection[Reason]) -> list[Symptom[ApiCheck]]:
    return [symptom for symptom in case.api if symptom.check.action in KINDS and symptom.result.reason in reasons]


def trials(case: Case, reasons: Collection[Reason]) -> list[Trial]:
    return [trial for trial in inspection(case).trials if trial.reason in reasons]


def inspected(case: Case, finding: Finding, symptoms: Symptoms, *, confirmed: bool) -> Verdict:
    """A finding that stands on the inspection, and is shown when that has confirmed it."""
    return Verdict(finding, absorbs=symptoms, wait=0 if confirmed else case.facts.now - finding.since + 5)


def timings(case: Case, symptoms: Symptoms) -> list[str]:
    """What the agents and the inspection measured of the creates, and of their control."""
    lines = []
    for action, kind in KINDS.items():
        own = [symptom for symptom in symptoms if symptom.check.action is action]
        tried = [trial for trial in inspection(case).trials if trial.action is action]
        failed = [trial for trial in tried if trial.reason is not None]
        if own:
            seconds = statistics.median(symptom.result.seconds for symptom in own)
            lines.append(
                f"Dry-run {kind} creates in {some(symptom.check.target for symptom in own)}: "
                f"{sum(symptom.result.failures for symptom in own)} of "
                f"{sum(symptom.result.attempts for symptom in own)} failed or were slow, from "
                f"{plural(len({symptom.node for symptom in own}), 'node')}, typically after {duration(seconds)}."
            )
        elif failed:
            worst = max(failed, key=lambda trial: trial.seconds)
            lines.append(
                f"Dry-run {kind} creates in {worst.namespace}: {worst.failures} of {worst.attempts} failed or were "
                f"slow, typically after {duration(worst.seconds)}."
            )
        elif action is Action.CONFIGMAP and lines:
            passed = [trial.seconds for trial in tried] or [
                result.seconds
                for symptom in symptoms
                for result in symptom.summary.api
                if result.check.action is action and result.attempts and not result.failures
            ]
            if passed:
                lines.append(f"The control, a dry-run ConfigMap create, takes {duration(statistics.median(passed))}.")
    return lines

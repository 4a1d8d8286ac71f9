"""What no cause accounts for: too new for the inspection, already repaired, or unexplained."""

from collections.abc import Iterator

from nodesonde.diagnosis.admission.evidence import creates, inspection, trials
from nodesonde.diagnosis.case import Case, Verdict
from nodesonde.diagnosis.wording import command, duration, quote
from nodesonde.model.admission import DELAYS
from nodesonde.model.findings import CLUSTER, Cause, Finding, Severity
from nodesonde.model.observations import Reason

_LINGERING = 120.0
_INSPECTION = 110.0
"""Enough for one inspection with a hanging create to end, and for the next."""


def repaired(case: Case) -> Iterator[Verdict]:
    """An agent learns of a repair only when its hanging create has ended and the next ones have passed."""
    facts = inspection(case)
    if not facts.repaired_at or case.facts.now - facts.repaired_at > _LINGERING:
        return
    troubles = DELAYS | {Reason.WEBHOOK}
    failing = {trial.check for trial in facts.trials if trial.reason in troubles}
    symptoms = creates(case, troubles)
    if old := [one for one in symptoms if one.result.since <= facts.repaired_at and one.check not in failing]:
        yield Verdict(None, absorbs=old)


def awaiting_inspection(case: Case) -> Iterator[Verdict]:
    facts = inspection(case)
    if not facts.began_at:
        return
    # The first look after a symptom may have begun without having heard of it, and so without the counters.
    young = [
        symptom
        for symptom in creates(case, DELAYS)
        if facts.began_at < symptom.result.since + 30 and case.facts.now - symptom.result.since < _INSPECTION
    ]
    if young:
        yield Verdict(None, absorbs=young)


def unexplained_without_agents(case: Case) -> Iterator[Verdict]:
    """Where agents run, their symptoms are reported as unexplained. Without them only the inspection knows."""
    facts = inspection(case)
    if case.summaries or any(finding.cause is Cause.API_SERVER_SLOW for finding in case.found):
        return
    failed = [
        trial
        for trial in trials(case, DELAYS | {Reason.SERVER_ERROR})
        if trial.confirmed
        and (
            trial.reason is Reason.SERVER_ERROR
            or not any(one.applies_to(trial.check) and one.seconds > 0.1 * trial.seconds for one in facts.suspects)
        )
    ]
    if failed:
        yield Verdict(
            Finding(
                Cause.UNEXPLAINED_FAILURES,
                CLUSTER,
                Severity.WARNING,
                "Creates are slow or fail, and no webhook was found to account for it.",
                tuple(
                    f"{trial.failures} of {trial.attempts} dry-run {trial.action} creates in {trial.namespace}: "
                    f"{quote(trial.detail) or 'slow'}, after {duration(trial.seconds)}."
                    for trial in failed[:5]
                ),
                f"Look at the API server's log, and at {command('kubectl', 'get', '--raw', '/readyz?verbose')}.",
                min(trial.since for trial in failed),
            )
        )

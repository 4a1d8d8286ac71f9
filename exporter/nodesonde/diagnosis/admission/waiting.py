"""Symptoms that the inspection has yet to catch up with, or has already left behind."""

from collections.abc import Iterator

from nodesonde.diagnosis.admission.evidence import creates, inspection
from nodesonde.diagnosis.case import Case, Verdict
from nodesonde.model.admission import DELAYS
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

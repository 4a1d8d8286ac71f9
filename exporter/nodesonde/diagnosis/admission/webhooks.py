"""A webhook fails or delays creates."""

from collections.abc import Iterator

from nodesonde.diagnosis.admission import webhook_wording as wording
from nodesonde.diagnosis.admission.evidence import OUTLASTS_A_RESTART, Symptoms, creates, inspected, inspection, timings
from nodesonde.diagnosis.case import Case, Verdict
from nodesonde.diagnosis.wording import command, some
from nodesonde.model.admission import DELAYS, Basis, Fault, Suspect, failed_webhook, fault_in
from nodesonde.model.findings import CLUSTER, Cause, Finding, Severity
from nodesonde.model.observations import Reason

_CAUSES = {
    Fault.UNREACHABLE: Cause.WEBHOOK_UNREACHABLE,
    Fault.SLOW: Cause.WEBHOOK_SLOW,
    Fault.CERTIFICATE: Cause.WEBHOOK_CERTIFICATE_INVALID,
}


def webhook_unreachable(case: Case) -> Iterator[Verdict]:
    return _suspected(case, Fault.UNREACHABLE)


def webhook_slow(case: Case) -> Iterator[Verdict]:
    return _suspected(case, Fault.SLOW)


def webhook_certificate_invalid(case: Case) -> Iterator[Verdict]:
    return _suspected(case, Fault.CERTIFICATE)


def webhook_candidates(case: Case) -> Iterator[Verdict]:
    """Several webhooks fit, and nothing tells them apart."""
    facts = inspection(case)
    for fault, verb in ((Fault.UNREACHABLE, "does not answer the API server"), (Fault.SLOW, "is slow")):
        suspects = [one for one in facts.suspects if one.basis is Basis.CANDIDATE and one.fault is fault]
        if not suspects:
            continue
        symptoms = list(dict.fromkeys(symptom for one in suspects for symptom in _caused_by(case, one)))
        finding = Finding(
            _CAUSES[fault],
            CLUSTER,
            _severity(case, suspects[0]),
            f"At least one of the webhooks {some((one.name for one in suspects), 6)} {verb}.",
            (
                *timings(case, symptoms),
                "Each fits by its rules, selectors and timeout. Only the API server's counters could tell them "
                f"apart, and {facts.no_metrics or 'they could not be read'}.",
                *(f"{one.name}: {wording.destination(one)}" for one in suspects),
            ),
            "Allow nodesonde to get the non-resource URL /metrics, or look for 'Failed calling webhook' in the API "
            "server's log.",
            _since(min(one.since for one in suspects), symptoms),
        )
        yield inspected(case, finding, symptoms, confirmed=any(one.confirmed for one in suspects))


def webhook_named_by_agents(case: Case) -> Iterator[Verdict]:
    """The error has the name, so this needs no inspection."""
    symptoms = creates(case, {Reason.WEBHOOK})
    for name in sorted({failed_webhook(symptom.result.detail) for symptom in symptoms} - {""}):
        own = [symptom for symptom in symptoms if failed_webhook(symptom.result.detail) == name]
        error = min(own, key=lambda symptom: symptom.result.ended).result.detail
        suspect = Suspect(name, fault_in(error), error=error)
        kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
        finding = Finding(
            _CAUSES[suspect.fault],
            f"webhook/{name}",
            Severity.CRITICAL,
            wording.summary(suspect, delays=False),
            (*wording.proof(suspect), *timings(case, own)),
            f"{wording.remedy(suspect)} Find its configuration with {command('kubectl', 'get', kinds, '-o', 'yaml')}.",
        )
        # The inspection, if there is one, is about to say more, such as that the webhook's node is cut off.
        yield Verdict(finding, rests_on=own, wait=OUTLASTS_A_RESTART + 15 * bool(inspection(case).began_at))


def _suspected(case: Case, fault: Fault) -> Iterator[Verdict]:
    facts = inspection(case)
    cut_off = case.blamed_nodes(Cause.NODE_ISOLATED, Cause.OVERLAY_BROKEN)
    for suspect in facts.suspects:
        if suspect.fault is not fault or suspect.basis is Basis.CANDIDATE:
            continue
        symptoms = _caused_by(case, suspect)
        if fault is not Fault.CERTIFICATE and suspect.destination.nodes and cut_off >= set(suspect.destination.nodes):
            yield Verdict(None, absorbs=symptoms)
            continue
        delays = suspect.seconds > facts.slow_after
        evidence = [*wording.proof(suspect, facts.no_metrics)]
        if suspect.configuration:
            evidence += [wording.destination(suspect), wording.identity(suspect)]
        if symptoms or (suspect.actions and (delays or not suspect.fails_open)):
            evidence += timings(case, symptoms)
        if suspect.cleared:
            evidence.append(f"The same create was answered in time by {some(suspect.cleared)}.")
        finding = Finding(
            _CAUSES[fault],
            f"webhook/{suspect.name}",
            _severity(case, suspect),
            wording.summary(suspect, delays=delays),
            tuple(evidence),
            f"{wording.remedy(suspect)} {wording.commands(suspect)}".strip(),
            _since(suspect.since, symptoms),
        )
        yield inspected(case, finding, symptoms, confirmed=suspect.confirmed)


def _caused_by(case: Case, suspect: Suspect) -> Symptoms:
    named = [one for one in creates(case, {Reason.WEBHOOK}) if failed_webhook(one.result.detail) == suspect.name]
    if suspect.fault is not Fault.SLOW and suspect.seconds < inspection(case).slow_after / 2:
        return named
    return [*named, *(one for one in creates(case, DELAYS) if suspect.applies_to(one.check))]


def _severity(case: Case, suspect: Suspect) -> Severity:
    harmless_to_creates = suspect.fails_open and suspect.seconds <= inspection(case).slow_after
    return Severity.WARNING if suspect.fault is Fault.SLOW or harmless_to_creates else Severity.CRITICAL


def _since(since: float, symptoms: Symptoms) -> float:
    return min([since, *(symptom.result.since for symptom in symptoms if symptom.result.since)])

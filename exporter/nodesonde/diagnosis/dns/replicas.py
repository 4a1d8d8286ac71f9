"""One replica fails where others do not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from nodesonde.diagnosis.case import Case, Verdict
from nodesonde.diagnosis.dns import grid
from nodesonde.diagnosis.dns.grid import DnsSymptom
from nodesonde.diagnosis.downstream import is_replica
from nodesonde.diagnosis.weights import convincing, grouped, rate
from nodesonde.diagnosis.wording import command, counts, duration, quote, some
from nodesonde.model.checks import BEACON, Style
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.observations import UNANSWERED, Reason

_MOST_NAMED = 5
_PATIENT_TRIED = 40.0
_DELAYED = (Reason.SLOW, Reason.LATE)
_RECONNECTING = 35.0  # After a restart of the API server, CoreDNS's back-off alone can make it this late.


def stale(case: Case) -> Iterator[Verdict]:
    old = [s for s in grid.failing(case) if is_replica(s.check) and s.result.reason is Reason.WRONG_ANSWER]
    right = {(one.check.name, one.check.server) for one in grid.plain_passes(case, (s.node for s in old))}
    known = {name for name, _ in right}
    # Any other name that every replica gets wrong is that name's own fault.
    telling = [s for s in old if s.check.service.endswith(f"/{BEACON}") or s.check.name in known]
    for subject, servers, symptoms in _subjects(case, grouped(telling, lambda s: s.check.server), most=True):
        lag = max(symptom.result.value for symptom in symptoms)
        example = symptoms[0]
        finding = Finding(
            Cause.DNS_SERVER_STALE,
            subject,
            Severity.CRITICAL,
            f"DNS replica {some(servers)} is Ready, and serves old records.",
            (
                f"It has missed a change of the beacon record for {duration(lag)} or more."
                if lag
                else f"Its answer for {example.check.name} {quote(example.result.detail)}, unlike the API's.",
                f"From {some(symptom.node for symptom in symptoms)}: {counts(symptoms, 'queries')}.",
                _control(case, servers),
            ),
            f"It has probably lost its watch on the API server. {_log_and_replace(case, servers)}",
        )
        content = [s for s in case.dns if s.result.reason in (Reason.WRONG_ANSWER, Reason.NXDOMAIN, Reason.NO_DATA)]
        absorbs = [s for s in content if s.check.server in servers or not is_replica(s.check)]
        yield Verdict(finding, symptoms, absorbs, wait=_RECONNECTING)


def dead(case: Case) -> Iterator[Verdict]:
    """For nearly every name."""
    return _blame(case, 0.85)


def lossy(case: Case) -> Iterator[Verdict]:
    """For many names, now and then. It comes after the rule for single names."""
    return _blame(case, 0.3)


def replica_subject(case: Case, server: str) -> str:
    return f"pod/{grid.dns_service(case)[0]}/{server}"


def _blame(case: Case, share: float) -> Iterator[Verdict]:
    by_server = grouped((s for s in grid.failing(case) if is_replica(s.check)), lambda s: s.check.server)
    troubled = {(s.node, s.check.server, s.check.family) for symptoms in by_server.values() for s in symptoms}
    passing = Counter(
        one.check.server
        for one in grid.plain_passes(case, (node for node, *_ in troubled))
        if (one.node, one.check.server, one.check.family) in troubled
    )
    bad = {name: own for name, own in by_server.items() if len(own) >= share * (len(own) + passing[name])}
    for cause, group in grouped(bad, lambda server: _cause(case, server, bad[server])).items():
        chosen = {server: bad[server] for server in group}
        for subject, servers, symptoms in _subjects(case, chosen, most=cause is Cause.DNS_SERVER_SLOW or share < 0.5):
            nodes = {symptom.node for symptom in symptoms}
            asking = nodes.union(*(grid.askers(case, server) for server in servers))
            widely = len(nodes) * 2 >= len(asking)
            finding = Finding(
                cause,
                subject,
                Severity.CRITICAL if widely and cause is not Cause.DNS_SERVER_SLOW else Severity.WARNING,
                f"DNS replica {some(servers)} is Ready, and {_behaviour(case, cause, servers, symptoms)}.",
                (
                    f"From {len(nodes)} of the {len(asking)} nodes that ask it ({some(nodes)}): "
                    f"{counts(symptoms, 'queries')}.",
                    f"It runs on {some(s.summary.servers.get(s.check.server, '?') for s in symptoms)}.",
                    _control(case, servers),
                ),
                _log_and_replace(case, servers),
            )
            own = [symptom for symptom in case.dns if symptom.check.server in servers]
            silent = any(symptom.result.reason in UNANSWERED for symptom in own)
            behind = grid.behind_service(case, None if widely else nodes)
            absorbs = [*own, *(s for s in behind if _could_cause(s, silent=silent))]
            yield Verdict(finding, symptoms, absorbs, _PATIENT_TRIED if _may_be_late(cause, own) else None)


def _may_be_late(cause: Cause, symptoms: Sequence[DnsSymptom]) -> bool:
    """Until the query that waits longer has failed too, a late answer looks like none."""
    timeouts = [symptom.check.style for symptom in symptoms if symptom.result.reason is Reason.TIMEOUT]
    return cause is Cause.DNS_SERVER_UNREACHABLE and bool(timeouts) and Style.PATIENT not in timeouts


def _could_cause(symptom: DnsSymptom, *, silent: bool) -> bool:
    """A replica that answers, however badly, does not make the Service's address fall silent."""
    if symptom.result.reason is Reason.HIJACKED:
        return False
    return silent or symptom.result.reason not in UNANSWERED or symptom.result.failures < 5 or rate([symptom]) < 0.8


def _cause(case: Case, server: str, symptoms: Sequence[DnsSymptom]) -> Cause:
    reason = Counter(symptom.result.reason for symptom in symptoms).most_common(1)[0][0]
    if reason in _DELAYED or (reason is Reason.TIMEOUT and _delays(case, [server])):
        return Cause.DNS_SERVER_SLOW
    return Cause.DNS_SERVER_UNREACHABLE if reason in UNANSWERED else Cause.DNS_SERVER_FAILING


def _delays(case: Case, servers: Sequence[str]) -> list[float]:
    return [s.result.seconds for s in case.dns if s.result.reason in _DELAYED and s.check.server in servers]


def _behaviour(case: Case, cause: Cause, servers: Sequence[str], symptoms: Sequence[DnsSymptom]) -> str:
    if cause is Cause.DNS_SERVER_SLOW:
        return f"takes {duration(median(_delays(case, servers)))} to answer"
    if cause is Cause.DNS_SERVER_FAILING:
        return f"answers with {some(str(symptom.result.reason).upper() for symptom in symptoms)}"
    always = all(symptom.result.failures > 0.8 * symptom.result.attempts for symptom in symptoms)
    return "does not answer" if always else "leaves many queries unanswered"


def _subjects(
    case: Case, by_server: Mapping[str, list[DnsSymptom]], *, most: bool
) -> Iterator[tuple[str, list[str], list[DnsSymptom]]]:
    """Each replica, or the Service if they are many or all. With `most`, half of a replica's askers must agree."""
    sure = {
        server: symptoms
        for server, symptoms in sorted(by_server.items())
        if convincing(case, symptoms)
        and not (most and len({s.node for s in symptoms}) * 2 < len(grid.askers(case, server)))
    }
    asked = {server for s in case.summaries.values() for server, node in s.servers.items() if node} if sure else set()
    if len(sure) > _MOST_NAMED or (len(sure) > 1 and sure.keys() >= asked):
        yield "service/" + "/".join(grid.dns_service(case)), list(sure), [s for own in sure.values() for s in own]
    else:
        yield from ((replica_subject(case, server), [server], symptoms) for server, symptoms in sure.items())


def _control(case: Case, servers: Sequence[str]) -> str:
    nodes = (symptom.node for symptom in case.dns if symptom.check.server in servers)
    good = [one for one in grid.plain_passes(case, nodes) if is_replica(one.check) and one.check.server not in servers]
    if not good:
        return "No other replica answers rightly, to compare it with."
    took = duration(median(one.result.seconds for one in good))
    return f"The same nodes get right answers from {some(one.check.server for one in good)}, in {took}."


def _log_and_replace(case: Case, servers: Sequence[str]) -> str:
    kubectl = ("kubectl", "-n", grid.dns_service(case)[0])
    return (
        f"Read its log: {command(*kubectl, 'logs', '--tail=50', servers[0])} "
        f"Then replace it: {command(*kubectl, 'delete', 'pod', servers[0])}"
    )

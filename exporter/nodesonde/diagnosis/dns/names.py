"""Some queries fail at servers that answer others. The controls tell whether by name or by size."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodesonde.diagnosis.case import Case, Verdict
from nodesonde.diagnosis.dns import grid
from nodesonde.diagnosis.dns.grid import DnsSymptom, Pass
from nodesonde.diagnosis.weights import convincing, grouped, rate
from nodesonde.diagnosis.wording import command, counts, quote, some
from nodesonde.model.checks import NameKind, Style
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.observations import Reason

_MOST_NAMED = 5
_DERIVED = (NameKind.SRV, NameKind.POD)


def loss_by_size(case: Case) -> Iterator[Verdict]:
    lost = [s for s in case.dns if s.check.style is Style.DIRECT and s.result.reason is Reason.TIMEOUT]
    # Only where the made-up names were tried, and the server answers something.
    tried = {(s.node, s.check.server) for s in lost if s.check.kind is NameKind.CONTROL}
    passing = [p for p in grid.passes(case, (node for node, _ in tried)) if p.check.style is Style.DIRECT]
    passing = [p for p in passing if (p.node, p.check.server) in tried]
    tried = {(one.node, one.check.server) for one in passing}
    there = [s for s in lost if (s.node, s.check.server) in tried and s.check.kind is not NameKind.EXTERNAL]
    sizes = _lost_sizes(there, passing)
    hit = [symptom for symptom in there if symptom.check.size in sizes]
    real, made_up = ([s for s in hit if (s.check.kind is NameKind.CONTROL) is flag] for flag in (False, True))
    if not {s.check.size for s in real} & {s.check.size for s in made_up}:
        return
    span = range(min(sizes), max(sizes) + 1)
    clean = [one for one in passing if one.check.size not in sizes]
    if sum(one.result.attempts for one in clean) < 4 or any(one.check.size in span for one in clean):
        return
    nodes = {symptom.node for symptom in hit}
    for place in grid.places(case, [s for s in lost if s.node in nodes and s.check.size in span]):
        finding = Finding(
            Cause.DNS_LOSS_BY_SIZE,
            place.subject,
            Severity.CRITICAL,
            f"DNS queries of certain sizes are lost {place.where}, whatever name they ask for.",
            (
                f"Queries of {some(sizes, 9)} bytes: {counts(place.symptoms, 'queries')}.",
                f"Queries of {some((one.check.size for one in clean), 9)} bytes pass at the same servers.",
                f"Made-up names are lost just like {some((s.check.name for s in real), 3)} at the same length.",
                "Sizes are of the DNS message; the UDP length is 8 more.",
            ),
            "Look for a filter that matches on length, and for a network card or driver that mishandles such frames. "
            f"Compare both ends of {command('tcpdump', '-ni', 'any', f'udp port 53 and udp[4:2] = {max(sizes) + 8}')}",
        )
        timeouts = (s for s in case.dns if s.result.reason is Reason.TIMEOUT and s.check.style is not Style.TCP)
        passed = {one.check.size for one in clean}
        yield Verdict(
            finding, place.symptoms, [s for s in timeouts if s.check.size not in passed or not grid.is_plain(s.check)]
        )


def name_failing(case: Case) -> Iterator[Verdict]:
    symptoms = grid.failing(case)
    passing = grid.plain_passes(case, (symptom.node for symptom in symptoms))
    by_name = grouped(symptoms, lambda symptom: symptom.check.name)
    reliable = {
        name for name, count in Counter(p.check.name for p in passing).items() if count > 4 * len(by_name.get(name, ()))
    }
    bad = {}
    for name, own in by_name.items():
        nodes, servers = {s.node for s in own}, {s.check.server for s in own}
        passes = sum(one.check.name == name and one.node in nodes for one in passing)
        if reliable - {name} and len(servers) > 1 and len(own) > passes and convincing(case, own):
            bad[name] = own
    yield from _verdicts(case, list(bad.values()))


def derived_name_failing(case: Case) -> Iterator[Verdict]:
    """An SRV record or a member's own name, while the Service's name resolves."""
    symptoms = [s for s in case.dns if s.check.kind in _DERIVED or s.check.style is Style.TRUNCATED]
    groups = grouped((s for s in symptoms if rate([s]) > 0.5), lambda symptom: symptom.check.service).values()
    yield from _verdicts(case, [own for own in groups if convincing(case, own)])


def _verdicts(case: Case, groups: Sequence[Sequence[DnsSymptom]]) -> Iterator[Verdict]:
    if len(groups) > _MOST_NAMED:
        groups = [[symptom for own in groups for symptom in own]]
    for own in groups:
        names, services, nodes = {s.check.name for s in own}, {s.check.service for s in own}, {s.node for s in own}
        passing = [one for one in grid.passes(case, nodes) if one.check.style is Style.DIRECT]
        others = {one.check.name for one in passing if grid.is_plain(one.check) and one.check.name not in names}
        evidence = [
            f"From {some(nodes)}, at {some(s.check.server for s in own)}: {counts(own, 'queries')}.",
            f"The same servers answer {some(others, 3)}." if others else "No other name was measured beside it.",
        ]
        size = own[0].check.size
        if any(one.check.size == size and one.check.name not in names for one in passing):
            evidence.append(f"Another name of the same length ({size} bytes a query) passes, so it is not the size.")
        if wrong := next((s for s in own if s.result.reason is Reason.WRONG_ANSWER), None):
            evidence.append(f"Compared with the API, the answer {quote(wrong.result.detail)}.")
        finding = Finding(
            Cause.DNS_NAME_FAILING,
            f"service/{min(services)}" if len(services) == 1 else "cluster",
            Severity.CRITICAL,
            f"{rate(own):.0%} of the queries for {some(names, 3)} fail, while other names resolve.",
            tuple(evidence),
            "Look for a rule that matches this name, in the Corefile or in a filter on the way: "
            + command("kubectl", "-n", grid.dns_service(case)[0], "get", "configmap", "coredns", "-o", "yaml"),
        )
        yield Verdict(finding, own, [symptom for symptom in case.dns if symptom.check.service in services])


def _lost_sizes(lost: Sequence[DnsSymptom], passing: Sequence[Pass]) -> set[int]:
    """Those of which clearly more queries were lost than came through in checks without a failure."""
    answered: Counter[int] = Counter()
    for one in passing:
        answered[one.check.size] += one.result.attempts
    by_size = grouped(lost, lambda symptom: symptom.check.size)
    return {size for size, own in by_size.items() if sum(s.result.failures for s in own) >= 3 + 2 * answered[size]}

"""One name fails at servers that answer other names."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodesonde.areas.dns import explain
from nodesonde.areas.dns.checks import DERIVED_KINDS, DnsCheck, NameKind, Style
from nodesonde.areas.dns.rules import queries
from nodesonde.areas.dns.rules.queries import DnsSymptom
from nodesonde.core import subjects
from nodesonde.core.causes import Cause
from nodesonde.core.evidence import Evidence
from nodesonde.core.explanations import Comparison, Explanation, Failing
from nodesonde.core.lifecycle import LONGEST_FLAP
from nodesonde.core.noise import convincing, grouped, rate
from nodesonde.core.observations import Reason
from nodesonde.core.rules import rule
from nodesonde.core.summary import onset
from nodesonde.core.thresholds import CLEAR_FAILURES, MOST_NAMED, MOSTLY
from nodesonde.core.wording import quote, some

_RELIABLE = 4
"""A name serves as a comparison if it passes in this many times more places than it fails."""
_LEAST_SAME_SIZE = 3
"""A made-up name is asked this many times at once. With fewer passes, the other queries may be about to time out."""
_SAME_SIZE_BY_LUCK = 0.005
"""Names of the same length must have less than this chance of having passed by luck."""


@rule(Cause.DNS_NAME_FAILING)
def name_failing(evidence: Evidence) -> Iterator[Explanation]:
    symptoms = queries.failing(evidence)
    passing = queries.passes(evidence, (symptom.node for symptom in symptoms))
    by_name = grouped(symptoms, lambda symptom: symptom.check.name)
    passes_of = Counter(one.check.name for one in passing)
    reliable = {name for name, count in passes_of.items() if count > _RELIABLE * len(by_name.get(name, ()))}
    bad = []
    for name, own in by_name.items():
        nodes = {symptom.node for symptom in own}
        # Only a server that answers another name says anything about this one.
        answering = {p.check.server for p in passing if p.check.name in reliable and p.check.name != name}
        servers = {symptom.check.server for symptom in own} & answering
        passes = sum(one.check.name == name and one.node in nodes for one in passing)
        if len(servers) > (passes > 0) and len(own) > passes and convincing(evidence, own):
            bad.append(own)
    return _explain_each(evidence, bad)


@rule(Cause.DNS_NAME_FAILING, after=Cause.DNS_CONNTRACK_STALE)
def derived_name_failing(evidence: Evidence) -> Iterator[Explanation]:
    """An SRV record or a member's own name, while the Service's name resolves."""
    derived = (
        s for s in evidence.symptoms(DnsCheck) if s.check.kind in DERIVED_KINDS or s.check.style is Style.TRUNCATED
    )
    groups = grouped((s for s in derived if rate([s]) > MOSTLY), lambda symptom: symptom.check.service).values()
    return _explain_each(evidence, [own for own in groups if convincing(evidence, own)])


def _explain_each(evidence: Evidence, groups: Sequence[Sequence[DnsSymptom]]) -> Iterator[Explanation]:
    if len(groups) > MOST_NAMED:
        groups = [[symptom for own in groups for symptom in own]]
    return (_explain(evidence, own) for own in groups)


def _explain(evidence: Evidence, own: Sequence[DnsSymptom]) -> Explanation:
    names, services, nodes = {s.check.name for s in own}, {s.check.service for s in own}, {s.node for s in own}
    size, symptoms = own[0].check.size, evidence.symptoms(DnsCheck)
    others = queries.passes_beside(evidence, own, lambda check: queries.is_plain(check) and check.name not in names)
    same_size = evidence.compare(
        nodes, DnsCheck, lambda c: c.style is Style.DIRECT and c.size == size and c.name not in names
    )
    timeouts = [symptom for symptom in symptoms if symptom.result.reason is Reason.TIMEOUT]
    explains = [symptom for symptom in symptoms if symptom.check.service in services]
    answered = sum(one.result.attempts for one in same_size.passed if one.result.attempts >= _LEAST_SAME_SIZE)
    may_be_size = _may_be_size(own, timeouts, answered)
    if may_be_size:
        explains += [symptom for symptom in timeouts if not queries.is_plain(symptom.check)]
    wrong = next((symptom for symptom in own if symptom.result.reason is Reason.WRONG_ANSWER), None)
    subject = subjects.service(min(services)) if len(services) == 1 else subjects.CLUSTER
    share = f"{rate(own):.0%} of the queries for {some(names, 3)}"
    return replace(
        explain.name_failing(subject, share, queries.dns_service(evidence)[0]),
        failing=[Failing(f"From {some(nodes)}, at {queries.servers(own)}", own, "queries")],
        details=[f"Compared with the API, the answer {quote(wrong.result.detail)}."] if wrong else [],
        comparisons=[
            Comparison(f"The same servers answer {some((one.check.name for one in others), 3)}.", others),
            Comparison(
                f"Another name of the same length ({size} bytes a query) passes, so it is not the size.",
                same_size.passed,
                [one for one in same_size.failed if one.check.server in {s.check.server for s in own}],
                required=False,
            ),
        ],
        explains=explains,
        must_last=_wait_for_sizes(evidence, own, timeouts) if may_be_size else None,
    )


def _wait_for_sizes(evidence: Evidence, own: Sequence[DnsSymptom], timeouts: Sequence[DnsSymptom]) -> float:
    """Failures that were suspected or named a loss by size wait while that may be flapping, which blurs the counts."""
    facts, cause = evidence.facts, Cause.DNS_LOSS_BY_SIZE
    after = max(onset([symptom.result for symptom in own]), facts.now - LONGEST_FLAP)
    suspected = ((name, one.changed_at) for name, one in facts.suspicions.items())
    named = [*suspected, *facts.ended.items(), *facts.shown.items()]
    was_named = any(name.startswith(f"{cause} ") and at > after for name, at in named)
    is_found = any(finding.cause is cause for finding in evidence.found)
    if was_named and not is_found:
        return math.inf
    # No fault of a name loses made-up names, so the sizes get more time to show their pattern.
    made_up_lost = any(symptom.check.kind is NameKind.CONTROL for symptom in timeouts)
    return queries.WITHOUT_COMPARISON * (2 if made_up_lost else 1)


def _may_be_size(own: Sequence[DnsSymptom], timeouts: Sequence[DnsSymptom], same_size_passes: int) -> bool:
    """Whether the queries may yet turn out to be lost for their size, which would take other names with them."""
    if not any(symptom.result.reason is Reason.TIMEOUT for symptom in own):
        return False
    names, size = {symptom.check.name for symptom in own}, own[0].check.size
    others_lost = any(
        s.check.size == size
        if s.check.kind is NameKind.CONTROL
        else queries.is_plain(s.check) and s.check.name not in names and s.result.failures >= CLEAR_FAILURES
        for s in timeouts
    )
    return others_lost or (1 - rate(own)) ** same_size_passes > _SAME_SIZE_BY_LUCK

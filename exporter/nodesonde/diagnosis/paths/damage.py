"""Paths that work, but lose some packets or the large ones."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import median_low
from typing import Any

from nodesonde.diagnosis.case import Case, Symptom, Verdict
from nodesonde.diagnosis.downstream import LOST, dns_across
from nodesonde.diagnosis.paths.scopes import locate
from nodesonde.diagnosis.weights import rate
from nodesonde.diagnosis.wording import command, quote
from nodesonde.model.checks import DnsCheck, Path, PathCheck, Style, Test
from nodesonde.model.findings import Cause, Finding, Severity
from nodesonde.model.observations import UNANSWERED, Reason

_LEAST_LOSS = 0.07
_LUCK = 1e-5


def lossy_bursts(case: Case) -> list[Symptom[PathCheck]]:
    """A burst that loses everything is a cut or a blocked port."""
    bursts = (s for s in case.paths if s.check.test is Test.BURST and s.result.reason in UNANSWERED)
    return [s for s in bursts if s.result.failures >= 6 and _LEAST_LOSS <= s.result.failures / s.result.attempts < 0.98]


def packet_loss(case: Case) -> Iterator[Verdict]:
    for scope in list(locate(case, lossy_bursts(case), share=0.5))[:10]:
        loss, crosses = rate(scope.symptoms), partial(scope.crosses, case)
        lost, sent = (sum(getattr(s.result, field) for s in scope.symptoms) for field in ("failures", "attempts"))
        finding = Finding(
            Cause.PACKET_LOSS,
            scope.subject,
            Severity.CRITICAL if loss >= 0.15 else Severity.WARNING,
            f"{loss:.0%} of round trips between pods are lost {scope.where}.",
            (
                f"{scope.listing}: {lost} of {sent} packets did not come back ({loss:.0%}).",
                f"If both directions lose alike, that is {1 - (1 - loss) ** 0.5:.0%} each way.",
                scope.control,
            ),
            "Look at the interfaces' error and drop counters, and at a full conntrack table. Measure again with "
            + command("nodesonde", "check", *next(iter(scope.bad))),
        )
        others: list[Symptom[Any]] = [
            *(s for s in case.paths if crosses(s.node, s.check.peer)),
            *dns_across(case, crosses),
        ]
        # A check that nearly always fails is more than this loss can explain, unless it takes several queries.
        by_luck = max(8, math.log(_LUCK) / math.log(loss))
        partly = [s for s in others if s.result.failures < by_luck or rate([s]) < 0.6 + loss or _is_several(s)]
        slow = [s for s in case.api if s.node in scope.names[:1] and s.result.reason in LOST and rate([s]) < 0.9]
        yield Verdict(finding, scope.symptoms, [*partly, *slow])


def _is_several(symptom: Symptom[Any]) -> bool:
    return isinstance(symptom.check, DnsCheck) and symptom.check.style in (Style.SEARCH, Style.PAIR, Style.TRUNCATED)


def mtu_black_hole(case: Case) -> Iterator[Verdict]:
    holes = [s for s in case.paths if s.check.test is Test.SIZE and s.result.reason is Reason.TIMEOUT]
    for scope in list(locate(case, [s for s in holes if rate([s]) > 0.7]))[:10]:
        largest = median_low(symptom.result.value for symptom in scope.symptoms)
        full = quote(scope.symptoms[0].result.detail)
        finding = Finding(
            Cause.MTU_BLACK_HOLE,
            scope.subject,
            Severity.CRITICAL,
            f"Pods' packets above {largest:.0f} bytes vanish {scope.where}, so connections open and then hang.",
            (
                f"{scope.listing}: the largest IP packet that passes has {largest:.0f} bytes; the pods' MTU is {full}.",
                "Small packets sent at the same moment pass, and no ICMP message says that the large ones are too big.",
                scope.control,
            ),
            f"Raise the MTU of the network under the overlay, or lower the CNI's to {largest:.0f}. Measure again with "
            + command("nodesonde", "check", *next(iter(scope.bad))),
        )
        crosses = partial(scope.crosses, case)
        large = [s for s in dns_across(case, crosses) if s.check.style is Style.TRUNCATED]
        sized = [s for s in holes if s.check.path is Path.POD and crosses(s.node, s.check.peer)]
        hanging = [s for s in case.api if s.node in scope.names[:1] and s.result.reason in UNANSWERED]
        yield Verdict(finding, scope.symptoms, [*large, *sized, *hanging])

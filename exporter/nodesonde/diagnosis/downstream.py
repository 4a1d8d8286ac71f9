"""The DNS and API symptoms that a broken path causes."""

from collections.abc import Callable, Container
from typing import Any

from nodesonde.diagnosis.case import Case, Symptom
from nodesonde.model.checks import NODE_CACHE, VIP, DnsCheck
from nodesonde.model.observations import UNANSWERED, Reason

LOST = UNANSWERED | {Reason.SLOW, Reason.LATE}


def is_replica(check: DnsCheck) -> bool:
    return check.server not in (VIP, NODE_CACHE)


def dns_across(case: Case, crosses: Callable[[str, str], bool]) -> list[Symptom[DnsCheck]]:
    """The lost queries from one node to another for which `crosses` holds. The Service may pick any replica."""
    if not case.dns:
        return []
    hosts = {node for summary in case.summaries.values() for node in summary.servers.values() if node}
    askers = {symptom.node for symptom in case.dns}
    through_service = {node for node in askers if any(crosses(node, host) for host in hosts)}
    return [
        s
        for s in case.dns
        if s.result.reason in LOST
        and (
            crosses(s.node, s.summary.servers.get(s.check.server, ""))
            if is_replica(s.check)
            else s.node in through_service
        )
    ]


def all_about(case: Case, nodes: Container[str]) -> list[Symptom[Any]]:
    """Whatever these nodes see, and whatever others see of them and of the replicas on them."""
    has_replica = any(node in nodes for summary in case.summaries.values() for node in summary.servers.values())
    return [
        *(s for s in case.paths if s.node in nodes or s.check.peer in nodes),
        *(s for s in case.dns if s.node in nodes or s.summary.servers.get(s.check.server) in nodes),
        *(s for s in case.dns if has_replica and not is_replica(s.check)),
        *(s for s in case.api if s.node in nodes and s.result.reason in LOST),
    ]

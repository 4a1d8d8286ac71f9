"""What agents know without probing."""

from collections.abc import Iterator

from nodesonde.diagnosis.api_server import RESTART
from nodesonde.diagnosis.case import Case, Rule, Verdict
from nodesonde.diagnosis.weights import grouped
from nodesonde.diagnosis.wording import command, quote, some
from nodesonde.model.findings import CLUSTER, Cause, Finding, Severity
from nodesonde.model.observations import Reason
from nodesonde.model.summary import Notice, Topic

_ROLLING = 70.0  # A Service of one pod has no endpoint while that pod is replaced.
_MOST = 20


def empty_services(case: Case) -> Iterator[Verdict]:
    for service, notice, _ in _agreed(case, Topic.SERVICE_EMPTY):
        namespace, _, name = service.partition("/")
        finding = Finding(
            Cause.SERVICE_HAS_NO_ENDPOINTS,
            f"service/{service}",
            Severity.WARNING,
            f"The headless Service {service} has no ready endpoint, so DNS is right to give it no address.",
            (f"Not ready: {quote(notice.detail)}." if notice.detail else "Its EndpointSlices list no pod at all.",),
            "Look at its pods and its selector, not at DNS: "
            + command("kubectl", "-n", namespace, "describe", "service", name),
            notice.since,
            namespace,
        )
        yield Verdict(finding, wait=_ROLLING)


def missing_services(case: Case) -> Iterator[Verdict]:
    for service, notice, _ in _agreed(case, Topic.SERVICE_MISSING):
        finding = Finding(
            Cause.SERVICE_NOT_FOUND,
            f"service/{service}",
            Severity.INFO,
            f"The Service {service} does not exist, so it is not probed.",
            (f"It comes from the setting {quote(notice.detail)}.",),
            "Correct the setting, or create the Service: "
            + command("kubectl", "-n", service.partition("/")[0], "get", "services"),
            notice.since,
        )
        yield Verdict(finding)


def names_left_out(case: Case) -> Iterator[Verdict]:
    for count, notice, _ in _agreed(case, Topic.NAMES_LEFT_OUT):
        finding = Finding(
            Cause.DNS_NAMES_LEFT_OUT,
            CLUSTER,
            Severity.INFO,
            f"The chosen Services are more or larger than an agent probes, which leaves out {quote(count)} of them.",
            (f"The first of those: {quote(notice.detail)}.",),
            "Take the label off those that matter least: "
            + command("kubectl", "get", "services", "-A", "-l", "nodesonde/probe=true"),
            notice.since,
        )
        yield Verdict(finding)


def unavailable_ports(case: Case) -> Iterator[Verdict]:
    for port, notice, nodes in _agreed(case, Topic.PORT_UNAVAILABLE, share=0):
        finding = Finding(
            Cause.PORT_UNAVAILABLE,
            f"port/{port.partition('/')[0]}",
            Severity.INFO,
            f"Agents cannot listen on {quote(port)}, so that port is not tested.",
            (f"On {some(nodes)}: {quote(notice.detail)}.",),
            "A port under 1024 needs the sysctl net.ipv4.ip_unprivileged_port_start in the agents' pods.",
            notice.since,
        )
        yield Verdict(finding)


def missing_rights(case: Case) -> Iterator[Verdict]:
    notices = [notice for _, notice, _ in _agreed(case, Topic.RIGHT_MISSING, share=0)]
    refused = [s for s in case.api if s.result.reason in (Reason.FORBIDDEN, Reason.UNAUTHORIZED)]
    lasting = [s.result for s in refused if not s.result.ended]
    # A run stays open for a while after its last failure, which may have been the end of a restart.
    if lasting and max(result.last for result in lasting) - min(result.since for result in lasting) < RESTART:
        lasting = []
    messages = {quote(notice.detail) for notice in notices} | {quote(result.detail) for result in lasting}
    if not messages:
        yield Verdict(None, absorbs=refused)
        return
    account = f"system:serviceaccount:{case.facts.installation}:nodesonde-agent"
    finding = Finding(
        Cause.RIGHTS_MISSING,
        f"namespace/{case.facts.installation}",
        Severity.WARNING,
        "The agents lack a right, so some probes are not made. The others go on.",
        tuple(sorted(messages)[:5]),
        "Install the chart's RBAC again, and compare with "
        + command("kubectl", "auth", "can-i", "--list", "--as", account),
        min([notice.since for notice in notices] + [result.since for result in lasting]),
    )
    # A starting API server refuses everything for a moment, until it has read the roles.
    yield Verdict(finding, absorbs=refused, wait=40)


def starved(case: Case) -> Iterator[Verdict]:
    for _, notice, nodes in _agreed(case, Topic.STARVED, share=0):
        finding = Finding(
            Cause.AGENT_STARVED,
            f"node/{nodes[0]}" if len(nodes) == 1 else CLUSTER,
            Severity.INFO,
            f"The agent on {some(nodes)} is kept from running, so its timeouts, and its peers' with it, are set aside.",
            (f"It was stalled for up to {quote(notice.detail)} at a time.",),
            "Take off its CPU limit, or see what loads the node: " + command("kubectl", "describe", "node", nodes[0]),
            notice.since,
        )
        yield Verdict(finding)


def _agreed(case: Case, topic: Topic, share: float = 0.5) -> list[tuple[str, Notice, list[str]]]:
    """What more than this share of the agents say, each with the oldest notice and the nodes."""
    said = ((node, n) for node, summary in case.summaries.items() for n in summary.notices if n.topic is topic)
    return [
        (about, min((notice for _, notice in own), key=lambda notice: notice.since), [node for node, _ in own])
        for about, own in sorted(grouped(said, lambda pair: pair[1].about).items())
        if len(own) > share * len(case.summaries)
    ][:_MOST]


RULES: tuple[Rule, ...] = (empty_services, missing_services, names_left_out, unavailable_ports, missing_rights, starved)

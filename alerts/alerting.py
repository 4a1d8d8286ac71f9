"""The alerts. Words between double underscores are filled in: by the chart, or with the defaults."""

from dataclasses import dataclass
from textwrap import indent

from alerts import recording as recorded
from alerts.recording import INSTALLATION, OUTAGE

THRESHOLDS = {
    "dnsFailureRatio": 0.1,
    "dnsSlowSeconds": 0.2,
    "podCreateFailureRatio": 0.2,
    "podCreateSlowSeconds": 1,
    "pathFailureRatio": 0.1,
}


@dataclass(frozen=True, slots=True)
class Alert:
    name: str
    expr: str
    pending: str
    area: str
    """Empty where the expression gives the area and the severity."""
    summary: str
    description: str
    runbook: str = ""


def _nested(expr: str) -> str:
    return f"(\n{indent(expr, '  ')}\n)"


def _unexplained(expr: str, area: str) -> str:
    """Quiet during a finding that could explain it, and until the rates have drained after that finding."""
    areas = "network" if area == "network" else f"{area}|network"
    causes = "unexplained_failures|agent_missing"
    return (
        f"{expr}\nunless on ({INSTALLATION}) (\n"
        f'  max_over_time(nodesonde_finding{{severity!="info", area=~"{areas}"}}[5m])\n'
        f'  or max_over_time(nodesonde_finding{{severity!="info", cause=~"{causes}"}}[5m])\n)'
    )


def _nodes_that_keep_failing(ratio: str, threshold: str, subject: str) -> str:
    """The same check must fail now and 3 minutes ago: a long rollout is a chain of short failures of different ones."""
    checks = f"{ratio} > __{threshold}__\nand {ratio} offset 3m > __{threshold}__"
    nodes = f"group by ({INSTALLATION}, {subject}, source_node) {_nested(checks)}"
    return f"count by ({INSTALLATION}, {subject}) {_nested(nodes)}"


_PER_TARGET = f"by ({INSTALLATION}, target_namespace)"
_CREATES_FAILING = (
    f'sum {_PER_TARGET} ({recorded.CREATE_FAILURES}{{mode="dry_run", {OUTAGE}}})\n'
    f'/ sum {_PER_TARGET} ({recorded.CREATES}{{mode="dry_run"}})\n> __podCreateFailureRatio__'
)
# A node that keeps being replaced under one name fails for a minute each time, which the rates would join up.
_PATHS_FAILING = (
    f"{_nodes_that_keep_failing(recorded.FAILING_PATHS, 'pathFailureRatio', 'target_node')}\n"
    f"unless on ({INSTALLATION}, target_node) label_replace(\n"
    '  time() - max_over_time(process_start_time_seconds{source_node!=""}[5m]) < 300,\n'
    '  "target_node", "$1", "source_node", "(.*)"\n)'
)
_SEEN = f"max_over_time({recorded.AGENTS}[1d])"
_COORDINATOR = f'group by ({INSTALLATION}) (nodesonde_build_info{{component="coordinator"}})'

FINDINGS = (
    Alert(
        "NodesondeFinding",
        recorded.FINDINGS,
        "",
        "",
        "nodesonde has named a broken part.",
        "{{ $labels.subject }}: {{ $labels.cause }}. `nodesonde diagnose` prints the evidence and the next step.",
        runbook="{{ $labels.cause }}",
    ),
)

SYMPTOMS = (
    Alert(
        "NodesondeDnsFailing",
        _unexplained(_nodes_that_keep_failing(recorded.FAILING_LOOKUPS, "dnsFailureRatio", "server"), "dns"),
        "2m",
        "dns",
        "DNS lookups keep failing, and no finding explains it.",
        "Lookups at {{ $labels.server }} keep failing from {{ $value }} node(s).",
    ),
    Alert(
        "NodesondeDnsSlow",
        _unexplained(f"{recorded.DNS_MEAN} > __dnsSlowSeconds__", "dns"),
        "5m",
        "dns",
        "A DNS server answers late, and no finding explains it.",
        "{{ $labels.server }} takes {{ $value | humanizeDuration }} on average to answer for a cluster name.",
    ),
    Alert(
        "NodesondePodCreatesFailing",
        _unexplained(_CREATES_FAILING, "pods"),
        "5m",
        "pods",
        "Pod creates keep failing, and no finding explains it.",
        "{{ $value | humanizePercentage }} of dry-run pod creates in {{ $labels.target_namespace }} fail.",
    ),
    Alert(
        "NodesondePodCreatesSlow",
        _unexplained(
            f'max {_PER_TARGET} ({recorded.CREATE_MEAN}{{mode="dry_run"}}) > __podCreateSlowSeconds__\n'
            f"unless {_nested(_CREATES_FAILING)}",
            "pods",
        ),
        "5m",
        "pods",
        "Pod creates are slow, and no finding explains it.",
        "A dry-run pod create in {{ $labels.target_namespace }} takes {{ $value | humanizeDuration }} on average.",
    ),
    Alert(
        "NodesondePathsFailing",
        _unexplained(_PATHS_FAILING, "network"),
        "2m",
        "network",
        "Probes between nodes keep failing, and no finding explains it.",
        "Probes to {{ $labels.target_node }} keep failing from {{ $value }} node(s).",
    ),
)

AGENTS = (
    Alert(
        "NodesondeAgentsAbsent",
        # absent() knows no labels, so it cannot miss one cluster among several. The first term can, for a day.
        f"group by ({INSTALLATION}) ({_SEEN} unless {recorded.AGENTS})\n"
        f'or label_replace(absent({_SEEN} or nodesonde_agent_info), "namespace", "__namespace__", "", "")',
        "10m",
        "nodesonde",
        "Prometheus scrapes no nodesonde agent.",
        "No agent in namespace {{ $labels.namespace }} is scraped, so silence from nodesonde means nothing.",
    ),
    Alert(
        "NodesondeAgentDown",
        _unexplained(
            f"group by ({INSTALLATION}, source_node) (\n"
            "  max_over_time(nodesonde_agent_info[6h]) and on (cluster, job, instance, pod) up == 0\n)\n"
            f"and on ({INSTALLATION}) {recorded.AGENTS}",
            "network",
        ),
        "10m",
        "nodesonde",
        "Prometheus cannot scrape a nodesonde agent.",
        "The agent on {{ $labels.source_node }} is still a target, but does not answer Prometheus.",
    ),
    Alert(
        "NodesondeAgentsCannotPublish",
        _unexplained(
            f"count by ({INSTALLATION}) (\n"
            "  max_over_time(nodesonde_agent_published[5m]) == 0\n"
            "  and nodesonde_agent_published offset 5m == 0\n"
            "  and nodesonde_agent_published == 0\n)",
            "pods",
        ),
        "5m",
        "nodesonde",
        "nodesonde agents cannot write to the API server.",
        "{{ $value }} agent(s) cannot write their Lease, so diagnosis lacks what they see.",
    ),
)

COORDINATOR = (
    Alert(
        "NodesondeCoordinatorAbsent",
        f"group by ({INSTALLATION}) ({recorded.AGENTS})\nunless {_COORDINATOR}",
        "10m",
        "nodesonde",
        "Prometheus scrapes no nodesonde coordinator.",
        "No coordinator in namespace {{ $labels.namespace }} is scraped, so no finding can alert.",
    ),
    Alert(
        "NodesondeCoordinatorStalled",
        f"{_COORDINATOR}\nunless on ({INSTALLATION}) (time() - nodesonde_diagnosis_timestamp_seconds < 180)",
        "5m",
        "nodesonde",
        "The nodesonde coordinator runs, but does not diagnose.",
        "No coordinator in namespace {{ $labels.namespace }} has finished a diagnosis lately, so findings are old.",
    ),
)

ALERTS = (*FINDINGS, *SYMPTOMS, *AGENTS, *COORDINATOR)

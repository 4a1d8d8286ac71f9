"""Recording rules: what alerts and cluster-wide graphs would otherwise work out from every node's series."""

INSTALLATION = "cluster, namespace"
"""Both labels are the scraper's, and either may be missing."""

STEADY = 'style="direct", kind!="control"'
"""The DNS queries that every agent makes all the time."""
OUTAGE = 'reason!~"policy|forbidden|namespace_missing"'
"""The other reasons say that our test pod is unwelcome, not that pods cannot be created."""

FINDINGS = "subject:nodesonde_finding:held"
AGENTS = "cluster:nodesonde_agents:count"
FAILING_LOOKUPS = "check:nodesonde_dns_failures:ratio_rate2m"
FAILING_PATHS = "check:nodesonde_mesh_failures:ratio_rate2m"
DNS_QUERIES = "server_kind:nodesonde_dns_queries:rate2m"
DNS_FAILURES = "server_kind_reason:nodesonde_dns_failures:rate2m"
DNS_BUCKETS = "server_le:nodesonde_dns_query_duration_seconds_bucket:rate2m"
DNS_MEAN = "server:nodesonde_dns_query_duration_seconds:mean2m"
CREATES = "mode_target:nodesonde_pod_creates:rate2m"
CREATE_FAILURES = "mode_target_reason:nodesonde_pod_create_failures:rate2m"
CREATE_MEAN = "mode_target:nodesonde_pod_create_duration_seconds:mean2m"
CONTROL_MEAN = "cluster:nodesonde_control_create_duration_seconds:mean2m"
PROBES = "path_port:nodesonde_mesh_probes:rate2m"
PROBE_FAILURES = "path_port_reason:nodesonde_mesh_failures:rate2m"


def _by(labels: str) -> str:
    return f"sum by ({INSTALLATION}, {labels})" if labels else f"sum by ({INSTALLATION})"


def _rate(labels: str, series: str) -> str:
    return f"{_by(labels)} (rate(nodesonde_{series}[2m]))"


def _sparse_rate(labels: str, metric: str) -> str:
    """Counts the first step of a new series too, which rate() cannot see.

    In a large cluster an agent makes one create in many minutes, so at first every failure is such a step.
    """
    series = f"nodesonde_{metric}"
    return (
        f"{_by(labels)} (\n"
        f"  ({series} unless {series} offset 2m) / 120\n"
        f"    and on (cluster, job, instance) nodesonde_build_info offset 2m\n"
        f"  or rate({series}[2m])\n)"
    )


def _mean(labels: str, histogram: str) -> str:
    return f"{_rate(labels, histogram + '_sum')}\n/\n({_rate(labels, histogram + '_count')} > 0)"


def _failing(labels: str, failures: str, attempts: str) -> str:
    """Only checks that fail have a series, so a healthy cluster stores none."""
    return f"({_rate(labels, failures)} > 0)\n/\n{_rate(labels, attempts)}"


def _failing_paths() -> str:
    check = "source_node, source_network, target_node, path, protocol, port, family"
    by, host = _by(check), '{path="host"}'
    # A policy may close the node's address for ever. Such a path counts only once this agent has seen it work.
    return (
        f"{_failing(check, 'mesh_failures_total', 'mesh_probes_total')}\nunless\n"
        f"{by} (nodesonde_mesh_probes_total{host})\n  - {by} (nodesonde_mesh_failures_total{host}) < 3"
    )


# The last term bridges a change of leader. A new one must measure again before it knows what the old one knew, so a
# finding that is listed is kept for 4 minutes, unless the process that raised it has led throughout and withdrew it.
HELD_FINDINGS = f"""\
max by ({INSTALLATION}, cause, subject, severity, area) (
  label_replace(
    nodesonde_finding{{severity!="info"}}
    or max_over_time(nodesonde_finding{{severity!="info"}}[45s])
    or (
      max_over_time(nodesonde_finding{{severity!="info"}}[4m])
      and on (cluster, cause, subject, severity) {FINDINGS}
      unless on (cluster, job, instance) (
        nodesonde_coordinator_leader == 1
        and resets(nodesonde_coordinator_leader[4m]) == 0
        unless on (cluster, job, instance) resets(nodesonde_api_requests_total[4m]) > 0
      )
    ),
    "namespace", "$1", "target_namespace", "(.+)"
  )
)"""

_ASKED = '{style!="patient", kind!="control"}'

RECORDS = {
    AGENTS: f'count by ({INSTALLATION}) (nodesonde_agent_info{{source_network="pod"}})',
    FAILING_LOOKUPS: _failing(
        "source_node, server, name, style, family", f"dns_failures_total{_ASKED}", f"dns_queries_total{_ASKED}"
    ),
    FAILING_PATHS: _failing_paths(),
    DNS_QUERIES: _rate("server, kind", f"dns_queries_total{{{STEADY}}}"),
    DNS_FAILURES: _rate("server, kind, reason", f"dns_failures_total{{{STEADY}}}"),
    DNS_BUCKETS: _rate("server, le", "dns_query_duration_seconds_bucket"),
    DNS_MEAN: _mean("server", "dns_query_duration_seconds"),
    CREATES: _sparse_rate("mode, target_namespace", "pod_creates_total"),
    CREATE_FAILURES: _sparse_rate("mode, target_namespace, reason", "pod_create_failures_total"),
    CREATE_MEAN: _mean("mode, target_namespace", "pod_create_duration_seconds"),
    CONTROL_MEAN: _mean("", "control_create_duration_seconds"),
    PROBES: _rate("path, protocol, port", "mesh_probes_total"),
    PROBE_FAILURES: _rate("path, protocol, port, reason", "mesh_failures_total"),
}

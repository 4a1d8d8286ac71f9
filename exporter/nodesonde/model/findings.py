"""What diagnosis concludes."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """The worst is 0."""
        return list(Severity).index(self)


class Cause(StrEnum):
    """Each has a runbook of the same name."""

    DNS_NAME_FAILING = "dns_name_failing"
    DNS_LOSS_BY_SIZE = "dns_loss_by_size"
    DNS_SERVER_UNREACHABLE = "dns_server_unreachable"
    DNS_SERVER_STALE = "dns_server_stale"
    DNS_SERVER_SLOW = "dns_server_slow"
    DNS_SERVER_FAILING = "dns_server_failing"
    DNS_UNAVAILABLE = "dns_unavailable"
    DNS_BLOCKED = "dns_blocked"
    DNS_TCP_BLOCKED = "dns_tcp_blocked"
    DNS_UPSTREAM_FAILING = "dns_upstream_failing"
    DNS_SEARCH_HIJACKED = "dns_search_hijacked"
    DNS_QUERY_TYPE_FAILING = "dns_query_type_failing"
    DNS_CACHE_FAILING = "dns_cache_failing"
    DNS_CONNTRACK_STALE = "dns_conntrack_stale"
    DNS_NAMES_LEFT_OUT = "dns_names_left_out"
    SERVICE_HAS_NO_ENDPOINTS = "service_has_no_endpoints"
    SERVICE_NOT_FOUND = "service_not_found"
    SERVICE_PROXY_BROKEN = "service_proxy_broken"

    WEBHOOK_UNREACHABLE = "webhook_unreachable"
    WEBHOOK_SLOW = "webhook_slow"
    WEBHOOK_CERTIFICATE_INVALID = "webhook_certificate_invalid"
    POD_CREATE_REFUSED = "pod_create_refused"
    TEST_POD_REJECTED = "test_pod_rejected"
    API_SERVER_SLOW = "api_server_slow"
    API_THROTTLED = "api_throttled"
    API_SERVER_UNREACHABLE = "api_server_unreachable"
    SCHEDULER_STALLED = "scheduler_stalled"
    POD_SANDBOX_FAILING = "pod_sandbox_failing"
    POD_STARTUP_SLOW = "pod_startup_slow"
    IMAGE_PULL_FAILING = "image_pull_failing"

    ROLLOUT_STUCK = "rollout_stuck"
    VOLUME_PLACEMENT_CONFLICT = "volume_placement_conflict"
    VOLUME_NODE_GONE = "volume_node_gone"
    STORAGE_CLASS_BINDS_EARLY = "storage_class_binds_early"

    NODE_ISOLATED = "node_isolated"
    OVERLAY_BROKEN = "overlay_broken"
    PATH_BLOCKED = "path_blocked"
    PORT_BLOCKED = "port_blocked"
    MTU_BLACK_HOLE = "mtu_black_hole"
    PACKET_LOSS = "packet_loss"
    ZONE_PARTITION = "zone_partition"
    PEER_IDENTITY_MISMATCH = "peer_identity_mismatch"
    HOST_PATH_CLOSED = "host_path_closed"

    AGENT_MISSING = "agent_missing"
    AGENT_STARVED = "agent_starved"
    RIGHTS_MISSING = "rights_missing"
    PORT_UNAVAILABLE = "port_unavailable"
    UNEXPLAINED_FAILURES = "unexplained_failures"

    @property
    def area(self) -> str:
        """One of dns, pods, workloads, network and nodesonde: the group above that it stands in."""
        order = list(Cause)
        return next(area for first, area in reversed(_FIRST_OF_AREA) if order.index(first) <= order.index(self))


_FIRST_OF_AREA = (
    (Cause.DNS_NAME_FAILING, "dns"),
    (Cause.WEBHOOK_UNREACHABLE, "pods"),
    (Cause.ROLLOUT_STUCK, "workloads"),
    (Cause.NODE_ISOLATED, "network"),
    (Cause.AGENT_MISSING, "nodesonde"),
)


CLUSTER = "cluster"
"""The subject of what no single part is to blame for."""


@dataclass(frozen=True, slots=True)
class Finding:
    """Its texts may quote the cluster. Whoever shows them escapes them, and whoever writes a command quotes them."""

    cause: Cause
    subject: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...]
    next_step: str
    """Sentences, with each command that can be pasted between backticks."""
    since: float = 0
    namespace: str = ""
    """The workload's, for routing. Empty where the cluster's owner is the one to tell."""

    @property
    def key(self) -> tuple[Cause, str]:
        return self.cause, self.subject

    @property
    def name(self) -> str:
        """The key, as it is stored."""
        return " ".join(self.key)

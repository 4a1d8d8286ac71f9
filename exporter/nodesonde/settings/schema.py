"""Every setting, with its default and meaning. The reference and the chart's schema are generated from this."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from nodesonde.settings.values import Duration, ListedPort, ServiceName


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Dns(Section):
    enabled: bool = Field(default=True, description="Probe DNS.")
    services: tuple[ServiceName, ...] = Field(default=(), description="Services to resolve, as NAMESPACE/NAME.")
    external_names: tuple[str, ...] = Field(
        default=(), description="Names outside the cluster to resolve. No other is asked."
    )
    server_service: ServiceName | None = Field(
        default=None,
        description="The DNS Service. By default the one that has the pod's nameserver address, or kube-dns.",
    )
    cluster_domain: str | None = Field(default=None, description="By default read from the pod's search list.")
    node_cache: str | None = Field(
        default=None, description="The address of NodeLocal DNSCache. Found by itself where it is the pod's nameserver."
    )
    timeout: Duration = Field(default=2, description="How long a query may take.")
    slow_after: Duration = Field(default=0.2, description="An answer for a cluster name that takes longer is slow.")
    ttl: Duration = Field(default=30, description="How long an old answer is allowed. A longer TTL in an answer wins.")
    beacon_interval: Duration = Field(default=30, description="How often the coordinator changes the beacon record.")


class Canary(Section):
    enabled: bool = Field(default=True, description="Start real pods, node after node.")
    interval: Duration = Field(default=15, description="The pause between two canaries.")
    slow_after: Duration = Field(default=5, description="A start-up that takes longer is slow.")
    timeout: Duration = Field(default=30, description="A canary that does not run by then has failed.")
    priority_class: str = Field(default="", description="The canaries' PriorityClass. The chart sets its own.")


class Pods(Section):
    enabled: bool = Field(default=True, description="Time dry-run pod creates.")
    namespaces: tuple[str, ...] = Field(default=(), description="Where to try, besides nodesonde's own namespace.")
    creates_per_second: float = Field(
        default=1, description="The whole cluster's budget of dry runs, controls included."
    )
    timeout: Duration = Field(default=60, description="How long a create may take.")
    slow_after: Duration = Field(default=1, description="A create that takes longer is slow.")
    image: str = Field(default="", description="The test pod's image. By default nodesonde's own.")
    labels: dict[str, str] = Field(
        default={}, description="Labels of the test pod, for policies and webhook selectors."
    )
    annotations: dict[str, str] = Field(default={}, description="Annotations of the test pod.")
    spec: dict[str, Any] = Field(default={}, description="Merged into the test pod's spec.")
    canary: Canary = Canary()


class Mesh(Section):
    enabled: bool = Field(default=True, description="Probe the paths between nodes.")
    ports: tuple[ListedPort, ...] = Field(default=(), description="Ports to try between agents: 2888, or 53/udp.")
    peer_port: int = Field(default=9756, description="Where agents answer each other, on TCP and UDP.")
    host_port: int = Field(
        default=9756, description="The TCP port tried at a peer's node address. A refusal counts as reached."
    )
    host_network_ports: tuple[int, ...] = Field(
        default=(10250,), description="TCP ports that the optional host-network agents try between nodes."
    )
    timeout: Duration = Field(default=1, description="How long a peer may take to answer.")


class Workloads(Section):
    enabled: bool = Field(default=True, description="Look for stuck rollouts and volumes.")
    namespaces: tuple[str, ...] = Field(default=(), description="Where to look. Empty means everywhere.")
    stuck_after: Duration = Field(default=300, description="How long a pod may fail before its workload is stuck.")
    max_findings: int = Field(default=20, description="The most workload findings at once.")


class Settings(Section):
    interval: Duration = Field(default=10, description="How often each check is made.")
    metrics_port: int = Field(default=9755, description="The port of /metrics, /healthz, /readyz and the status page.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least that is logged."
    )
    node_selector: dict[str, str] = Field(
        default={}, description="Labels of the nodes that should have an agent. The chart sets it from the agents' own."
    )
    runbook_url: str = Field(
        default="", description="Where the runbooks are published. By default the coordinator's copy."
    )
    dns: Dns = Dns()
    pods: Pods = Pods()
    mesh: Mesh = Mesh()
    workloads: Workloads = Workloads()

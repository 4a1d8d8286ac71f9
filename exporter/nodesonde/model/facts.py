"""What the API server says about the cluster, beside what the agents measured."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nodesonde.model.admission import AdmissionFacts
from nodesonde.model.canaries import CanaryFacts
from nodesonde.model.nodes import Node
from nodesonde.model.workloads import WorkloadFacts

STALE_AFTER = 150.0
"""An inspection of pod creates or canaries that is older than this says nothing."""


@dataclass(frozen=True, slots=True)
class Inspections:
    """What is looked into once for the whole cluster. The coordinator publishes it; None means not inspected."""

    admission: AdmissionFacts | None = None
    canaries: CanaryFacts | None = None
    workloads: WorkloadFacts | None = None


UNNAMED = "?"


@dataclass(frozen=True, slots=True)
class Absence:
    """What is known of a node whose agent has no current summary."""

    since: float
    pod: str = ""
    """Empty if there is none, and UNNAMED if there may be one that was not or could not be read."""
    pod_ready: bool = False
    pod_state: str = ""


@dataclass(frozen=True, slots=True)
class Facts:
    now: float
    nodes: Mapping[str, Node] = field(default_factory=dict)
    installation: str = ""
    interval: float = 10
    absences: Mapping[str, Absence] = field(default_factory=dict)
    fading: frozenset[str] = frozenset()
    """Nodes whose kubelet has stopped renewing its Lease. Kubernetes is about to report them itself."""
    inspections: Inspections = Inspections()
    shown: Collection[str] = ()
    """The names of the findings that the coordinator has lately shown."""

"""What an agent asks again and again. Two checks that differ in one field are each other's control."""

from enum import StrEnum
from typing import NamedTuple

VIP = "vip"
"""Stands for a Service's address, where a replica's name or an instance's address would be."""
NODE_CACHE = "node_cache"
"""Stands for NodeLocal DNSCache."""
BEACON = "nodesonde-beacon"
"""The chart's own headless Service."""


class Family(StrEnum):
    IPV4 = "ipv4"
    IPV6 = "ipv6"

    @classmethod
    def of(cls, address: str) -> "Family":
        return cls.IPV6 if ":" in address else cls.IPV4


class NameKind(StrEnum):
    HEADLESS = "headless"
    CLUSTER_IP = "cluster_ip"
    SRV = "srv"
    POD = "pod"
    EXTERNAL_NAME = "external_name"
    EXTERNAL = "external"
    CONTROL = "control"  # A made-up name of a chosen length. NXDOMAIN is its right answer.


DERIVED_KINDS = (NameKind.SRV, NameKind.POD)
"""Names that follow from a Service's own: its SRV record, and its members'."""


class Style(StrEnum):
    """How a name is asked."""

    DIRECT = "direct"
    TCP = "tcp"
    TRUNCATED = "truncated"  # Over UDP, then over TCP if the answer does not fit.
    SEARCH = "search"  # Through the pod's search list and ndots.
    OTHER_TYPE = "other_type"  # AAAA of a name that has only A, or the reverse.
    PAIR = "pair"  # A and AAAA together from one socket.
    PERSISTENT = "persistent"  # From a socket that stays open.
    PATIENT = "patient"  # Waits past the timeout, to tell late from lost.


class DnsCheck(NamedTuple):
    server: str
    name: str
    """Absolute, without the final dot."""
    kind: NameKind
    style: Style = Style.DIRECT
    qtype: str = "A"
    service: str = ""
    """NAMESPACE/NAME of the Service behind the name."""
    family: Family = Family.IPV4
    """Of the server's address."""

    @property
    def size(self) -> int:
        """Bytes of the query: the header, the name's first length and its root, the type and the class."""
        return 12 + len(self.name) + 2 + 4


class Path(StrEnum):
    POD = "pod"
    HOST = "host"


class Test(StrEnum):
    __test__ = False  # Not a test class, whatever pytest makes of the name.

    REACH = "reach"
    BURST = "burst"
    SIZE = "size"


class PathCheck(NamedTuple):
    peer: str
    path: Path
    protocol: str
    port: int
    test: Test = Test.REACH
    family: Family = Family.IPV4


class Action(StrEnum):
    POD = "pod"  # A dry-run create; the target is a namespace.
    CONFIGMAP = "configmap"  # Its control.
    CONNECT = "connect"  # A new connection; the target is an instance's ADDRESS:PORT, or VIP.
    PUBLISH = "publish"  # The write of the agent's own Lease.


class ApiCheck(NamedTuple):
    action: Action
    target: str = ""


Check = DnsCheck | PathCheck | ApiCheck

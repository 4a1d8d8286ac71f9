"""The lab's hosts: network namespaces on one bridge, which is itself in a namespace. Nothing links them to the machine.

Node N is 198.18.0.1N with pods in 10.244.N.0/24. Pods cross nodes inside VXLAN, as with flannel.
"""

import contextlib
import ctypes
import os
from pathlib import Path

from tests.lab.errors import LabError
from tests.lab.processes import run
from tests.lab.tools import tool

API = "198.18.0.1"
SECOND_API = "198.18.0.2"
UPSTREAM = "198.18.0.53"
WEBHOOKS = "198.18.0.100"
API_SERVICE = "10.96.0.1"
DNS_SERVICE = "10.96.0.10"
OVERLAY_PORT = 8472
MTU = 1450
NODES = ("n1", "n2", "n3")
SPARE_NODE = "n4"

_CLONE_NEWNET = 0x40000000


def address(node, family=4):
    return f"198.18.0.1{node[1:]}" if family == 4 else f"fd00:18::1{node[1:]}"


def pod_range(node, family=4):
    return f"10.244.{node[1:]}.0/24" if family == 4 else f"fd00:244:{node[1:]}::/64"


def zone(node):
    return "zone-a" if node in ("n1", "n2") else "zone-b"


def all_pods(family=4):
    return "10.244.0.0/16" if family == 4 else "fd00:244::/32"


class Namespace:
    """A network namespace, known by the file that refers to it."""

    def __init__(self, path):
        self._path = Path(path)

    @property
    def path(self):
        # The last guard before a firewall rule or a sysctl: never the namespace that the lab was started from.
        if self._path.stat().st_ino == _OWN_NAMESPACE:
            raise LabError(f"{self._path} is this machine's own network")
        return self._path

    @property
    def enter(self):
        return ("nsenter", f"--net={self.path}")

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def ip(self, *lines):
        self.run(tool("ip"), "-batch", "-", stdin="\n".join(lines) + "\n")

    def nft(self, script):
        self.run(tool("nft"), "-f", "-", stdin=script + "\n")

    def sysctl(self, settings):
        with self.entered():
            for key, value in settings.items():
                Path("/proc/sys/net", key).write_text(str(value))

    @contextlib.contextmanager
    def entered(self):
        """Moves this thread in. A socket made meanwhile stays there."""
        with Path("/proc/thread-self/ns/net").open() as home, self.path.open() as there:
            _setns(there)
            try:
                yield
            finally:
                _setns(home)


_OWN_NAMESPACE = Path("/proc/self/ns/net").stat().st_ino


def _setns(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)


def _name(name):
    return f"nodesonde-{name}"


def host_file(name):
    return Path("/run/netns", _name(name))


def host(name):
    return Namespace(host_file(name))


def _add_host(name, addresses):
    run(tool("ip"), "netns", "add", _name(name))
    host("switch").ip(f"link add {name} type veth peer name eth0 netns {_name(name)}", f"link set {name} master br0 up")
    host(name).ip("link set lo up", "link set eth0 up", *map(_address_on_eth0, addresses))


def _address_on_eth0(address):
    return f"addr add {address}/64 dev eth0 nodad" if ":" in address else f"addr add {address}/24 dev eth0"


def create(families):
    if not Path("/proc/sys/net/bridge").exists():
        raise LabError("Services need the kernel's bridge filter, as on any node. Run: modprobe br_netfilter")
    run(tool("ip"), "netns", "add", _name("switch"))
    host("switch").ip("link add br0 up type bridge")
    host("switch").sysctl({"bridge/bridge-nf-call-iptables": 0, "bridge/bridge-nf-call-ip6tables": 0})
    _add_host("cp", [API, SECOND_API, UPSTREAM, WEBHOOKS, *(["fd00:18::1"] if 6 in families else [])])


def add_node(node, families):
    _add_host(node, [address(node, family) for family in families])
    here = host(node)
    here.sysctl({"ipv4/ip_forward": 1, "ipv4/conf/all/rp_filter": 0, "bridge/bridge-nf-call-iptables": 1})
    if 6 in families:
        here.sysctl({"ipv6/conf/all/forwarding": 1, "bridge/bridge-nf-call-ip6tables": 1})
    here.ip(
        f"link add overlay address {_mac(node)} mtu {MTU} up "
        f"type vxlan id 1 dstport {OVERLAY_PORT} local {address(node)} dev eth0 nolearning"
    )
    others = [other for other in (*NODES, SPARE_NODE) if other != node]
    for other in others:
        here.run(tool("bridge"), "fdb", "add", _mac(other), "dev", "overlay", "dst", address(other))
    for family in families:
        ip, gateway = ("ip", API) if family == 4 else ("ip6", "fd00:18::1")
        own = f"{_overlay_address(node, family)}/32" if family == 4 else f"{_overlay_address(node, 6)}/128 nodad"
        here.ip(f"route add default via {gateway}", f"addr add {own} dev overlay")
        for other in others:
            hop = _overlay_address(other, family)
            here.ip(
                f"neigh add {hop} lladdr {_mac(other)} dev overlay",
                f"route add {pod_range(other, family)} via {hop} dev overlay onlink",
            )
        here.nft(f"""table {ip} lab {{ chain leaving {{ type nat hook postrouting priority srcnat
            {ip} saddr {all_pods(family)} {ip} daddr != {all_pods(family)} masquerade
        }}; }}""")
        host("cp").ip(f"route replace {pod_range(node, family)} via {address(node, family)}")


def _mac(node):
    return f"02:00:00:00:00:0{node[1:]}"


def _overlay_address(node, family):
    # Not the range's first address in IPv6: that one is the routers' anycast address.
    return f"10.244.{node[1:]}.0" if family == 4 else f"fd00:244:{node[1:]}::ffff:0"


def remove_host(name):
    if not host_file(name).exists():
        return
    if name != "switch" and host_file("switch").exists():
        host("switch").run(tool("ip"), "link", "delete", name, check=False)
    run(tool("ip"), "netns", "delete", _name(name))


def remove():
    for name in (*NODES, SPARE_NODE, "cp", "switch"):
        remove_host(name)

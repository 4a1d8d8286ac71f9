from itertools import permutations, product

from tests.lab.faults.mechanisms import ARRIVING, firewall, on_every_node
from tests.lab.network import NODES
from tests.lab.processes import until_it_holds

FAMILIES = ("ipv4", "ipv6")


def rising(lab, series, *labels):
    return lab.monitoring.labels(f"increase(nodesonde_{series}[25s]) > 0", *labels)


def test_every_replica_and_peer_answers_over_both_families(lab):
    replicas = [pod["metadata"]["name"] for pod in lab.replicas()]

    def check():
        asked = rising(lab, "dns_queries_total", "source_node", "server", "family")
        assert asked >= set(product(NODES, replicas, FAMILIES))
        probed = rising(lab, 'mesh_probes_total{path="pod"}', "source_node", "target_node", "family")
        assert probed == {(*pair, family) for pair in permutations(NODES, 2) for family in FAMILIES}
        assert rising(lab, "dns_failures_total", "server", "name", "family") == set()
        assert rising(lab, "mesh_failures_total", "target_node", "path", "family") == set()

    until_it_holds(check, 90)


def test_a_port_blocked_in_one_family_fails_in_that_family_alone(lab):
    def check():
        assert rising(lab, "mesh_failures_total", "port", "family") == {("2888", "ipv6")}

    with firewall(on_every_node(lab), {ARRIVING: 'iifname "overlay" meta nfproto ipv6 tcp dport 2888 drop'}):
        until_it_holds(check)

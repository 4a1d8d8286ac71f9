"""The agents as a plain exporter, seen through PromQL on the lab's Prometheus."""

import contextlib
from itertools import permutations, product

from tests.cluster.queries import assert_dns_matrix
from tests.lab.controlplane import manifest
from tests.lab.errors import LabError
from tests.lab.faults import admission, dns, paths
from tests.lab.network import NODES
from tests.lab.objects import make, pod_spec
from tests.lab.processes import run, until_it_holds, wait_for
from tests.lab.product import NAMESPACE
from tests.lab.tools import tool
from tests.lab.witnesses import CLUSTER_IP_NAME, HEADLESS_NAME


def eventually(ask, expected, timeout=60):
    with contextlib.suppress(LabError):
        wait_for("Prometheus", lambda: ask() == expected, timeout, every=1)
        return
    assert ask() == expected


def rising(lab, series, *labels):
    """Those labels of the series that have risen within two probe intervals."""
    return lab.monitoring.labels(f"increase({series}[25s]) > 0", *labels)


def replica_names(lab):
    return [pod["metadata"]["name"] for pod in lab.replicas()]


def test_every_node_queries_every_replica_for_both_kinds_of_name(lab):
    names = {HEADLESS_NAME: "headless", CLUSTER_IP_NAME: "cluster_ip"}
    listed = f'nodesonde_dns_queries_total{{name=~"{"|".join(names)}", kind=~"headless|cluster_ip"}}'
    expected = {(node, server, *name) for node, server, name in product(NODES, replica_names(lab), names.items())}
    eventually(lambda: expected - rising(lab, listed, "source_node", "server", "name", "kind"), set())


def test_promtool_accepts_the_exposition(lab):
    for pod in (lab.product.pods()[0], lab.product.pods("coordinator")[0]):
        exposition = lab.product.metrics(pod)
        assert "nodesonde_build_info{" in exposition
        done = run(tool("promtool"), "check", "metrics", stdin=exposition, check=False)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_agents_account_can_try_a_pod_but_not_create_one(lab):
    agent = lab.product.pods()[0]
    bound = ("--bound-object-kind=Pod", f"--bound-object-name={agent['metadata']['name']}")
    kubeconfig = lab.kubeconfig_for(f"{NAMESPACE}/{agent['spec']['serviceAccountName']}", *bound)
    pod = make("Pod", "by-the-agent", "confluent", spec=pod_spec())

    def create(*flags):
        return lab.try_kubectl("create", "--validate=false", "-f-", *flags, stdin=manifest(pod), kubeconfig=kubeconfig)

    try:
        tried, real = create("--dry-run=server"), create()
        assert tried.returncode == 0, tried.stderr
        assert "ValidatingAdmissionPolicy" in real.stderr
        assert [each["metadata"]["name"] for each in lab.get("pods", "--namespace=confluent")["items"]] == [
            "zookeeper-0"
        ]
    finally:
        lab.delete(pod)


def test_a_silenced_replica_fails_from_every_node_also_for_a_name_that_had_just_resolved(lab):
    name = f'{{name="{HEADLESS_NAME}", server!~"vip|"}}'
    everywhere = set(product(NODES, replica_names(lab)))

    def pairs(metric):
        found = rising(lab, f"nodesonde_dns_{metric}_total{name}", "source_node", "server")
        return found & everywhere

    eventually(lambda: (pairs("queries"), pairs("failures")), (everywhere, set()))
    with dns.replica_silenced(lab) as silenced:
        # Sooner than the record's TTL of 30 s, for which a cache would have gone on answering.
        eventually(lambda: pairs("failures"), {(node, silenced["replica"]) for node in NODES}, timeout=28)
        assert rising(lab, f"nodesonde_dns_failures_total{name}", "reason") == {"timeout"}
        until_it_holds(lambda: assert_dns_matrix(lab.monitoring.query, silenced["replica"]), 90)


def test_a_replaced_replicas_series_go_and_the_new_ones_come(lab):
    old = replica_names(lab)[0]
    lab.kubectl("delete", "pod", old, "--namespace=kube-system")
    lab.wait_for_rollout("kube-system", "deployment/coredns")
    assert old not in replica_names(lab)
    series = '{__name__=~"nodesonde_dns_.+", server=~"coredns-.+"}'
    eventually(lambda: lab.monitoring.labels(series, "source_node", "server"), set(product(NODES, replica_names(lab))))


def test_a_three_second_webhook_shows_in_pod_creates_and_not_in_the_control(lab):
    def slower_than(histogram, seconds, *labels):
        count, quick = f"nodesonde_{histogram}_count", f'nodesonde_{histogram}_bucket{{le=~"{seconds}([.]0)?"}}'
        return lab.monitoring.labels(f"increase({count}[25s]) - ignoring(le) increase({quick}[25s]) > 0.5", *labels)

    with admission.webhook(lab, "three-seconds", delay=3):
        pods = "pod_create_duration_seconds"
        eventually(lambda: slower_than(pods, 2.5, "mode", "target_namespace"), {("dry_run", "confluent")})
        assert slower_than(pods, 5, "mode") == set()
        assert rising(lab, "nodesonde_control_create_duration_seconds_count", "source_node")
        assert slower_than("control_create_duration_seconds", 1, "source_node") == set()


def test_a_blocked_port_shows_for_that_port_alone(lab):
    def failing():
        return rising(lab, "nodesonde_mesh_failures_total", "source_node", "target_node", "path", "protocol", "port")

    eventually(failing, set())
    with paths.port_blocked(lab, 2888):
        eventually(failing, {(*pair, "pod", "tcp", "2888") for pair in permutations(NODES, 2)})
        assert rising(lab, 'nodesonde_mesh_probes_total{path="pod", protocol="tcp"}', "port") > {"2888"}

"""The whole lab. All its state is in one directory, so any process can take up a lab that another has started."""

import contextlib
import fcntl
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab import images, network, upstream
from tests.lab.controlplane import ControlPlane
from tests.lab.errors import LabError
from tests.lab.monitoring import Monitoring
from tests.lab.node import Node, PodNetwork
from tests.lab.processes import remove_tree, run, wait_for
from tests.lab.product import Product
from tests.lab.tools import CACHE, install, say, step, tool

TOOLS = (
    *("ip", "bridge", "nft", "iptables", "conntrack", "runc", "cni-bridge", "buildah", "mmdebstrap"),
    *("etcd", "kube-apiserver", "kubectl", "helm", "kubelet", "containerd", "busybox", "coredns"),
    *("prometheus", "promtool", "alertmanager"),
)


def require_root():
    if sys.platform != "linux" or os.geteuid() != 0:
        raise LabError("the lab needs root on Linux, to make network namespaces. `make unit` needs neither.")


class Lab(ControlPlane):
    def __init__(self):
        super().__init__(
            CACHE / "run",
            network.API,
            6443,
            (2379, 2380),
            enter=("nsenter", f"--net={network.host_file('cp')}"),
            other_addresses=(network.SECOND_API,),
        )
        self.cp = network.host("cp")
        self.monitoring = Monitoring(self)
        self.product = Product(self)
        self._witnesses = {}
        self._set_service_ranges()

    @property
    def families(self):
        return (4, 6) if (self.directory / "dual-stack").exists() else (4,)

    def _set_service_ranges(self):
        self.service_ranges = "10.96.0.0/16" + (",fd00:96::/112" if 6 in self.families else "")

    @property
    def nodes(self):
        """The running nodes, by name."""
        every = (Node(name, self) for name in (*network.NODES, network.SPARE_NODE))
        return {node.name: node for node in every if node.running}

    @property
    def kept(self):
        """Whether `python -m tests.lab up` has left a lab that still runs."""
        return (self.directory / "keep").exists() and self.daemons.get("etcd") is not None

    def keep(self):
        (self.directory / "keep").touch()

    def up(self, dual_stack=False):
        install(TOOLS)
        self.down()
        try:
            self.directory.mkdir(parents=True)
            if dual_stack:
                (self.directory / "dual-stack").touch()
            self._set_service_ranges()
            self._start_everything()
        except BaseException:
            self.down()
            raise

    def _start_everything(self):
        with step("starting etcd and the control plane"):
            network.create(self.families)
            self.create()
            self.start_scheduler()
            self.start_controller_manager()
            upstream.start(self)
        with step(f"starting the nodes {', '.join(network.NODES)}"), ThreadPoolExecutor() as pool:
            images.system_archives()
            list(pool.map(self.add_node, network.NODES))
        with step("starting CoreDNS, Prometheus and Alertmanager"):
            self.apply(Path(__file__).with_name("cluster.yaml").read_text())
            self.monitoring.start()
            self.wait_for_rollout("kube-system", "deployment/coredns")
            self.wait_for_rollout("lab", "daemonset/witness")
            self.wait_for_rollout("confluent", "statefulset/zookeeper")

    def down(self):
        with _uninterrupted():
            for name in (*network.NODES, network.SPARE_NODE):
                Node(name, self).stop()
            self.daemons.stop_all()
            network.remove()
            remove_tree(self.directory)
        vars(self).pop("authority", None)

    def add_node(self, name=network.SPARE_NODE):
        node = Node(name, self)
        node.start(self.families)
        # The kubelet waits for these: a failed pull would be a fault, and it would back off.
        node.load(*images.system_archives())
        self.product.load_into(node)
        (node.directory / "images-loaded").touch()
        try:
            self.daemons.wait_until(name, lambda: self.kubectl("wait", "--for=condition=Ready", f"node/{name}"))
        except LabError as error:
            log = node.directory / "kubelet.log"
            raise LabError(f"{error}\n{log.read_text()[-3000:] if log.exists() else ''}") from None
        return node

    def remove_node(self, name=network.SPARE_NODE):
        """As a cloud does it: the machine goes, then its Node. Kubernetes collects the pods a minute later."""
        Node(name, self).stop()
        self.kubectl("delete", "node", name, "--ignore-not-found")

    @contextlib.contextmanager
    def spare_node(self):
        """A fourth node, with its witness and its agent running."""
        name = network.SPARE_NODE
        try:
            node = self.add_node(name)
            wait_for("the new node's witness", lambda: self.witness(name))
            self.product.wait_for_rollout()
            yield node
        finally:
            self.remove_node(name)
            self.kubectl("delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={name}", "--force")

    @contextlib.contextmanager
    def second_api_server(self):
        """Another instance behind the Service `kubernetes`."""

        def instances():
            return len(self.get("endpointslice", "kubernetes")["endpoints"])

        try:
            self.start("second-apiserver", network.SECOND_API)
            wait_for("two API server endpoints", lambda: instances() == 2)
            yield network.SECOND_API
        finally:
            if process := self.daemons.get("second-apiserver"):
                process.signal(signal.SIGTERM)  # So that it withdraws its endpoint.
            try:
                wait_for("one API server endpoint", lambda: instances() == 1)
            finally:
                self.stop("second-apiserver")

    @property
    def environment(self):
        """For kubectl, helm and nodesonde on the host `cp`."""
        kept = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        return {**kept, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "kubectl-cache")}

    def helm(self, *arguments):
        return run(*self.enter, tool("helm"), *arguments, env=self.environment, timeout=400).stdout

    def wait_for_rollout(self, namespace, *what):
        self.kubectl("rollout", "status", f"--namespace={namespace}", "--timeout=170s", *what)

    def pods(self, namespace, selector):
        """The running pods that are not being deleted, in the order of their nodes."""
        found = self.get("pods", f"--namespace={namespace}", f"--selector={selector}")["items"]
        live = [
            pod for pod in found if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]
        return sorted(live, key=lambda pod: pod["spec"]["nodeName"])

    def replicas(self):
        """The CoreDNS pods."""
        return self.pods("kube-system", "k8s-app=kube-dns")

    def process_of(self, pod):
        """A pod's Process, to kill or freeze, or to read in /proc."""
        return Node(pod["spec"]["nodeName"], self).process_of(pod)

    def network_of(self, pod):
        return PodNetwork(self.process_of(pod))

    def witness(self, node):
        """The network namespace of an idle pod on that node, with the pod's `address`."""
        known = self._witnesses.get(node)
        if known is None or not known.process.alive:
            pods = [pod for pod in self.pods("lab", "app=witness") if pod["spec"]["nodeName"] == node]
            if not pods:
                raise LabError(f"{node} has no witness pod")
            known = self._witnesses[node] = self.network_of(pods[0])
            known.address = pods[0]["status"]["podIP"]
        return known


@contextlib.contextmanager
def _uninterrupted():
    """A second Ctrl-C must not leave half a lab behind."""
    before = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def exclusively():
    """One user of the lab at a time, for the whole machine, because the namespaces' names are the machine's."""
    require_root()
    with Path("/run/nodesonde-lab.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("another process is using the lab; waiting for it")
            fcntl.flock(file, fcntl.LOCK_EX)
        before = {n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGTERM, signal.SIGHUP)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextlib.contextmanager
def running_lab(dual_stack=False):
    """The lab that `up` has left, or else a new one that is removed afterwards."""
    with exclusively():
        lab = Lab()
        if lab.kept:
            if dual_stack and 6 not in lab.families:
                raise LabError("the lab that is up has IPv4 only. Run: python -m tests.lab up --dual-stack")
            yield lab
            return
        try:
            lab.up(dual_stack)
            yield lab
        finally:
            with step("removing the lab"):
                lab.down()

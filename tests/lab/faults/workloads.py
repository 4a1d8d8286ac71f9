"""Pods that never come to run. Each fault has a namespace of its own, which is kept: deleting one takes long."""

import asyncio
import contextlib
import ipaddress

from tests.lab import network
from tests.lab.faults.mechanisms import applied
from tests.lab.objects import make, pod_spec, workload
from tests.lab.processes import wait_for
from tests.lab.relay import in_background


def _namespace(lab, name):
    lab.apply([make("Namespace", name), make("ServiceAccount", "default", name)], "--server-side")


@contextlib.contextmanager
def _running_in(lab, namespace, *objects):
    _namespace(lab, namespace)
    with applied(lab, *objects):
        yield
    wait_for(f"the end of the pods in {namespace}", lambda: not lab.get("pods", f"--namespace={namespace}")["items"])


@contextlib.contextmanager
def upgrade_stopped_halfway(lab):
    def members(**container):
        return workload(
            "StatefulSet",
            "ensemble",
            "upgrade",
            pod_spec(container),
            replicas=3,
            serviceName="ensemble",
            podManagementPolicy="Parallel",
            updateStrategy={"type": "OnDelete"},
        )

    def status():
        return lab.get("statefulset", "ensemble", "--namespace=upgrade")["status"]

    command = ["/bin/sh", "-c", '[ -z "$QUORUM_TLS" ] || exit 2; trap exit TERM; sleep 2000000000 & wait']
    with _running_in(lab, "upgrade", members(command=command)):
        wait_for("three members", lambda: status().get("readyReplicas") == 3)
        old = status()["updateRevision"]
        lab.apply(members(command=command, env=[{"name": "QUORUM_TLS", "value": "a-value-to-keep-private"}]))
        wait_for("the new revision", lambda: status()["updateRevision"] != old)
        lab.kubectl("delete", "pod", "ensemble-0", "--namespace=upgrade")
        yield {"old": old.removeprefix("ensemble-"), "new": status()["updateRevision"].removeprefix("ensemble-")}


def _local_class(name):
    return make("StorageClass", name, provisioner="kubernetes.io/no-provisioner", volumeBindingMode="Immediate")


def _pod_with_local_volume(name, namespace, node, **fields):
    on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": namespace}
    volume = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/var/log"},  # Any directory that a node has will do: no container mounts it.
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
        "claimRef": {"namespace": namespace, "name": f"data-{name}"},
    }
    claim = {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": f"disk-{name}"}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
    return [
        make("PersistentVolume", f"disk-{name}", spec=shared | volume),
        make("PersistentVolumeClaim", f"data-{name}", namespace, spec=shared | claim),
        make("Pod", name, namespace, {"app": namespace}, spec=pod_spec(volumes=volumes, **fields)),
    ]


@contextlib.contextmanager
def two_volumes_on_one_node(lab, node):
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "kafka"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    first, second = (_pod_with_local_volume(f"broker-{i}", "kafka", node, affinity=affinity) for i in range(2))
    with _running_in(lab, "kafka", _local_class("kafka"), *first):
        wait_for("the first broker", lambda: lab.pods("kafka", "app=kafka"))
        with applied(lab, *second):
            yield


def volume_on_deleted_node(lab):
    return _running_in(lab, "ledger", _local_class("ledger"), *_pod_with_local_volume("ledger-0", "ledger", "n9"))


def image_missing(lab, node):
    pod = pod_spec({"image": "localhost/storefront:missing"}, nodeSelector={"kubernetes.io/hostname": node})
    return _running_in(lab, "shop", workload("Deployment", "storefront", "shop", pod))


@contextlib.contextmanager
def pod_addresses_used_up(lab, node):
    """Reservations that belong to no pod, as a leaking CNI plugin leaves them."""
    leaked = []

    async def leak():
        # Again and again, because a pod that ends gives its address back.
        while True:
            for address in ipaddress.ip_network(network.pod_range(node)).hosts():
                file = lab_node.reservations / str(address)
                with contextlib.suppress(FileExistsError), file.open("x") as reservation:
                    leaked.append(file)
                    reservation.write("leaked\r\neth0")
            await asyncio.sleep(0.5)

    lab_node = lab.nodes[node]
    try:
        with in_background(leak()):
            yield
    finally:
        for file in leaked:
            file.unlink(missing_ok=True)

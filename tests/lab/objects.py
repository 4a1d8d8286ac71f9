"""Kubernetes objects that tests and faults need, as plain dictionaries."""

from tests.lab.images import BUSYBOX

API_VERSIONS = {
    "apps/v1": ("DaemonSet", "Deployment", "StatefulSet"),
    "admissionregistration.k8s.io/v1": (
        "MutatingWebhookConfiguration",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
    ),
    "discovery.k8s.io/v1": ("EndpointSlice",),
    "flowcontrol.apiserver.k8s.io/v1": ("FlowSchema", "PriorityLevelConfiguration"),
    "rbac.authorization.k8s.io/v1": ("RoleBinding",),
    "storage.k8s.io/v1": ("StorageClass",),
}


def make(kind, name, namespace=None, labels=None, **fields):
    version = next((version for version, kinds in API_VERSIONS.items() if kind in kinds), "v1")
    metadata = {"name": name, "labels": labels or {}, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def pod_spec(container=None, **fields):
    return {
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": BUSYBOX, **(container or {})}],
        **fields,
    }


def workload(kind, name, namespace, pod=None, **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod or pod_spec()}
    return make(
        kind, name, namespace, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **fields}
    )


def service(name, namespace, app=None, port=2888, labels=None, **fields):
    selector = {"selector": {"app": app}} if app else {}
    return make("Service", name, namespace, labels, spec={"ports": [{"port": port}], **selector, **fields})


def large_headless_service(name, namespace):
    """A probed Service whose 100 addresses do not fit one UDP answer. No pod has them."""
    return [
        service(name, namespace, labels={"nodesonde/probe": "true"}, clusterIP="None"),
        make(
            "EndpointSlice",
            name,
            namespace,
            {"kubernetes.io/service-name": name},
            addressType="IPv4",
            ports=[{"port": 2888}],
            endpoints=[{"addresses": [f"10.244.200.{i}"], "conditions": {"ready": True}} for i in range(1, 101)],
        ),
    ]

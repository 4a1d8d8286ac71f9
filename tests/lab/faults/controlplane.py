"""Faults of the API server and the scheduler."""

import contextlib
import http.client
import socket
import ssl
import threading

from tests.lab import network
from tests.lab.faults.mechanisms import (
    ARRIVING,
    FORWARDED,
    FROM_OWN_PODS,
    LEAVING,
    REDIRECT_LEAVING,
    applied,
    firewall,
    forget_connections,
    on_every_node,
)
from tests.lab.objects import make
from tests.lab.product import NAMESPACE
from tests.lab.relay import in_background, relay_tcp

NOISY = "system:serviceaccount:lab:noisy"


def begin_create(lab, user, length):
    """Sends the headers of a dry-run ConfigMap create as that user. kubectl would hide a 429 by trying again."""
    context = ssl.create_default_context(cafile=lab.authority.certificate)
    context.load_cert_chain(lab.authority.directory / "admin.crt", lab.authority.directory / "admin.key")
    connection = http.client.HTTPSConnection(lab.address, lab.port, context=context, timeout=10)
    headers = {"Impersonate-User": user, "Content-Type": "application/json", "Content-Length": str(length)}
    with lab.cp.entered():
        connection.request("POST", "/api/v1/namespaces/lab/configmaps?dryRun=All", headers=headers)
    return connection


@contextlib.contextmanager
def api_server_stopped(lab):
    try:
        lab.stop()
        yield
    finally:
        lab.start()


def scheduler_frozen(lab):
    return lab.daemons.get("kube-scheduler").frozen()


@contextlib.contextmanager
def etcd_delayed(lab, seconds=1.5):
    own, etcd = "127.0.0.9", lab.etcd_ports[0]
    with lab.cp.entered():
        listener = socket.create_server(("127.0.0.1", 0))
    direct = f"ip saddr != {own} tcp dport {etcd}"
    chains = {
        REDIRECT_LEAVING: f"{direct} redirect to :{listener.getsockname()[1]}",
        LEAVING: f"{direct} reject with tcp reset",  # Ends the connections that were there before.
    }
    with listener, in_background(relay_tcp(listener, lab.cp, ("127.0.0.1", etcd), seconds, source=own)):
        try:
            with firewall([lab.cp], chains):
                yield
        finally:
            # Translated flows that outlive the rule would hang instead of being reset.
            forget_connections(lab.cp, "--proto=tcp", f"--orig-port-dst={etcd}")


@contextlib.contextmanager
def creates_throttled(lab):
    """nodesonde's creates share a priority level of one seat with a client that never finishes its request."""
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    creates = {"verbs": ["create"], "apiGroups": [""], "resources": ["pods", "configmaps"], "namespaces": ["*"]}
    subjects = [
        {"kind": "User", "user": {"name": NOISY}},
        {"kind": "Group", "group": {"name": f"system:serviceaccounts:{NAMESPACE}"}},
    ]
    schema = {
        "matchingPrecedence": 500,
        "priorityLevelConfiguration": {"name": "crowded"},
        "rules": [{"subjects": subjects, "resourceRules": [creates]}],
    }
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}
    repaired = threading.Event()

    def hold_the_seat():
        # Each request is renewed, because the first may come before the FlowSchema is in force.
        for seconds in (1, 1, 2, *[25] * 40):
            with contextlib.closing(begin_create(lab, NOISY, 1000)) as connection:
                for _ in range(seconds * 5):
                    if repaired.wait(0.2):
                        return
                    if _answered(connection):
                        break

    with applied(
        lab,
        make("RoleBinding", "noisy", "lab", roleRef=role, subjects=[{"kind": "User", "name": NOISY}]),
        make("PriorityLevelConfiguration", "crowded", spec={"type": "Limited", "limited": limited}),
        make("FlowSchema", "crowded", spec=schema),
    ):
        holder = threading.Thread(target=hold_the_seat, daemon=True)
        holder.start()
        try:
            yield
        finally:
            repaired.set()
            holder.join()


def _answered(connection):
    connection.sock.setblocking(False)
    try:
        connection.sock.recv(1)
    except ssl.SSLWantReadError:
        return False
    except OSError:
        pass
    return True


def pods_cut_off_from_api(lab, node):
    to_api = f"ip daddr {{ {network.API_SERVICE}, {network.API} }} tcp dport {{ 443, {lab.port} }}"
    return firewall([network.host(node)], {ARRIVING: f"{FROM_OWN_PODS} {to_api} drop"})


@contextlib.contextmanager
def pods_cut_off_from_one_instance(lab):
    with lab.second_api_server() as address, firewall(on_every_node(lab), {FORWARDED: f"ip daddr {address} drop"}):
        yield

"""The two things that most faults are made of: firewall rules and Kubernetes objects, each there for a while."""

import contextlib
import uuid

from tests.lab.controlplane import manifest
from tests.lab.objects import make
from tests.lab.processes import wait_for
from tests.lab.tools import tool

# Before connection tracking and kube-proxy's translation, so a rule sees the address that the pod dialled.
ARRIVING = "type filter hook prerouting priority raw"
FORWARDED = "type filter hook forward priority -10"
LEAVING = "type filter hook output priority filter"
REDIRECT_ARRIVING = "type nat hook prerouting priority -110"
REDIRECT_LEAVING = "type nat hook output priority -110"
DISGUISE = "type nat hook postrouting priority 90"
FROM_OWN_PODS = 'iifname "cni0"'


@contextlib.contextmanager
def firewall(namespaces, chains, declarations=""):
    """Rules, as {hook: rules}, in a table of their own in each namespace."""
    table = f"inet fault_{uuid.uuid4().hex[:8]}"
    body = "".join(f"chain c{i} {{ {hook}\n{rules}\n}}\n" for i, (hook, rules) in enumerate(chains.items()))
    with contextlib.ExitStack() as stack:
        for namespace in namespaces:
            namespace.nft(f"table {table} {{\n{declarations}\n{body}}}")
            stack.callback(namespace.nft, f"delete table {table}")
        yield


def on_every_node(lab):
    return [node.network for node in lab.nodes.values()]


def forget_connections(namespace, *match):
    """A translation is decided once for each flow, so old flows would escape a new rule or outlive an old one."""
    namespace.run(tool("conntrack"), "--delete", *match, check=False)  # Exits with 1 when nothing matched.


@contextlib.contextmanager
def applied(lab, *objects):
    try:
        lab.apply(objects)
        yield
    finally:
        lab.delete(reversed(objects))


@contextlib.contextmanager
def refusing(lab, name, resource, when, trial):
    """An admission policy that refuses creates where the expression `when` holds. `trial` is such an object."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}
    validation = {"expression": f"!({when})", "message": f"refused by {name}"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}

    def in_force():
        return name in lab.try_kubectl("create", "--dry-run=server", "--filename=-", stdin=manifest(trial)).stderr

    with applied(
        lab,
        make("ValidatingAdmissionPolicy", name, spec=policy),
        make("ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}),
    ):
        wait_for(f"the policy {name}", in_force)
        yield
    wait_for(f"the end of the policy {name}", lambda: not in_force())

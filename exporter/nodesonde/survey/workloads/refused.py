"""Rollouts that have no failing pod to show for it, since the next one cannot be created."""

from typing import NamedTuple

from nodesonde.cluster.client import Client, Json
from nodesonde.cluster.objects import seconds
from nodesonde.cluster.selectors import as_query
from nodesonde.cluster.watch import Watch
from nodesonde.model.workloads import FailingPod, Rollout, Trouble, Workload
from nodesonde.survey.workloads.differences import describe
from nodesonde.survey.workloads.members import MOST_READ, by_revision, read_members
from nodesonde.survey.workloads.rollouts import apps_path, read_versions, revision_to_compare
from nodesonde.survey.workloads.status import MESSAGE_LENGTH, condition

KINDS = ("Deployment", "StatefulSet", "DaemonSet")


class Short(NamedTuple):
    """A workload whose status shows that its rollout lacks a pod. In a healthy one that lasts a moment."""

    kind: str
    namespace: str
    name: str
    generation: int


def watch_short(client: Client, kind: str, namespace: str) -> Watch[Short]:
    def reduce(raw: Json) -> Short | None:
        metadata = raw["metadata"]
        short = Short(kind, metadata["namespace"], metadata["name"], metadata.get("generation", 0))
        return short if _is_short(kind, raw) else None

    path = apps_path(namespace, kind) if namespace else f"/apis/apps/v1/{kind.lower()}s"
    return Watch(client, path, reduce)


async def read_refusal(client: Client, short: Short) -> Workload | None:
    """None if no create has been refused since its last pod was made. Raises ApiError."""
    raw = await client.find(apps_path(short.namespace, short.kind, short.name))
    if not raw or not _is_short(short.kind, raw) or not (refusals := await _refusals(client, short.kind, raw)):
        return None
    labels = as_query(raw["spec"]["selector"])
    versions = await read_versions(client, short.kind, raw, labels)
    new = max(versions, key=lambda name: versions[name].number, default="")
    if not new or versions[new].number <= 1:
        return None
    owners = {raw["metadata"]["uid"], *(version.uid for version in versions.values())}
    members = await read_members(client, short.namespace, labels, owners.__contains__)
    # A Deployment's condition is current, and the date of its change moves with that condition.
    changed = 0 if short.kind == "Deployment" else versions[new].changed
    progressed = max([changed, *(member.created for member in members)])
    refusals = [refusal for refusal in refusals if refusal.last >= progressed]
    if not refusals or any(member.revision == new and not member.healthy for member in members):
        return None
    since = max(progressed, min(refusal.first for refusal in refusals))
    strategy = raw["spec"].get("strategy") or raw["spec"].get("updateStrategy") or {}
    other = revision_to_compare(versions, members, new)
    rollout = Rollout(
        strategy=strategy.get("type", "RollingUpdate"),
        revisions=by_revision(members, new),
        differences=describe(versions[other].aspects, versions[new].aspects) if other else None,
        sampled=len(members) >= MOST_READ,
    )
    missing = FailingPod(trouble=Trouble.NOT_CREATED, since=since, message=max(refusals).message[:MESSAGE_LENGTH])
    return Workload(short.kind.lower(), short.namespace, short.name, (missing,), rollout)


class _Refusal(NamedTuple):
    last: float
    first: float
    message: str


async def _refusals(client: Client, kind: str, raw: Json) -> list[_Refusal]:
    if kind == "Deployment":
        failure = condition(raw, "ReplicaFailure")
        return [_Refusal(client.now(), seconds(failure.get("lastTransitionTime")), failure.get("message", ""))]
    metadata = raw["metadata"]
    selector = {"fieldSelector": f"involvedObject.uid={metadata['uid']},reason=FailedCreate", "limit": "100"}
    events = (await client.get(f"/api/v1/namespaces/{metadata['namespace']}/events", selector)).get("items") or ()
    return [
        _Refusal(seconds(event.get("lastTimestamp")), seconds(event.get("firstTimestamp")), event.get("message", ""))
        for event in events
    ]


def _is_short(kind: str, raw: Json) -> bool:
    spec, status = raw["spec"], raw.get("status", {})
    if spec.get("paused") or "deletionTimestamp" in raw["metadata"]:
        return False
    if kind == "Deployment":
        rolled_out = condition(raw, "Progressing").get("reason") == "NewReplicaSetAvailable"
        return condition(raw, "ReplicaFailure").get("reason") == "FailedCreate" and not rolled_out
    on_delete = spec.get("updateStrategy", {}).get("type") == "OnDelete"
    if kind == "StatefulSet":
        there, updated = status.get("replicas", 0), status.get("updatedReplicas", 0)
        # With OnDelete, currentRevision may stay behind after the last member has changed.
        finished = status.get("currentRevision") == status.get("updateRevision") or (on_delete and updated >= there > 0)
        return there < spec.get("replicas", 1) and not finished
    there, wanted = status.get("currentNumberScheduled", 0), status.get("desiredNumberScheduled", 0)
    # With maxSurge the old pod stays until the new one is there.
    lacks = there < wanted or (not on_delete and status.get("numberReady", 0) == wanted > 0)
    return bool(lacks and status.get("updatedNumberScheduled", 0) < max(there, 1))

"""Changes the beacon record at a slow, fixed rate."""

import asyncio

import structlog

from nodesonde.cluster import leases
from nodesonde.cluster.client import APPLY_PATCH, Client
from nodesonde.cluster.errors import ApiError
from nodesonde.cluster.services import SERVICE_LABEL, services_path, slices_path
from nodesonde.model import beacon
from nodesonde.model.checks import BEACON

SLICE = f"{BEACON}-clock"

log = structlog.get_logger()


async def keep_changing(client: Client, namespace: str, interval: float) -> None:
    failing = False
    while True:
        try:
            await change(client, namespace)
            failing = False
        except ApiError as error:
            if not failing:
                log.warning("cannot change the beacon, so stale replicas may go unseen", detail=error.message)
            failing = True
        await asyncio.sleep(interval)


async def change(client: Client, namespace: str) -> None:
    service = await client.get(f"{services_path(namespace)}/{BEACON}")
    body = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "name": SLICE,
            "labels": {
                SERVICE_LABEL: BEACON,
                leases.NAME_LABEL: "nodesonde",
                "endpointslice.kubernetes.io/managed-by": "nodesonde-coordinator",
                "service.kubernetes.io/headless": "",  # Or every kube-proxy would be sent each change.
            },
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Service", "name": BEACON, "uid": service["metadata"]["uid"]}
            ],
        },
        "addressType": "IPv4",
        "endpoints": [{"addresses": [beacon.address_at(client.now())], "conditions": {"ready": True}}],
        # CoreDNS serves no record for a slice without a port.
        "ports": [{"name": "discard", "port": 9, "protocol": "TCP"}],
    }
    params = {"fieldManager": "nodesonde", "force": "true"}
    await client.request("PATCH", f"{slices_path(namespace)}/{SLICE}", params, body, content_type=APPLY_PATCH)

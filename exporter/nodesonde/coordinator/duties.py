"""What only the leader does: inspections, canaries, the beacon, Events and the bulletin."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from nodesonde.cluster import leases
from nodesonde.cluster.client import Client
from nodesonde.cluster.errors import ApiError
from nodesonde.cluster.identity import Identity
from nodesonde.coordinator import beacon
from nodesonde.coordinator.canaries import Canaries
from nodesonde.coordinator.events import Events
from nodesonde.metrics.registry import Registry
from nodesonde.model.facts import Inspections
from nodesonde.model.findings import Finding
from nodesonde.model.nodes import Node
from nodesonde.model.summary import Summary
from nodesonde.settings import Settings
from nodesonde.survey import bulletin
from nodesonde.survey.admission import AdmissionInspector
from nodesonde.survey.bulletin import Bulletin
from nodesonde.survey.workloads import WorkloadInspector

_INSPECTION_PAUSE = 5.0
_BULLETIN_PAUSE = 2.0
_MOST_SINCE = 200


class Duties:
    """Lasts for one term of leadership."""

    def __init__(
        self,
        client: Client,
        settings: Settings,
        identity: Identity,
        registry: Registry,
        nodes: Callable[[], Mapping[str, Node]],
        summaries: Callable[[], Sequence[Summary]],
        findings: Callable[[], Sequence[Finding]],
        inherited: Bulletin,
    ) -> None:
        self._client = client
        self._settings = settings
        self._identity = identity
        self._nodes = nodes
        self._summaries = summaries
        self._findings = findings
        self._inspections = inherited.inspections
        self._events = Events(client, identity, inherited.since)
        self._canaries = None
        if settings.pods.canary.enabled and identity.owner:
            self._canaries = Canaries(
                client, settings, identity.image, identity.namespace, identity.owner, registry, nodes
            )

    def inspections(self) -> Inspections:
        return replace(self._inspections, canaries=self._canaries.facts() if self._canaries else None)

    async def run(self) -> None:
        settings = self._settings
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish())
            tasks.create_task(self._announce())
            if settings.dns.enabled:
                tasks.create_task(
                    beacon.keep_changing(self._client, self._identity.namespace, settings.dns.beacon_interval)
                )
            if settings.pods.enabled:
                tasks.create_task(self._inspect_admission())
            if settings.workloads.enabled:
                workloads = WorkloadInspector(self._client, settings.workloads, settings.workloads.namespaces)
                tasks.create_task(workloads.follow())
                tasks.create_task(self._inspect_workloads(workloads))
            if self._canaries:
                tasks.create_task(self._canaries.run())

    async def _inspect_admission(self) -> None:
        namespaces = [self._identity.namespace, *self._settings.pods.namespaces]
        inspector = AdmissionInspector(self._client, self._settings, self._identity.image, namespaces, patient=True)
        while True:
            found = await inspector.inspect(self._summaries())
            self._inspections = replace(self._inspections, admission=found)
            await asyncio.sleep(_INSPECTION_PAUSE)

    async def _inspect_workloads(self, inspector: WorkloadInspector) -> None:
        await asyncio.sleep(1)  # Most often its first list is there by then.
        while True:
            found = await inspector.inspect(self._nodes())
            self._inspections = replace(self._inspections, workloads=found)
            await asyncio.sleep(_INSPECTION_PAUSE)

    async def _announce(self) -> None:
        while True:
            await asyncio.sleep(_BULLETIN_PAUSE)
            await self._events.announce(self._findings())

    async def _publish(self) -> None:
        written = Bulletin()
        while True:
            since = {bulletin.name_of(finding): finding.since for finding in self._findings()[:_MOST_SINCE]}
            new = Bulletin(at=self._client.now(), inspections=self.inspections(), since=since)
            if new.at - written.at >= bulletin.EVERY or replace(new, at=written.at) != written:
                with suppress(ApiError):
                    await leases.publish(
                        self._client,
                        self._identity.namespace,
                        bulletin.LEASE,
                        component="coordinator",
                        holder=self._identity.pod,
                        owner=self._identity.owner,
                        content={bulletin.ANNOTATION: bulletin.encode(new)},
                        lasts=bulletin.EVERY,
                    )
                    written = new
            await asyncio.sleep(_BULLETIN_PAUSE)

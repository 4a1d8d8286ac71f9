"""One diagnosis from outside the cluster, with nothing but the API server."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from nodesonde.cluster import leases
from nodesonde.cluster.client import Client
from nodesonde.cluster.creates import PodImage
from nodesonde.cluster.errors import ApiError
from nodesonde.cluster.nodes import NODES, read_node
from nodesonde.diagnosis.engine import diagnose
from nodesonde.diagnosis.overview import build_report
from nodesonde.model.facts import Facts, Inspections
from nodesonde.model.findings import Cause
from nodesonde.model.nodes import Node
from nodesonde.model.observations import Reason
from nodesonde.model.report import Report
from nodesonde.model.summary import Summary
from nodesonde.settings import Settings
from nodesonde.survey import bulletin, summaries
from nodesonde.survey.admission import AdmissionInspector
from nodesonde.survey.installation import Installation, find_installation
from nodesonde.survey.silence import Silence
from nodesonde.survey.workloads import WorkloadInspector

Progress = Callable[[str], None]

_PAGE = 1000
_PAUSE = 2.0
_NOT_INSTALLED = "DNS, the paths between nodes and canary pods are not checked, since nodesonde is not installed."
_NO_COORDINATOR = "Canary pods are not checked, since no coordinator is live."


async def survey(client: Client, settings: Settings, namespace: str, wait: float, progress: Progress) -> Report:
    """`settings` and `namespace` apply where nothing is installed. It waits up to `wait` seconds for a suspected
    fault to be confirmed or to pass. Raises ApiError.
    """
    progress("Looking for nodesonde in the cluster")
    try:
        installation = await find_installation(client, namespace)
    except ApiError as error:
        if error.reason is not Reason.FORBIDDEN:
            raise
        report = await _without_installation(client, settings, namespace, progress)
        if report.exit_code == 1:
            return replace(report, left_out=(f"What agents saw is left out: {error.message}", *report.left_out[1:]))
        raise
    if installation is None:
        return await _without_installation(client, settings, namespace, progress)
    visit, deadline = _Visit(client, installation, progress), client.now() + wait
    while True:
        report, unsettled = await visit.look()
        if report.exit_code == 1 or not unsettled or client.now() + _PAUSE > deadline:
            return report
        progress(f"Waiting up to {wait:.0f} s for {unsettled}")
        await asyncio.sleep(_PAUSE)


async def _without_installation(client: Client, settings: Settings, namespace: str, progress: Progress) -> Report:
    left_out, nodes = [_NOT_INSTALLED], {}
    try:
        nodes = await _nodes(client, settings)
    except ApiError as error:
        left_out.append(f"Nodes cannot be read: {error.message}")
    admission = AdmissionInspector(client, settings, PodImage(""), [namespace, *settings.pods.namespaces], progress)
    workloads = WorkloadInspector(client, settings.workloads, settings.workloads.namespaces or [namespace])
    inspections = await _inspect(settings, admission, workloads, nodes, ())
    facts = Facts(client.now(), nodes, inspections=inspections)
    return build_report(diagnose((), facts), (), facts, left_out)


class _Visit:
    def __init__(self, client: Client, installation: Installation, progress: Progress) -> None:
        self._client = client
        self._installation = installation
        self._progress = progress
        self._nodes: dict[str, Node] = {}
        self._silence = Silence(client, installation.namespace, installation.created_at)
        settings = installation.settings
        namespaces = [installation.namespace, *settings.pods.namespaces]
        self._admission = AdmissionInspector(client, settings, installation.image, namespaces, progress)
        self._workloads = WorkloadInspector(client, settings.workloads, settings.workloads.namespaces)

    async def look(self) -> tuple[Report, str]:
        """Also gives what it would be worth waiting for."""
        client, settings, namespace = self._client, self._installation.settings, self._installation.namespace
        self._progress("Reading the agents' summaries")
        self._nodes, published, raw = await asyncio.gather(
            _nodes(client, settings),
            self._published(),
            client.find(f"{leases.leases_path(namespace)}/{bulletin.LEASE}"),
        )
        told = bulletin.read_bulletin(raw) if raw else None
        left_out = list(self._installation.left_out)
        if told and told.is_live(client.now()):
            inspections = told.inspections
            self._silence.noticed |= _missing_since(told)
        else:
            self._progress("No coordinator is live: trying pod creates and reading the workloads")
            inspections = await _inspect(
                settings, self._admission, self._workloads, self._nodes, self._newest(published)
            )
            published = await self._published()  # That may have taken most of a minute.
            left_out += [_NO_COORDINATOR] if settings.pods.canary.enabled else []
        current = self._newest(published)
        fetched = await self._silence.fetch(self._nodes, current, settings.metrics_port)
        current = summaries.newest([*current, *fetched], client.now())
        absences = await self._silence.absences(self._nodes, current)
        fading = await self._silence.fading(current, list(absences))
        facts = Facts(client.now(), self._nodes, namespace, settings.interval, absences, fading, inspections)
        report = build_report(diagnose(current, facts), current, facts, left_out + summaries.unreadable(published))
        if report.unconfirmed:
            return report, "new failures to be confirmed, or to pass"
        starting = any(not absence.pod or facts.now - absence.since < 60 for absence in absences.values())
        return report, "agents that do not report yet" if starting and len(current) < 200 else ""

    async def _published(self) -> list[summaries.Published]:
        listed = self._client.items(
            leases.leases_path(self._installation.namespace), summaries.OF_AGENTS, size=_PAGE, timeout=30
        )
        return [summaries.read_lease(raw) async for raw in listed]

    def _newest(self, published: Sequence[summaries.Published]) -> list[Summary]:
        return summaries.newest((summary for one in published for summary in one.summaries), self._client.now())


async def _nodes(client: Client, settings: Settings) -> dict[str, Node]:
    nodes = (read_node(raw, settings.node_selector) async for raw in client.items(NODES, size=_PAGE, timeout=30))
    return {node.name: node async for node in nodes}


async def _inspect(
    settings: Settings,
    admission: AdmissionInspector,
    workloads: WorkloadInspector,
    nodes: Mapping[str, Node],
    current: Sequence[Summary],
) -> Inspections:
    async with asyncio.TaskGroup() as tasks:
        creates = tasks.create_task(admission.inspect(current)) if settings.pods.enabled else None
        stuck = tasks.create_task(workloads.inspect(nodes)) if settings.workloads.enabled else None
    return Inspections(admission=creates.result() if creates else None, workloads=stuck.result() if stuck else None)


def _missing_since(told: bulletin.Bulletin) -> dict[str, float]:
    prefix = f"{Cause.AGENT_MISSING} node/"
    return {name.removeprefix(prefix): since for name, since in told.since.items() if name.startswith(prefix)}

"""Makes the dry-run creates and the connections to each API server instance, and records them."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from functools import partial

from nodesonde.agent.budget import Budget
from nodesonde.agent.scheduler import Job, Scheduler
from nodesonde.agent.tally import HANGING
from nodesonde.cluster.client import Client
from nodesonde.cluster.creates import dry_run, trial_pod
from nodesonde.cluster.errors import ApiError
from nodesonde.cluster.identity import Identity
from nodesonde.metrics import catalogue
from nodesonde.metrics.registry import Registry
from nodesonde.model.checks import VIP, Action, ApiCheck, Family
from nodesonde.model.observations import UNANSWERED, Observation, Reason
from nodesonde.model.services import Slice, host_port
from nodesonde.settings import Settings

AREA = "api"
CONNECTIONS = frozenset({"api connections"})
_STEADY_SHARE = 0.75  # The rest of the budget is for repeats, and for the coordinator.
_MOST_INSTANCES = 8


class ApiProbes:
    def __init__(
        self, settings: Settings, identity: Identity, client: Client, scheduler: Scheduler, registry: Registry
    ) -> None:
        self._settings = settings
        self._client = client
        self._scheduler = scheduler
        self._registry = registry
        self._families = {Family.of(address) for address in identity.addresses}
        self._pod = trial_pod(settings.pods, identity.image)
        listed = (identity.namespace, *settings.pods.namespaces) if settings.pods.enabled else ()
        self._namespaces = tuple(dict.fromkeys(listed))
        self._creates = Budget(1, 4)
        self._connections = Budget(2, 30)
        self._under_way: dict[ApiCheck, tuple[float, asyncio.Task[Observation]]] = {}
        self._start_series()

    async def close(self) -> None:
        tasks = [task for _, task in self._under_way.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def retarget(self, slices: Sequence[Slice], agents: int) -> None:
        """`agents` is how many share the cluster's budget; 0 if that is not yet known."""
        instances = {
            host_port(endpoint.address, found.ports[0].number)
            for found in slices
            for endpoint in found.endpoints
            if endpoint.ready and found.ports and found.family in self._families
        }
        self._scheduler.plan(AREA, self._jobs([VIP, *sorted(instances)[:_MOST_INSTANCES]], agents))
        self.review()

    def review(self) -> None:
        """Goes round a Service address that does not work, so that the agent can say so."""
        connections = [tally for tally in self._scheduler.tallies(AREA) if tally.check.action is Action.CONNECT]
        broken = any(tally.check.target == VIP and tally.reportable for tally in connections)
        working = [tally.check.target for tally in connections if tally.passing and tally.check.target != VIP]
        self._client.detour = working[0] if broken and working else None

    def _jobs(self, instances: list[str], agents: int) -> Iterator[Job]:
        interval, pods = self._settings.interval, self._settings.pods
        for target in instances:
            # A new connection costs the API server a handshake: one a second from all agents together.
            period = max(interval, agents * len(instances))
            attempt = partial(self._connect, target)
            yield Job(ApiCheck(Action.CONNECT, target), attempt, period, self._connections, tags=CONNECTIONS, at_once=0)
        if not agents:
            return
        self._creates.rate = pods.creates_per_second / agents
        for namespace in self._namespaces:
            for action in (Action.POD, Action.CONFIGMAP):
                check = ApiCheck(action, namespace)
                yield Job(
                    check,
                    partial(self._create, check),
                    max(interval, 2 * len(self._namespaces) / self._creates.rate / _STEADY_SHARE),
                    self._creates,
                    tags=frozenset({f"namespace {namespace}"}),
                    slow_after=pods.slow_after,
                    repeats=2,
                    overlap=False,
                    at_once=0,
                )

    async def _connect(self, target: str, _failing: bool) -> Observation:
        began = time.monotonic()
        try:
            async with self._client.open(
                "GET", "/livez/ping", timeout=5, fresh=True, instance="" if target == VIP else target
            ):
                pass
        except ApiError as error:
            if error.reason in UNANSWERED:
                return Observation(time.monotonic() - began, error.reason, error.message)
        return Observation(time.monotonic() - began)

    async def _create(self, check: ApiCheck, _failing: bool) -> Observation:
        """A create that hangs is reported while it does, and goes on to be measured to its end."""
        sent = int(check not in self._under_way)
        if sent:
            self._under_way[check] = time.monotonic(), asyncio.create_task(self._measure(check))
        began, task = self._under_way[check]
        await asyncio.wait([task], timeout=max(HANGING, self._settings.pods.slow_after))
        if not task.done():
            return Observation(time.monotonic() - began, Reason.SLOW, "still under way", sent)
        del self._under_way[check]
        return task.result()._replace(sent=sent)

    async def _measure(self, check: ApiCheck) -> Observation:
        seen = await dry_run(self._client, check.action, check.target, self._pod, self._settings.pods.timeout)
        labels: tuple[str, ...] = ("dry_run", check.target)
        made, failed, took = catalogue.POD_CREATES, catalogue.POD_CREATE_FAILURES, catalogue.POD_CREATE_DURATION
        if check.action is Action.CONFIGMAP:
            labels, made = (), catalogue.CONTROL_CREATES
            failed, took = catalogue.CONTROL_CREATE_FAILURES, catalogue.CONTROL_CREATE_DURATION
        self._registry.count(made, *labels)
        self._registry.observe(took, seen.seconds, *labels)
        if seen.reason:
            self._registry.count(failed, *labels, seen.reason)
        return seen

    def _start_series(self) -> None:
        """In a large cluster the first create may be hours away, and rate() must see it."""
        for namespace in self._namespaces:
            self._registry.start(catalogue.POD_CREATES, "dry_run", namespace)
            self._registry.start(catalogue.POD_CREATE_FAILURES, "dry_run", namespace, Reason.TIMEOUT)
            self._registry.start(catalogue.POD_CREATE_DURATION, "dry_run", namespace)
            self._registry.start(catalogue.CONTROL_CREATES)
            self._registry.start(catalogue.CONTROL_CREATE_FAILURES, Reason.TIMEOUT)
            self._registry.start(catalogue.CONTROL_CREATE_DURATION)

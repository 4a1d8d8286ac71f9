"""Makes the DNS checks, and judges and records their answers."""

import asyncio
from collections.abc import Callable
from functools import partial

from nodesonde.agent import dns_plan
from nodesonde.agent.budget import Budget
from nodesonde.agent.dns_plan import Planned
from nodesonde.agent.dns_targets import KUBERNETES, DnsTargets, Server
from nodesonde.agent.freshness import Freshness
from nodesonde.agent.scheduler import Job, Scheduler
from nodesonde.agent.truth import FOR_EVER, Truth
from nodesonde.metrics import catalogue
from nodesonde.metrics.registry import Registry
from nodesonde.model.checks import BEACON, NODE_CACHE, VIP, DnsCheck, NameKind, Style
from nodesonde.model.observations import Observation, Reason
from nodesonde.model.summary import Topic
from nodesonde.probes.answers import NEGATIVE, Answer
from nodesonde.probes.dns_steady import SteadyResolver
from nodesonde.probes.dns_wire import Wire
from nodesonde.probes.resolv_conf import ResolvConf
from nodesonde.settings import Settings

AREA = "dns"
# With the steady queries, no minute holds more than 5 a second at the default interval.
_QUERIES = 39
_BURST = 60
_PATIENCE = 7.0
_STALE_SOCKET_KEPT = 90.0
_CATCHING_UP = 0.5


class DnsProbes:
    def __init__(
        self,
        settings: Settings,
        resolv: ResolvConf,
        domain: str,
        scheduler: Scheduler,
        registry: Registry,
        now: Callable[[], float],
        on_deaf: Callable[[], None],
    ) -> None:
        """`on_deaf` is called when a server knows of a change that the agent's watches have missed."""
        self.targets = DnsTargets()
        self._settings = settings
        self._resolv = resolv
        self._domain = domain
        self._scheduler = scheduler
        self._registry = registry
        self._now = now
        self._on_deaf = on_deaf
        self._budget = Budget(_QUERIES / settings.interval, _BURST)
        self._resolver = SteadyResolver(settings.dns.timeout)
        self._wires: dict[Server, Wire] = {}
        self._truths: dict[tuple[str, str], Truth] = {}
        self._uncertain: set[tuple[str, str]] = set()
        self._freshness = Freshness()
        self._steady: list[Planned] = []
        self._controls: list[Planned] = []
        self._series: set[tuple[str, ...]] = set()

    async def close(self) -> None:
        for wire in self._wires.values():
            wire.close()
        await self._resolver.close()

    def retarget(self, targets: DnsTargets) -> None:
        gone = {server.label for server in self.targets.servers} - {server.label for server in targets.servers}
        was_down, is_down = (any(n.topic is Topic.NO_REPLICAS for n in t.notices) for t in (self.targets, targets))
        self.targets = targets
        if was_down and not is_down:
            self._scheduler.end_runs(frozenset({f"server {VIP}", f"server {NODE_CACHE}"}))
        self._update_truths()
        for server in self._wires.keys() - set(targets.servers):
            self._wires.pop(server).close()
        for server in set(targets.servers) - self._wires.keys():
            self._wires[server] = Wire(
                server.address, server.port, self._settings.dns.timeout, partial(self._stray, server)
            )
        self._steady = dns_plan.steady(targets, self._resolv, self._domain)
        self._plan(dns_plan.controls(targets, self._scheduler.tallies(AREA), self._domain, self._controls))
        for label in gone:
            self._freshness.forget(label)
            for metric in (catalogue.DNS_DURATION, catalogue.DNS_STRAYS, catalogue.DNS_LAG):
                self._registry.remove(metric, label)

    def review(self) -> None:
        """Adds or drops controls, by what is failing now."""
        tallies = self._scheduler.tallies(AREA)
        if (controls := dns_plan.controls(self.targets, tallies, self._domain, self._controls)) != self._controls:
            self._plan(controls)
        # The kept socket is to show a stale conntrack entry of its own, not one left by a fault that all queries had.
        resolver = self.targets.resolver
        kept = next((t for t in tallies if t.check.style is Style.PERSISTENT and t.reportable), None)
        if kept and resolver:
            twin = kept.check._replace(style=Style.DIRECT)
            if any(t.reportable for t in tallies if t.check == twin) or self._now() - kept.since > _STALE_SOCKET_KEPT:
                self._wires[resolver].close()

    def _update_truths(self) -> None:
        now, truths = self._now(), {}
        for name in self.targets.names:
            if name.records is not None:
                key = name.name, name.qtype
                fresh = Truth(self._settings.dns.ttl, FOR_EVER if name.service == KUBERNETES else now)
                truths[key] = truth = self._truths.get(key, fresh)
                truth.update(name.records, now)
                if key in self._uncertain:
                    truth.doubt(now)
                if _is_beacon(name.service):
                    self._freshness.update(name.records, now)
        self._truths = truths
        self._uncertain = {(name.name, name.qtype) for name in self.targets.names if not name.certain}

    def _plan(self, controls: list[Planned]) -> None:
        self._controls = controls
        planned = self._steady + controls
        self._scheduler.plan(AREA, [self._job(one) for one in planned])
        # A and AAAA of one name share their series, so a series goes only with its last check.
        before, self._series = self._series, {_labels(one.check) for one in planned}
        for labels in before - self._series:
            self._registry.remove(catalogue.DNS_QUERIES, *labels)
            self._registry.remove(catalogue.DNS_FAILURES, *labels)
        for labels in self._series - before:
            self._registry.count(catalogue.DNS_QUERIES, *labels, by=0)
            self._registry.count(catalogue.DNS_FAILURES, *labels, Reason.TIMEOUT, by=0)

    def _job(self, planned: Planned) -> Job:
        check = planned.check
        is_control = check.kind is NameKind.CONTROL or check.style is Style.PATIENT
        timed = check.style is Style.DIRECT and check.kind not in (NameKind.EXTERNAL, NameKind.CONTROL)
        return Job(
            check,
            partial(self._attempt, planned, self._wires[planned.server]),
            self._settings.interval * planned.rounds * (3 if is_control else 1),
            self._budget,
            partial(self._record, check, timed),
            target=planned.server,
            cost=planned.cost,
            tags=frozenset({f"server {check.server}", f"name {check.name}"}),
            slow_after=self._settings.dns.slow_after if timed else float("inf"),
            repeats=3 if check.style is Style.PATIENT else 7,
            overlap=check.style is not Style.PERSISTENT,
            at_once=3 if is_control else 1,
        )

    async def _attempt(self, planned: Planned, wire: Wire, failing: bool) -> Observation:
        """It may begin just after its server has gone, so it brings its wire with it."""
        answer = await self._ask(planned, wire, failing)
        check, now = planned.check, self._now()
        if check.kind is NameKind.CONTROL or check.style is Style.OTHER_TYPE:
            return Observation(answer.seconds, None if answer.reason in NEGATIVE else answer.reason, answer.detail)
        key = check.name, check.qtype
        if (truth := self._truths.get(key)) is None:
            # An outside name may well have no address of this family.
            exists = answer.reason is Reason.NO_DATA and check.kind is NameKind.EXTERNAL
            return Observation(answer.seconds, None if exists else answer.reason, answer.detail)
        if _is_beacon(check.service) and self._freshness.is_ahead(answer.records, now):
            # Being a moment behind is no reason to stop judging answers for a whole TTL.
            await asyncio.sleep(_CATCHING_UP)
        lag = self._beacon_lag(check, answer, now)
        seen = self._judge(check, truth, answer)
        if seen.reason in (Reason.WRONG_ANSWER, *NEGATIVE) and not failing:
            # The server may have heard of a change a moment before the agent does.
            await asyncio.sleep(_CATCHING_UP)
            seen = self._judge(check, truth, answer)
        return seen._replace(value=lag)

    def _judge(self, check: DnsCheck, truth: Truth, answer: Answer) -> Observation:
        if (check.name, check.qtype) in self._uncertain:
            truth.doubt(self._now())
        return truth.judge(answer, self._now(), whole=check.style is Style.TRUNCATED)

    def _beacon_lag(self, check: DnsCheck, answer: Answer, now: float) -> float:
        if answer.reason or not _is_beacon(check.service) or all(s.label != check.server for s in self._wires):
            return 0
        if self._freshness.is_ahead(answer.records, now):
            for key, truth in self._truths.items():
                if not key[0].startswith("kubernetes.default."):
                    truth.doubt(now)
            self._freshness.behind += 1
            if self._freshness.behind % 16 == 4:
                self._on_deaf()
        if (lag := self._freshness.lag(check.server, answer.records, now)) is not None:
            self._registry.set(catalogue.DNS_LAG, lag, check.server)
        return lag or 0

    async def _ask(self, planned: Planned, wire: Wire, failing: bool) -> Answer:
        name, qtype = planned.check.name, planned.check.qtype
        match planned.check.style:
            case Style.TCP:
                return await wire.tcp(name, qtype)
            case Style.TRUNCATED:
                return await wire.completed(name, qtype)
            case Style.SEARCH:
                return await wire.search(planned.candidates, name, qtype)
            case Style.PAIR:
                return await wire.pair(name, qtype)
            case Style.PERSISTENT:
                return await wire.persistent(name, qtype)
            case Style.PATIENT:
                return await wire.udp(name, qtype, _PATIENCE)
        # A failing check is repeated from a plain socket, which also sees the replies that c-ares throws away.
        if failing or self._resolver.busy:
            return await wire.udp(name, qtype)
        return await self._resolver.ask(wire.address, wire.port, name, qtype)

    def _record(self, check: DnsCheck, timed: bool, seen: Observation) -> None:
        self._registry.count(catalogue.DNS_QUERIES, *_labels(check))
        if seen.reason:
            self._registry.count(catalogue.DNS_FAILURES, *_labels(check), seen.reason)
        elif timed:
            self._registry.observe(catalogue.DNS_DURATION, seen.seconds, check.server)

    def _stray(self, server: Server, reason: Reason) -> None:
        if server in self._wires:
            self._registry.count(catalogue.DNS_STRAYS, server.label, reason)


def _labels(check: DnsCheck) -> tuple[str, ...]:
    name = f"{check.size} bytes" if check.kind is NameKind.CONTROL else check.name
    return check.server, name, check.kind, check.style, check.family


def _is_beacon(service: str) -> bool:
    return service.endswith(f"/{BEACON}")

"""Wires the agent's parts together."""

import asyncio
import asyncio.sslproto
import gc
import pathlib
import random
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
from aiohttp import web

from nodesonde import __version__, serving
from nodesonde.agent import api, digest, dns, paths
from nodesonde.agent.dns_targets import KUBERNETES, DnsDiscovery
from nodesonde.agent.journal import Journal
from nodesonde.agent.lag import Lag
from nodesonde.agent.neighbourhood import Neighbourhood
from nodesonde.agent.pair_check import PairChecks
from nodesonde.agent.publisher import Publisher
from nodesonde.agent.relay import Relay
from nodesonde.agent.scheduler import Scheduler
from nodesonde.agent.tally import Tally
from nodesonde.agent.watches import Watches
from nodesonde.cluster import credentials, leases, watch
from nodesonde.cluster.client import Client
from nodesonde.cluster.errors import ApiError
from nodesonde.cluster.identity import Identity
from nodesonde.cluster.services import named
from nodesonde.metrics import catalogue
from nodesonde.metrics.registry import Registry
from nodesonde.model import pace, summary_format
from nodesonde.model.checks import Family, Path, Style
from nodesonde.model.observations import UNANSWERED
from nodesonde.model.summary import Notice, Summary, Topic
from nodesonde.probes import resolv_conf
from nodesonde.probes.responder import Responder
from nodesonde.settings import Settings

_UNKNOWN_SIZE = 100  # What it assumes of a cluster whose agents it may not count.
_REVIEW_GAP = 0.25
_COLLECTION_GAP = 15.0
_IDLE_REVIEW = 5.0

log = structlog.get_logger()


async def run(settings: Settings, identity: Identity, network: Path) -> None:
    # asyncio gives each TLS connection a buffer of 256 KiB, and a dozen watches are open. A record has 16 KiB.
    asyncio.sslproto.SSLProtocol.max_size = 16384
    registry = Registry(catalogue.AGENT_METRICS, leases.COMPONENTS[network], {"source_node": identity.node})
    async with Client(await credentials.find(), lambda: registry.count(catalogue.API_REQUESTS)) as client:
        await Agent(settings, identity, network, client, registry).run()


class Agent:
    def __init__(
        self, settings: Settings, identity: Identity, network: Path, client: Client, registry: Registry
    ) -> None:
        self._settings = settings
        self._identity = identity
        self._network = network
        self._client = client
        self._registry = registry
        self._retargeted = True
        self._changed = asyncio.Event()
        self._journal = Journal()
        self._turn = random.random()
        self._unavailable: dict[str, str] = {}
        self._lag = Lag()
        self._scheduler = scheduler = Scheduler(settings.interval, self._lag, client.now, self._changed.set)
        self._watches = Watches(client, self._retarget_soon)
        self._neighbourhood = Neighbourhood(client, identity.namespace, identity.node, self._retarget_soon)
        self._relay = Relay(settings.mesh.peer_port, lambda: self._publisher.write_soon())
        self._publisher: Publisher = Publisher(
            client, identity, network, self._relay, self._summarise, lambda: self._neighbourhood.size, self._published
        )
        self._paths = paths.PathProbes(settings, network, client, scheduler, registry, self._relay.offer)
        self._pair_checks = PairChecks(client, settings.mesh, identity, self._neighbourhood)
        self._api = api.ApiProbes(settings, identity, client, scheduler, registry) if network is Path.POD else None
        resolv = _read_resolv_conf(identity.resolv_conf)
        self._summary = serving.shared(self._encode_summary)
        self._discovery = DnsDiscovery(client, settings.dns, identity, resolv, self._retarget_soon)
        self._dns: dns.DnsProbes | None = None
        if network is Path.POD and settings.dns.enabled:
            domain, reconnect = self._discovery.domain, self._watches.reconnect
            self._dns = dns.DnsProbes(settings, resolv, domain, scheduler, registry, client.now, reconnect)

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._lag.close)
            for part in (self._watches, self._api, self._dns):
                if part:
                    stack.push_async_callback(part.close)
            if self._network is Path.POD:
                stack.callback(self._answer_peers().close)
            routes = [web.get("/summary", self._serve_summary)]
            await stack.enter_async_context(serving.listening(self._settings.metrics_port, self._render, routes))
            log.info("started", node=self._identity.node, version=__version__, network=self._network)
            gc.freeze()  # What was imported never dies, so collections need not walk it.
            async with asyncio.TaskGroup() as tasks:
                for prober in (self._scheduler, self._neighbourhood, self._paths, self._pair_checks):
                    tasks.create_task(prober.run())
                tasks.create_task(self._publisher.run())
                tasks.create_task(self._relay.run())
                if self._dns:
                    tasks.create_task(self._discovery.run())
                tasks.create_task(self._keep_up())
                tasks.create_task(self._collect_garbage())

    async def _collect_garbage(self) -> None:
        """Closed connections leave cycles with large buffers, and the agent allocates too little to trigger this."""
        while True:
            await asyncio.sleep(_COLLECTION_GAP)
            async with self._scheduler.turn:
                gc.collect()

    def _answer_peers(self) -> Responder:
        mesh, responder = self._settings.mesh, Responder(self._identity.node, lambda: self._publisher.unpublished)
        for address in self._identity.addresses:
            for port, protocol in ((mesh.peer_port, "tcp"), (mesh.peer_port, "udp"), *mesh.ports):
                try:
                    responder.listen(address, port, protocol)
                except OSError as error:
                    if port == mesh.peer_port:
                        problem = f"cannot listen on {address} port {port}: {error.strerror}"
                        raise serving.ListenError(f"mesh.peer_port: {problem}") from error
                    self._unavailable[f"{port}/{protocol}"] = str(error.strerror)
        return responder

    def _retarget_soon(self) -> None:
        self._retargeted = True
        self._changed.set()

    async def _keep_up(self) -> None:
        while True:
            self._changed.clear()
            if self._retargeted:
                self._retargeted = False
                self._retarget()
            for part in (self._dns, self._api):
                if part:
                    part.review()
            now = self._client.now()
            self._publisher.tell(self._journal.update(self._tallies(), self._notices(), self._asked(), now))
            self._doubt_watches(now)
            await asyncio.sleep(_REVIEW_GAP)
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_REVIEW):
                    await self._changed.wait()

    def _doubt_watches(self, now: float) -> None:
        """What keeps failing may be a target that is long gone. In a large cluster agents check that in turn."""
        size, tallies = self._neighbourhood.size, self._scheduler.tallies
        targets = [*tallies(dns.AREA), *(tally for tally in tallies(paths.AREA) if tally.check.path is Path.POD)]
        if any(tally.confirmed and now - tally.since > self._turn * size / 10 for tally in targets):
            self._watches.reconnect(if_quiet_for=max(watch.QUIET, size / 4))

    def _retarget(self) -> None:
        watches, around = self._watches, self._neighbourhood
        around.refresh(watches)
        families = {Family.of(address) for address in self._identity.addresses} if self._settings.mesh.enabled else ()
        self._paths.retarget({family: peers for family, peers in around.peers.items() if family in families})
        self._registry.replace(catalogue.AGENT, {(around.zone, self._network): 1})
        if self._dns:
            self._dns.retarget(self._discovery.targets(watches, around.nodes))
        if self._api:
            agents = around.size or (_UNKNOWN_SIZE if around.error else 0)
            self._api.retarget(list(watches.slices(KUBERNETES).items.values()), agents)
            path, name = leases.leases_path(self._identity.namespace), named(self._publisher.lease)
            own = watches.watch(path, lambda raw: leases.annotations(raw).get(leases.REQUEST, ""), name)
            self._pair_checks.offer(next(iter(own.items.values()), ""))
            if own.live and not own.items:
                self._publisher.write_soon()  # It went with the pod that this one replaced.
        watches.sweep()

    def _published(self, error: ApiError | None) -> None:
        self._registry.set(catalogue.PUBLISHED, error is None)
        if error and error.reason in UNANSWERED and self._publisher.tally.failures <= 2:
            self._scheduler.hasten(api.CONNECTIONS)
        self._changed.set()

    def _tallies(self) -> list[Tally[Any]]:
        areas = (dns.AREA, paths.AREA, api.AREA)
        return [self._publisher.tally, *(tally for area in areas for tally in self._scheduler.tallies(area))]

    def _asked(self) -> dict[str, list[str]]:
        peers = {peer for peers in self._measured_peers().values() for peer in peers}
        return {"servers": sorted(self._measured_servers()), "peers": sorted(peers)}

    def _measured_servers(self) -> dict[str, str]:
        """Listing one says that it passes unless results say otherwise, so one that is still unknown is left out."""
        known = {
            t.check.server for t in self._scheduler.tallies(dns.AREA) if t.measured and t.check.style is Style.DIRECT
        }
        return {s.label: s.node for s in self._dns.targets.servers if s.label in known} if self._dns else {}

    def _measured_peers(self) -> dict[Family, tuple[str, ...]]:
        checks = (t.check for t in self._scheduler.tallies(paths.AREA) if t.measured and t.check.path is self._network)
        known = {(check.family, check.peer) for check in checks}
        return {f: tuple(p.node for p in peers if (f, p.node) in known) for f, peers in self._paths.peers.items()}

    def _notices(self) -> Iterator[Notice]:
        yield from self._dns.targets.notices if self._dns else ()
        yield from (Notice(Topic.PORT_UNAVAILABLE, port, why) for port, why in self._unavailable.items())
        for error in (*self._watches.errors(), self._neighbourhood.error, self._discovery.error, self._paths.error):
            if error and error.missing_right:
                yield Notice(Topic.RIGHT_MISSING, error.missing_right, error.message)
        if self._lag.starved:
            yield Notice(Topic.STARVED, "", f"{self._lag.worst:.1f} s")

    def _summarise(self) -> Summary:
        now, mesh, tallies = self._client.now(), self._settings.mesh, self._scheduler.tallies
        listed = mesh.ports if self._network is Path.POD else ()
        return Summary(
            node=self._identity.node,
            written_at=now,
            heartbeat=pace.heartbeat(self._neighbourhood.size),
            network=self._network,
            version=__version__,
            dns_service=self._discovery.service,
            servers=self._measured_servers(),
            peers=self._measured_peers(),
            peer_port=mesh.peer_port,
            ports=tuple(str(port) for port in listed if str(port) not in self._unavailable),
            dns=digest.dns(tallies(dns.AREA), now, self._neighbourhood.size),
            paths=digest.paths(tallies(paths.AREA), mesh.peer_port, now),
            api=digest.api([self._publisher.tally, *tallies(api.AREA)], now),
            notices=self._journal.notices,
        )

    async def _serve_summary(self, _: web.Request) -> web.Response:
        return web.Response(body=await self._summary(), content_type="application/json")

    async def _encode_summary(self) -> bytes:
        async with self._scheduler.turn:
            return summary_format.encode(self._summarise()).encode()

    async def _render(self) -> bytes:
        # Rendering blocks the loop for milliseconds, which must not be counted in a probe's time.
        async with self._scheduler.turn:
            self._registry.set(catalogue.LOOP_LAG, round(self._lag.worst, 3))
            return self._registry.render()


def _read_resolv_conf(path: str) -> resolv_conf.ResolvConf:
    try:
        return resolv_conf.parse(pathlib.Path(path).read_text(errors="replace"))
    except OSError as error:
        log.warning("cannot read the resolver's settings", path=path, detail=error.strerror)
        return resolv_conf.ResolvConf()

"""Which DNS checks to make, and how often, within the agent's budget of queries."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from nodesonde.areas.dns.checks import (
    DERIVED_KINDS,
    NODE_CACHE,
    UPSTREAM_PROBE,
    DnsCheck,
    NameKind,
    Style,
    is_beacon,
)
from nodesonde.areas.dns.probes.expected_records import ALWAYS_FITS
from nodesonde.areas.dns.probes.names import Name
from nodesonde.areas.dns.probes.targets import DnsTargets, Server
from nodesonde.core.checks import VIP
from nodesonde.core.observations import Reason
from nodesonde.core.resolv_conf import ResolvConf
from nodesonde.core.services import KUBERNETES
from nodesonde.probing.check_history import CheckHistory

STEADY_QUERIES = 26
"""In one interval. The rest of the budget is for repeats and controls."""
_SELDOM = 3
_UPSTREAM_ROUNDS = 2
_SIZE_STEPS = (0, -12, 2, 12, 100)
_LONGEST_NAME = 253


class Planned(NamedTuple):
    check: DnsCheck
    server: Server
    name: Name
    candidates: tuple[str, ...] = ()
    """What a search tries, up to the name itself."""
    rounds: float = 1
    """Intervals between two attempts."""

    @property
    def cost(self) -> int:
        return len(self.candidates) or (2 if self.check.style in (Style.PAIR, Style.TRUNCATED) else 1)


def steady(targets: DnsTargets, resolv: ResolvConf, domain: str, *, beacon_is_pulse: bool = True) -> list[Planned]:
    """The beacon, or failing that kubernetes.default, is asked of each server in every interval. The rest share
    what is left of the budget, and so are made less often where there are many names or replicas. Searches, SRV
    records and members' names are made a third as often as the others.
    """
    every = list({planned.check: planned for planned in _all(targets, resolv, domain)}.values())
    pulse = next((name for name in targets.names if beacon_is_pulse and is_beacon(name.service)), None)
    pulse = pulse or next(iter(targets.names), None)
    first = [planned for planned in every if planned.name == pulse and planned.check.style is Style.DIRECT]
    rest = [planned._replace(rounds=_rounds(planned)) for planned in every if planned not in first]
    stretch = max(1.0, sum(planned.cost / planned.rounds for planned in rest) / max(STEADY_QUERIES - len(first), 1))
    return first + [planned._replace(rounds=planned.rounds * stretch) for planned in rest]


def _rounds(planned: Planned) -> int:
    if planned.candidates or planned.name.kind in DERIVED_KINDS:
        return _SELDOM
    return _UPSTREAM_ROUNDS if planned.name.name == UPSTREAM_PROBE else 1


def controls(
    targets: DnsTargets, histories: Sequence[CheckHistory[DnsCheck]], domain: str, before: Sequence[Planned] = ()
) -> list[Planned]:
    """Made only while queries go unanswered: made-up names of chosen lengths, and a query that waits longer.

    Under partial loss, runs of failures come and go. The controls from `before` are kept as long as they are of use,
    or none would gather enough attempts.
    """
    direct = [
        t for t in histories if t.check.style is Style.DIRECT and t.check.kind not in (NameKind.CONTROL, *DERIVED_KINDS)
    ]
    lost = [
        t.check for t in direct if t.reportable and t.reason is Reason.TIMEOUT and t.check.kind is not NameKind.EXTERNAL
    ]
    if not lost:
        return []
    names_lost = {s: names for s in targets.servers if (names := {check.name for check in lost if _at(check, s)})}
    servers = sorted(names_lost, key=lambda server: (server.label in (VIP, NODE_CACHE), server.label))
    # The Service mixes one replica's losses with the others' answers, so it is asked only if no replica loses any.
    replicas = [server for server in servers if server.label not in (VIP, NODE_CACHE)]
    planned = []
    for server in (replicas or servers)[:2]:
        patient = [_plan(server, name, Style.PATIENT) for name in targets.names if name.name in names_lost[server]]
        planned += [one for one in patient if one in before][:1] or patient[:1]
    # A replica that loses one name among others says most about size. A dead one says nothing.
    selective = [s for s in replicas or servers if any(t.passing and _at(t.check, s) for t in direct)]
    if selective or len(servers) == len(targets.servers) > 0:
        choices = [
            _sizes(server, length, domain)
            for server in selective or servers
            for length in sorted(set(map(len, names_lost[server])), reverse=True)
        ]
        kept = [one for one in before if one.check.kind is NameKind.CONTROL and one.server in targets.servers]
        tried = {one.check for one in kept}
        fruitful = any(t.open and t.check in tried and any(_at(t.check, s) for s in selective) for t in histories)
        planned += kept if kept in choices or fruitful else choices[0]
    return planned


@lru_cache(maxsize=32)
def _sizes(server: Server, length: int, domain: str) -> list[Planned]:
    lengths = (length + step for step in _SIZE_STEPS if len(domain) + 2 <= length + step <= _LONGEST_NAME)
    return [_plan(server, Name(_made_up(length, domain), NameKind.CONTROL, "A")) for length in lengths]


def _all(targets: DnsTargets, resolv: ResolvConf, domain: str) -> Iterator[Planned]:
    for name in targets.names:
        if name.kind not in DERIVED_KINDS:
            yield from (_plan(server, name) for server in targets.servers)
    basic = next((name for name in targets.names if name.service == KUBERNETES), None)
    if basic:
        yield from (_plan(server, basic, Style.TCP) for server in targets.servers)
    if (resolver := targets.resolver) is None:
        return
    if basic:
        other = basic._replace(qtype="AAAA" if basic.qtype == "A" else "A", records=None)
        yield _plan(resolver, other, Style.OTHER_TYPE)
        yield _plan(resolver, basic, Style.PAIR)
        yield _plan(resolver, basic, Style.PERSISTENT)
        yield from _search(resolver, basic, resolv.candidates("kubernetes.default"), inside=domain)
    for name in targets.names:
        if name.kind in DERIVED_KINDS:
            yield _plan(resolver, name)
        elif name.name == UPSTREAM_PROBE:
            # Only the search domains that the node added can capture it.
            outside = [one for one in resolv.candidates(name.name) if not one.endswith(f".{domain}")]
            yield from _search(resolver, name, outside) if outside[0] != name.name else ()
        elif name.kind is NameKind.EXTERNAL:
            yield from _search(resolver, name, resolv.candidates(name.name))
        elif len(name.records or ()) > ALWAYS_FITS:
            yield _plan(resolver, name, Style.TRUNCATED)


def _search(resolver: Server, name: Name, candidates: list[str], inside: str = "") -> Iterator[Planned]:
    """With `inside`, it leaves out the candidates that would be sent upstream, which nobody listed."""
    if name.name in candidates:
        tried = candidates[: candidates.index(name.name) + 1]
        yield _plan(resolver, name, Style.SEARCH)._replace(candidates=tuple(c for c in tried if c.endswith(inside)))


def _plan(server: Server, name: Name, style: Style = Style.DIRECT) -> Planned:
    return Planned(
        DnsCheck(server.label, name.name, name.kind, style, name.qtype, name.service, server.family), server, name
    )


def _at(check: DnsCheck, server: Server) -> bool:
    return check.server == server.label and check.family is server.family


def _made_up(length: int, domain: str) -> str:
    """In the cluster's domain, so that it is never sent upstream."""
    head = ("x" * 49 + ".") * 6
    return f"{head[: length - len(domain) - 2]}x.{domain}"

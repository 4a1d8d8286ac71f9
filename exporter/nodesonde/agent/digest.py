"""Picks the results that a summary carries: what fails, its controls, and no more than a bounded number."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from nodesonde.agent.tally import Tally
from nodesonde.model import pace
from nodesonde.model.checks import Action, ApiCheck, Check, DnsCheck, Family, NameKind, Path, PathCheck, Style, Test
from nodesonde.model.observations import UNANSWERED, Reason
from nodesonde.model.summary import Result, onset

C = TypeVar("C", bound=Check)

_MOST_DNS = 56
_MOST_PATHS = 72
_MOST_API = 24
_SHORT_DETAIL = 100
_ONE_ATTEMPT = 5.0


def dns(tallies: Sequence[Tally[DnsCheck]], now: float, agents: int) -> tuple[Result[DnsCheck], ...]:
    def lines(check: DnsCheck) -> Iterable[Hashable]:
        special = check.kind is NameKind.CONTROL or check.style is not Style.DIRECT
        return [(check.name, check.style)] if special else [check.server, check.name]

    results = [result._replace(detail=result.detail[:_SHORT_DETAIL]) for result in _with_controls(tallies, now)]
    return shortened(_representative(results, lines, _MOST_DNS), agents)


def shortened(results: tuple[Result[DnsCheck], ...], agents: int) -> tuple[Result[DnsCheck], ...]:
    """Among thousands of agents, one whose every query times out needs only one result for each server."""
    # A made-up name's run also ends when the name is no longer asked.
    lost = (r.reason is Reason.TIMEOUT and (r.failing or r.check.kind is NameKind.CONTROL) for r in results)
    if agents <= pace.CROWD or not all(lost):
        return results
    chosen: dict[tuple[str, Family], Result[DnsCheck]] = {}
    for result in results:
        check = result.check
        if check.style is Style.DIRECT and check.kind in (NameKind.HEADLESS, NameKind.CLUSTER_IP):
            chosen.setdefault((check.server, check.family), result)
    return tuple(chosen.values()) or results


def paths(tallies: Sequence[Tally[PathCheck]], peer_port: int, now: float) -> tuple[Result[PathCheck], ...]:
    results: list[Result[PathCheck]] = []
    for peer in dict.fromkeys((tally.check.peer, tally.check.family) for tally in tallies):
        found = _with_controls([tally for tally in tallies if (tally.check.peer, tally.check.family) == peer], now)
        basic = [
            r for r in found if r.check.test is Test.REACH and (r.check.path is Path.HOST or r.check.port == peer_port)
        ]
        dead = [r for r in basic if r.check.path is Path.POD and r.reason in UNANSWERED and r.failures == r.attempts]
        # Where nothing gets through, the listed ports and the bursts add nothing.
        lossy = any(r.check.test is Test.BURST and 0 < r.failures < r.attempts for r in found)
        if len(dead) == 2 and not lossy:
            # What goes on failing after the repair is another fault.
            repaired = max(r.ended or math.inf for r in dead) + _ONE_ATTEMPT
            found = basic + [r for r in found if r.last > repaired and r not in basic]
        results += found
    return _representative(results, lambda check: [check.peer], _MOST_PATHS)


def api(tallies: Sequence[Tally[ApiCheck]], now: float) -> tuple[Result[ApiCheck], ...]:
    def lines(check: ApiCheck) -> Iterable[Hashable]:
        return [check] if check.action in (Action.CONNECT, Action.PUBLISH) else [check.action]

    return _representative(_with_controls(tallies, now), lines, _MOST_API)


def _with_controls(tallies: Sequence[Tally[C]], now: float) -> list[Result[C]]:
    troubled = [result for tally in tallies if (result := tally.result(now))]
    if not troubled:
        return []
    began, until = onset(troubled), math.inf
    if isinstance(troubled[0].check, DnsCheck):  # A query that passes after the repair is no control.
        until = max(result.last - result.seconds for result in troubled)
    return [result for tally in tallies if (result := tally.result(now, (began, until)))]


def _representative(
    results: list[Result[C]], lines: Callable[[C], Iterable[Hashable]], most: int
) -> tuple[Result[C], ...]:
    """Orders them so that any beginning has failures and passes from every row and column that has some."""
    seen: Counter[Hashable] = Counter()

    def novelty(result: Result[C]) -> tuple[int, bool]:
        keys = [(line, result.failing) for line in lines(result.check)]
        rank = min(seen[key] for key in keys)
        seen.update(keys)
        return rank, not result.failing

    return tuple(sorted(results, key=novelty)[:most])

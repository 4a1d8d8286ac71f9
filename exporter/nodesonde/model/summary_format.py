"""A summary as it is stored in a Lease. docs/architecture.md describes the format.

Fields may be added to objects and to the end of rows, and values to enums, without a new version: a reader passes
over what it does not know.
"""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeVar

from nodesonde.model.checks import Action, ApiCheck, Check, DnsCheck, Family, NameKind, Path, PathCheck, Style, Test
from nodesonde.model.observations import Reason
from nodesonde.model.summary import Notice, Result, Summary, Topic

VERSION = 1
MAX_BYTES = 24_000
MAX_DETAIL = 400
_LARGEST = 1e11
_OF_A_FAILURE = itemgetter(*range(3, 11))
_REASONS = {reason.value: reason for reason in Reason}

C = TypeVar("C", bound=Check)
T = TypeVar("T")


class UnreadableSummaryError(ValueError):
    pass


def encode(summary: Summary) -> str:
    """At most MAX_BYTES of ASCII. Results come worst first, so the last ones go if it does not fit."""
    while len(text := _encode(summary)) > MAX_BYTES:
        if not (summary.dns or summary.paths or summary.api or summary.notices):
            # Only one that is passed on can be so large: escapes are longer than the letters that they stand for.
            return _encode(replace(summary, servers={}, peers={}, ports=()))
        dns, paths, api, notices = (
            rows[: len(rows) * 3 // 4] for rows in (summary.dns, summary.paths, summary.api, summary.notices)
        )
        summary = replace(summary, dns=dns, paths=paths, api=api, notices=notices)  # type: ignore[arg-type]
    return text


def decode(text: str | bytes) -> Summary:
    if len(text) > MAX_BYTES:
        raise UnreadableSummaryError(f"it is larger than {MAX_BYTES} bytes")
    try:
        raw = json.loads(text)
        if raw["v"] != VERSION:
            raise UnreadableSummaryError(f"it has format {_number(raw['v']):g}, and this release reads {VERSION}")
        network = Path(raw.get("network", "pod"))
        # Diagnosis reads a node's DNS results beside its pod-network summary, so only that one may have any.
        dns = raw.get("dns", ()) if network is Path.POD else ()
        return Summary(
            node=_name(raw["node"]),
            written_at=_number(raw["at"]),
            heartbeat=min(_number(raw["heartbeat"]), 3600),
            network=network,
            version=_text(raw.get("version", "")),
            dns_service=_name(raw.get("dns_service", "")),
            servers={_name(name): _name(node) for name, node in raw.get("servers", {}).items()},
            peers=dict(_known(raw.get("peers", {}).items(), lambda row: (Family(row[0]), tuple(map(_name, row[1]))))),
            peer_port=int(_number(raw.get("peer_port", 0))),
            ports=tuple(map(_text, raw.get("ports", ()))),
            dns=_known(dns, lambda row: _result(_dns_check(*row[0][:7]), row)),
            paths=_known(raw.get("paths", ()), lambda row: _result(_path_check(*row[0][:6]), row)),
            api=_known(raw.get("api", ()), lambda row: _result(ApiCheck(Action(row[0][0]), _name(row[0][1])), row)),
            notices=_known(raw.get("notices", ()), _notice),
        )
    except UnreadableSummaryError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableSummaryError("it is corrupt") from error


def _encode(summary: Summary) -> str:
    fields = {
        "network": summary.network,
        "version": summary.version,
        "dns_service": summary.dns_service,
        "servers": dict(summary.servers),
        "peers": dict(summary.peers),
        "peer_port": summary.peer_port,
        "ports": summary.ports,
        "dns": [_row(result) for result in summary.dns],
        "paths": [_row(result) for result in summary.paths],
        "api": [_row(result) for result in summary.api],
        "notices": [(n.topic, n.about, n.detail[:MAX_DETAIL], round(n.since)) for n in summary.notices],
    }
    head = {"v": VERSION, "node": summary.node, "at": round(summary.written_at), "heartbeat": round(summary.heartbeat)}
    return json.dumps(head | {name: value for name, value in fields.items() if value}, separators=(",", ":"))


def _row(r: Result[Any]) -> tuple[Any, ...]:
    passing = (r.check, r.attempts, round(r.seconds, 4))
    if not r.failures:
        return passing
    times = (round(r.since), round(r.last), round(r.ended))
    return (*passing, r.failures, r.reason, r.detail[:MAX_DETAIL], round(r.value), *times, r.ever_passed)


def _result(check: C, row: list[Any]) -> Result[C]:
    attempts, seconds = int(_number(row[1])), _number(row[2])
    if len(row) == 3 or row[3] == 0:
        return Result(check, attempts, seconds=seconds)
    failures, reason, detail, value, since, last, ended, ever_passed = _OF_A_FAILURE(row)
    if not 1 <= _number(failures) <= attempts:
        raise UnreadableSummaryError("it counts more failures than attempts")
    return Result(
        check,
        attempts,
        int(failures),
        _REASONS.get(reason, Reason.ERROR),
        _text(detail),
        seconds,
        _number(value),
        _number(since),
        _number(ended),
        bool(ever_passed),
        _number(last),
    )


# Most agents make the same checks, so thousands of summaries can share them.
@lru_cache(maxsize=4096)
def _dns_check(server: str, name: str, kind: str, style: str, qtype: str, service: str, family: str) -> DnsCheck:
    return DnsCheck(
        _name(server), _name(name), NameKind(kind), Style(style), _text(qtype), _name(service), Family(family)
    )


@lru_cache(maxsize=32768)
def _path_check(peer: str, path: str, protocol: str, port: int, test: str, family: str) -> PathCheck:
    if _text(protocol) not in ("tcp", "udp"):
        raise ValueError(protocol)
    return PathCheck(_name(peer), Path(path), _text(protocol), int(_number(port)), Test(test), Family(family))


def _notice(row: list[Any]) -> Notice:
    return Notice(Topic(row[0]), _name(row[1]), _text(row[2]), _number(row[3]))


def _known(rows: Iterable[Any], read: Callable[[Any], T]) -> tuple[T, ...]:
    known = []
    for row in rows:
        try:
            known.append(read(row))
        except UnreadableSummaryError:
            raise
        except ValueError:  # A kind of check that a later release added.
            continue
    return tuple(known)


@lru_cache(maxsize=1024)
def _text(value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_DETAIL:
        raise TypeError(value)
    # JSON can spell half of a surrogate pair, which nothing could print.
    return sys.intern(value if value.isascii() else value.encode(errors="replace").decode())


@lru_cache(maxsize=8192)
def _name(value: object) -> str:
    """Names end up in suggested commands, where no quoting keeps `--all` from being a flag."""
    name = _text(value)
    if name.startswith("-") or "/-" in name:
        raise UnreadableSummaryError("it has a name that begins with a dash")
    return name


# Times are whole seconds and counts are small, so the results of all nodes can share a few floats.
@lru_cache(maxsize=4096)
def _number(value: Any) -> float:
    if not 0 <= value < _LARGEST:
        raise TypeError(value)
    return float(value)

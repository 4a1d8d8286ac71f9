"""The DNS latency that an agent reports, against a packet capture of the same queries."""

import re
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.cluster import Cluster, say
from benchmarks.table import InvalidRunError, Row, at_most
from tests.lab.tools import tool

_SECONDS = 20
_FEWEST = 20
_PACKET = re.compile(r"^([\d.]+) IP ([\d.]+)\.(\d+) > ([\d.]+)\.(\d+): (\d+)", re.MULTILINE)
_REPORTED = re.compile(r"^latency (\S+) (\S+) (\S+)$", re.MULTILINE)


def rows(cluster: Cluster) -> list[Row]:
    say("comparing DNS latency with a capture")
    node, daemons = cluster.fleet.busiest, cluster.box.daemons
    capture = [tool("tcpdump"), "-i", "lo", "-n", "-tt", "-l", "udp port 53"]
    with cluster.answering_for_peers_of([node]), cluster.running("tcpdump", capture, "listening on"):
        agent = cluster.start_agent(node, module="benchmarks.instrumented", variables={"BENCH_MODE": "record"})
        time.sleep(3)
        began, scrapes = time.time(), 0
        time.sleep(_SECONDS)
        while time.time() < began + 2 * _SECONDS:
            agent.get("/metrics")
            scrapes += 1
        agent.stop()
        time.sleep(2)  # The kernel hands packets to tcpdump once a second.
    captured = list(_exchanges(daemons.log("tcpdump").read_text()))
    quiet: list[tuple[float, float]] = []
    scraped: list[tuple[float, float]] = []
    for at, server, seconds in _REPORTED.findall(daemons.log(agent.name).read_text()):
        # The Service address is translated on the way, so its queries cannot be told from others.
        if server in cluster.dns.replicas and float(at) > began:
            address = cluster.dns.replicas[server][0]
            earlier = [took for answered, source, took in captured if source == address and answered <= float(at)]
            if not earlier:
                raise InvalidRunError(f"the capture lacks an answer from {server}")
            (quiet if float(at) < began + _SECONDS else scraped).append((float(seconds) * 1000, earlier[-1] * 1000))
    return [_row("", quiet), _row(f", scraped without pause ({scrapes / _SECONDS:.0f} a second)", scraped)]


def _exchanges(capture: str) -> Iterator[tuple[float, str, float]]:
    """When each answer came, from where, and how long after its query."""
    asked = {}
    for at, source, source_port, _, port, number in _PACKET.findall(capture):
        if port == "53":
            asked[source_port, number] = float(at)
        elif (port, number) in asked:
            yield float(at), source, float(at) - asked.pop((port, number))


def _row(condition: str, pairs: list[tuple[float, float]]) -> Row:
    if len(pairs) < _FEWEST:
        raise InvalidRunError(f"only {len(pairs)} DNS queries were timed{condition}")
    reported, captured = median(ours for ours, _ in pairs), median(wire for _, wire in pairs)
    note = f"{reported:.2f} ms against {captured:.2f} ms, {len(pairs)} queries"
    return at_most(f"Error of the median DNS latency{condition}", abs(reported - captured), 1, "ms", 2, note)

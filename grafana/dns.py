"""Cluster DNS, by node, replica, name and reason."""

from grafana_foundation_sdk.builders import stat
from grafana_foundation_sdk.builders.dashboard import Dashboard

from alerts import recording
from alerts.recording import STEADY
from grafana.board import board
from grafana.panels import (
    COUNT,
    DNS_TIME,
    FAILING,
    FAILING_OVERALL,
    PER_SECOND,
    figure,
    graph,
    judged,
    listing,
    matrix,
)
from grafana.promql import MOST, dns_failing, mean, recorded_share, select, total, worst, worst_cells

_DURATION = "dns_query_duration_seconds"
_LAG = select("dns_beacon_lag_seconds")
_STALENESS = judged("s", 45, 90)
_CELL = "source_node, server"


def health() -> stat.Panel:
    return figure(
        "DNS lookups failing",
        "Of the steady queries, from all nodes to all servers.",
        dns_failing("", STEADY),
        FAILING_OVERALL,
    )


def dashboard() -> Dashboard:
    strays = total("server, reason", f"increase({select('dns_stray_replies_total')}[$__rate_interval])")
    replicas = select(f"{_DURATION}_count", 'server!~"vip|node_cache"')
    panels = (
        health(),
        figure(
            "Slowest server",
            "The mean time to an answer at the server where it is longest.",
            f"max({mean('server', _DURATION)})",
            DNS_TIME,
        ),
        figure("Stalest server", "The longest that a server serves an old record.", f"max({_LAG})", _STALENESS),
        figure("Replicas asked", "Without the Service address.", f"count(group by (server) ({replicas}))", COUNT),
        matrix(
            "Failures, node by replica",
            "A red column is a replica, a red row is a node, and `vip` alone is the Service address. "
            f"Shows the {MOST} worst of each.",
            worst_cells(dns_failing(_CELL, STEADY), "source_node", "server", dns_failing("server", STEADY)),
            "source_node",
            "server",
            FAILING,
        ),
        listing(
            "Failures by name",
            "One name failing beside healthy ones points at the name or its length. "
            "Names of the kind `control` are made up, and asked only during trouble.",
            worst(dns_failing("name, kind", 'style="direct"')),
            "name, kind",
            "failing",
            FAILING,
        ),
        listing(
            "Failures by way of asking",
            "`direct` is one UDP query. A style that fails alone points at TCP, the search list, AAAA or conntrack.",
            dns_failing("style, family", 'kind!="control"'),
            "style, family",
            "failing",
            FAILING,
        ),
        graph(
            "Failures by server",
            "The share of steady queries that failed.",
            {"{{server}}": recorded_share("server", recording.DNS_FAILURES, recording.DNS_QUERIES)},
            FAILING,
            width=8,
        ),
        graph(
            "Failures by kind of name",
            "Headless against ClusterIP names, and cluster names against external ones.",
            {"{{kind}}": recorded_share("kind", recording.DNS_FAILURES, recording.DNS_QUERIES)},
            FAILING,
            width=8,
        ),
        graph(
            "Failures by reason",
            "A timeout points at the path or a dead server. Any other reason is something that a server said.",
            {"{{reason}}": total("reason", select(recording.DNS_FAILURES))},
            PER_SECOND,
            width=8,
        ),
        matrix(
            "Time to an answer, node by replica",
            f"The mean, for cluster names. Shows the {MOST} slowest of each.",
            worst_cells(mean(_CELL, _DURATION), "source_node", "server", mean("server", _DURATION)),
            "source_node",
            "server",
            DNS_TIME,
        ),
        graph(
            "Time to an answer, 99th percentile",
            "Estimated from five buckets, so it is coarse, and never above 1 s.",
            {"{{server}}": f"histogram_quantile(0.99, {total('server, le', select(recording.DNS_BUCKETS))})"},
            DNS_TIME,
        ),
        graph(
            "Staleness by server",
            "How long after the coordinator changed the beacon record the server still gave an older one. "
            "Up to the record's TTL is normal.",
            {"{{server}}": f"max by (server) ({_LAG})"},
            _STALENESS,
        ),
        listing(
            "Stray replies",
            "Replies that were malformed, mismatched or late.",
            f"{worst(strays)}\nor on (server) 0 * group by (server) ({select(_DURATION + '_count')})",
            "server, reason",
            "replies",
            COUNT,
            width=24,
        ).decimals(0),
    )
    return board("nodesonde-dns", "DNS", "Every DNS replica, asked from the nodes one by one.", panels)

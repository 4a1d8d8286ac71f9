"""The paths between nodes."""

from grafana_foundation_sdk.builders import stat
from grafana_foundation_sdk.builders.dashboard import Dashboard

from alerts import recording
from grafana.board import board
from grafana.panels import FAILING, FAILING_OVERALL, PER_SECOND, Scale, figure, graph, judged, listing, matrix
from grafana.promql import (
    MOST,
    POD_PATH,
    named,
    paths_failing,
    rate,
    recorded_share,
    select,
    share,
    total,
    worst,
    worst_cells,
)

LOSS = judged("percentunit", 0.01, 0.05)
ROUND_TRIP = judged("s", 0.05, 0.25)
PACKET = Scale("suffix: B")
_PAIR = "source_node, target_node"


def health() -> stat.Panel:
    return figure(
        "Probes between pods failing",
        "Of the TCP and UDP probes from each agent to its peers' pods.",
        paths_failing("", POD_PATH),
        FAILING_OVERALL,
    )


def _between_zones(counter: str) -> str:
    # topk keeps the join possible while an old and a new agent of one node disagree about its zone.
    zones = f"topk by (source_node) (1, {select('agent_info')})"
    joined = (
        f"{rate('source_node, target_zone', counter, POD_PATH)} * on (source_node) group_left (source_zone) {zones}"
    )
    return total("source_zone, target_zone", joined)


def dashboard() -> Dashboard:
    loss, size, round_trip = (select(f"mesh_{name}") for name in ("loss_ratio", "largest_packet_bytes", "rtt_seconds"))
    zones = share(_between_zones("mesh_failures_total"), _between_zones("mesh_probes_total"))
    panels = (
        health(),
        figure("Worst loss", "Of the packets in recent bursts, on the worst path.", f"max({loss})", LOSS),
        figure("Longest round trip", "Over UDP, on the slowest path.", f"max({round_trip})", ROUND_TRIP),
        figure("Tightest path", "The largest IP packet that passes on every path.", f"min({size})", PACKET),
        matrix(
            "Failures, node by node",
            "From the row's pod to the column's. A red cross is a node, and a red cell is one direction of one path. "
            f"Each agent probes 10 peers at most. Shows the {MOST} worst of each.",
            worst_cells(
                paths_failing(_PAIR, POD_PATH), "source_node", "target_node", paths_failing("target_node", POD_PATH)
            ),
            "source_node",
            "target_node",
            FAILING,
        ),
        matrix(
            "Failures, zone by zone",
            "From pods in the row's zone to pods in the column's.",
            named("source_zone", "no zone", named("target_zone", "no zone", zones)),
            "source_zone",
            "target_zone",
            FAILING,
            width=12,
        ),
        listing(
            "Worst pairs",
            "Between pods, by protocol and port.",
            worst(paths_failing(f"{_PAIR}, protocol, port", POD_PATH)),
            f"{_PAIR}, protocol, port",
            "failing",
            FAILING,
        ).height(11),
        graph(
            "Failures by path and port",
            "`pod` failing while `host` works points at the overlay. A policy may close `host` for good.",
            {
                "{{path}} {{protocol}}/{{port}}": recorded_share(
                    "path, protocol, port", recording.PROBE_FAILURES, recording.PROBES
                )
            },
            FAILING,
        ),
        graph(
            "Failures by reason",
            "Between pods. `no_reply` means that the path works and the agent behind it does not.",
            {"{{reason}}": total("reason", select(recording.PROBE_FAILURES, POD_PATH))},
            PER_SECOND,
        ),
        listing(
            "Loss",
            "Of the packets in recent bursts, there and back.",
            worst(f"max by ({_PAIR}) ({loss})"),
            _PAIR,
            "lost",
            LOSS,
            width=8,
        ),
        listing(
            "Packet size",
            "The largest IP packet that came back, smallest first. A path below the others drops large packets.",
            f"bottomk({MOST}, min by ({_PAIR}) ({size}))",
            _PAIR,
            "largest",
            PACKET,
            width=8,
            lowest_first=True,
        ),
        listing(
            "Round trips",
            "The last one over UDP, longest first.",
            worst(f"max by ({_PAIR}) ({round_trip})"),
            _PAIR,
            "round trip",
            ROUND_TRIP,
            width=8,
        ),
    )
    return board("nodesonde-network", "Network", "The paths between nodes, each direction by itself.", panels)

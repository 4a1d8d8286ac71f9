"""The causes on the paths between nodes."""

from nodesonde.diagnosis.case import Rule
from nodesonde.diagnosis.paths import cuts, damage, ports

RULES: tuple[Rule, ...] = (
    cuts.identity_mismatch,
    cuts.nothing_passes,
    cuts.one_protocol_blocked,
    damage.packet_loss,
    damage.mtu_black_hole,
    ports.port_blocked,
    ports.host_path,
)

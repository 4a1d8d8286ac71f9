"""The causes in DNS."""

from nodesonde.diagnosis.case import Rule
from nodesonde.diagnosis.dns import names, outside, reach, replicas, styles

RULES: tuple[Rule, ...] = (
    reach.no_replicas,
    names.loss_by_size,
    replicas.stale,
    reach.no_replica_answers,
    replicas.dead,
    names.name_failing,
    replicas.lossy,
    reach.service_or_cache,
    outside.upstream,
    outside.hijacked,
    styles.tcp_blocked,
    styles.query_type,
    styles.stale_conntrack,
    names.derived_name_failing,
)

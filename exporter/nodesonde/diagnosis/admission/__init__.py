"""Why a create is refused or slow."""

from nodesonde.diagnosis.admission.api_server import api_server_slow, api_throttled
from nodesonde.diagnosis.admission.refusals import pod_create_refused, rejected_test_pod
from nodesonde.diagnosis.admission.remainder import awaiting_inspection, repaired, unexplained_without_agents
from nodesonde.diagnosis.admission.webhooks import (
    webhook_candidates,
    webhook_certificate_invalid,
    webhook_named_by_agents,
    webhook_slow,
    webhook_unreachable,
)
from nodesonde.diagnosis.case import Rule

RULES: tuple[Rule, ...] = (
    api_throttled,
    pod_create_refused,
    rejected_test_pod,
    webhook_certificate_invalid,
    webhook_unreachable,
    webhook_slow,
    webhook_candidates,
    repaired,
    webhook_named_by_agents,
    api_server_slow,
    awaiting_inspection,
    unexplained_without_agents,
)

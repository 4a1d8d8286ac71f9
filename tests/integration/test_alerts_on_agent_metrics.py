"""The alert rules under promtool, on what an agent's registry really renders, with and without `compact_metrics`."""

from collections import defaultdict
from typing import NamedTuple

import pytest
import yaml

from nodesonde.core.observations import Reason
from nodesonde.metrics import catalogue
from nodesonde.metrics.catalogue import Metric
from nodesonde.metrics.compact import CompactRegistry
from nodesonde.metrics.registry import Registry
from tests.lab.processes import run
from tests.lab.tools import REPOSITORY, tool

MINUTES = 15
SCRAPES_A_MINUTE = 4
CHECKS = 20
"""So many that one failing check is under the rules' tenth, if it is counted with the others."""


class Probe(NamedTuple):
    alert: str
    attempts: Metric
    failures: Metric
    checks: list[tuple[str, ...]]


DNS = Probe(
    "NodesondeDnsFailing",
    catalogue.DNS_QUERIES,
    catalogue.DNS_FAILURES,
    [("coredns-a", f"app-{number}.shop.svc", "headless", "direct", "ipv4") for number in range(CHECKS)],
)
HOST_PORTS = Probe(
    "NodesondePathsFailing",
    catalogue.MESH_PROBES,
    catalogue.MESH_FAILURES,
    [("n2", "zone-a", "host", "tcp", str(9000 + number), "ipv4", "pod") for number in range(CHECKS)],
)
ENDPOINTS = Probe(
    "NodesondeServiceFailing",
    catalogue.SERVICE_CONNECTIONS,
    catalogue.SERVICE_FAILURES,
    [("shop", "cart", "80", "endpoint", f"cart-{number}", "ipv4") for number in range(CHECKS)],
)


@pytest.fixture(params=[Registry, CompactRegistry])
def registry(request):
    return request.param(catalogue.AGENT_METRICS, "agent", {"source_node": "n1"})


def _scraped(registry, probe, failing_minutes):
    """Each check is made once for each scrape, and the first check fails in these minutes."""
    scrapes = MINUTES * SCRAPES_A_MINUTE + 1
    series = defaultdict(lambda: ["_"] * scrapes)
    for scrape in range(scrapes):
        for check in probe.checks:
            registry.count(probe.attempts, *check)
            failed = check == probe.checks[0] and scrape // SCRAPES_A_MINUTE in failing_minutes
            registry.count(probe.failures, *check, Reason.TIMEOUT, by=failed)
        for line in registry.render().decode().splitlines():
            if line.startswith(catalogue.PREFIX):
                name, value = line.rsplit(" ", 1)
                series[name][scrape] = value
    return [{"series": name, "values": " ".join(values)} for name, values in series.items()]


def _promtool(directory, series, firing_by_minute):
    expectations = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing", area!="nodesonde"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
        }
        for minute, alerts in firing_by_minute.items()
    ]
    test = {"interval": f"{60 // SCRAPES_A_MINUTE}s", "input_series": series, "promql_expr_test": expectations}
    file = directory / "test.yaml"
    rules = [str(REPOSITORY / "alerts/rules.yaml")]
    file.write_text(yaml.safe_dump({"rule_files": rules, "evaluation_interval": "30s", "tests": [test]}))
    return run(tool("promtool"), "test", "rules", file).stdout


NEVER = {minute: [] for minute in range(MINUTES + 1)}


@pytest.mark.parametrize("probe", [DNS, HOST_PORTS, ENDPOINTS], ids=lambda probe: probe.alert)
def test_one_check_of_many_that_keeps_failing_alerts(tmp_path, registry, probe):
    series = _scraped(registry, probe, range(5, MINUTES + 1))
    assert "SUCCESS" in _promtool(tmp_path, series, {9: [], 12: [probe.alert]})


@pytest.mark.parametrize("probe", [DNS, HOST_PORTS, ENDPOINTS], ids=lambda probe: probe.alert)
def test_a_minute_of_failures_does_not_alert(tmp_path, registry, probe):
    assert "SUCCESS" in _promtool(tmp_path, _scraped(registry, probe, [5]), NEVER)


@pytest.mark.parametrize("probe", [HOST_PORTS, ENDPOINTS], ids=lambda probe: probe.alert)
def test_a_port_that_was_never_open_does_not_alert(tmp_path, registry, probe):
    assert "SUCCESS" in _promtool(tmp_path, _scraped(registry, probe, range(MINUTES + 1)), NEVER)

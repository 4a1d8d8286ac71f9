import random

import prometheus_client as prometheus

from nodesonde.metrics.exposition import Exposition


def test_a_kept_page_equals_the_librarys_while_series_come_change_and_go():
    chance, registry, exposition = random.Random(1), prometheus.CollectorRegistry(), Exposition()
    gauge = prometheus.Gauge("level", "100% of %s", ["name"], registry=registry)
    for _ in range(300):
        name = chance.choice(["a b", "%s", "50%", 'x"\\', "two\n# lines", "\r\u2028"])
        gauge.labels(name).set(chance.choice([0, 1.5, 1e21, float("inf"), float("nan")]))
        if chance.random() < 0.2:
            gauge.remove(name)
        assert exposition.render(registry.collect()) == prometheus.generate_latest(registry)

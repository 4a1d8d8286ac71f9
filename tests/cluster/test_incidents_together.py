import os

import pytest

from tests.cluster.queries import assert_queries_have_data
from tests.lab.incidents.catalogue import INCIDENTS
from tests.lab.incidents.runner import Run
from tests.lab.incidents.stages import ALWAYS, STAGES
from tests.lab.processes import until_it_holds


@pytest.mark.parametrize("stage", STAGES if os.environ.get("NODESONDE_LAB_STAGES") == "all" else ALWAYS)
def test_unrelated_faults_give_exactly_their_own_findings(lab, stage):
    lanes = [[INCIDENTS[name] for name in lane] for lane in STAGES[stage]]

    def dashboards_show_it(labels):
        until_it_holds(lambda: assert_queries_have_data(lab.monitoring.query, labels["area"]), 90)

    if problems := Run(lab, lanes, once_notified=dashboards_show_it).problems():
        pytest.fail("\n\n".join(problems), pytrace=False)


def test_every_incident_has_one_place():
    staged = [name for lanes in STAGES.values() for lane in lanes for name in lane]
    assert sorted(staged) == sorted(INCIDENTS)

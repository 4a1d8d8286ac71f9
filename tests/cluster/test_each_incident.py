import pytest

from tests.lab.incidents.catalogue import INCIDENTS
from tests.lab.incidents.runner import Run


@pytest.mark.parametrize("name", INCIDENTS)
def test_it_is_named_in_time_and_nothing_else_is(lab, name):
    if problems := Run(lab, [[INCIDENTS[name]]]).problems():
        pytest.fail("\n\n".join(problems), pytrace=False)

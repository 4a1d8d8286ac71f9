import time

import pytest

from tests.lab.churn import AFTERMATH, CATCHING_UP, Churn


def test_ordinary_change_raises_no_finding_and_no_alert(lab):
    with Churn(lab).watched() as churn:
        churn.round()
        churn.restart_api_server()
        time.sleep(CATCHING_UP - AFTERMATH)
    if churn.problems:
        pytest.fail("\n\n".join([*churn.problems, lab.product.state()]), pytrace=False)

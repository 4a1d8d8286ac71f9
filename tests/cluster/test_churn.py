import pytest

from tests.lab.churn import Churn


def test_ordinary_change_raises_no_finding_and_no_alert(lab):
    with Churn(lab).watched() as churn:
        churn.round()
    if churn.problems:
        pytest.fail("\n\n".join([*churn.problems, lab.product.state()]), pytrace=False)

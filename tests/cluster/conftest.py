import contextlib
import fcntl
import os

import pytest

from tests.lab.errors import LabError
from tests.lab.lab import running_lab
from tests.lab.processes import wait_for
from tests.lab.tools import REPOSITORY

# These take long or need another lab, and run only when named. Each has a target in the Makefile.
collect_ignore = ["test_dual_stack.py", "test_each_incident.py", "test_soak.py", "test_faults.py", "test_upgrade.py"]
# These wait until no alert fires, and one can outlast another test's fault by four minutes.
FIRST = ["test_churn.py", "test_queries.py", "test_incidents_together.py"]
# These use all of two cores for minutes. A test with an API server of its own would time out beside them.
BUSIEST = ["test_why.py", "test_why_not_running.py", "test_zookeeper.py"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FIRST.index(item.path.name) if item.path.name in FIRST else len(FIRST))


@pytest.fixture(scope="module", autouse=True)
def busiest_tests_run_alone(request):
    """Waits for the tests that `make test` runs beside the lab's. They share a lock until they end."""
    path = REPOSITORY / "build/tests.lock"
    if request.path.name in BUSIEST and path.exists():
        with path.open() as lock:
            wait_for("the other tests to end", lambda: fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None, 1800)


@pytest.fixture(scope="session")
def bare_lab():
    """The lab, with or without nodesonde. One left by `python -m tests.lab up` is used, and stays."""
    with contextlib.ExitStack() as stack:
        try:
            lab = stack.enter_context(running_lab(dual_stack=os.environ.get("NODESONDE_LAB_DUAL_STACK") == "1"))
        except LabError as error:
            pytest.fail(str(error), pytrace=False)
        yield lab


@pytest.fixture(scope="session")
def installed_lab(bare_lab):
    bare_lab.product.deploy()
    return bare_lab


@pytest.fixture
def lab(installed_lab):
    """The lab with the working tree's nodesonde, which finds nothing wrong. Leave it so."""
    installed_lab.product.wait_until_healthy()
    return installed_lab

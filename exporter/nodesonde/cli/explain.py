"""`nodesonde explain`."""

import difflib
from argparse import Namespace

from nodesonde.cli.failure import CannotTellError
from nodesonde.report import runbooks


def run(arguments: Namespace) -> int:
    names = {name.lower(): name for name in runbooks.names()}
    if arguments.name is None:
        print("\n".join(names.values()))
        return 0
    wanted = arguments.name.lower().replace("-", "_")
    if wanted not in names:
        (nearest,) = difflib.get_close_matches(wanted[:100], names, 1, 0)
        raise CannotTellError(f"there is no runbook called {arguments.name!r}; the nearest is {names[nearest]}")
    print(runbooks.read(names[wanted]), end="")
    return 0

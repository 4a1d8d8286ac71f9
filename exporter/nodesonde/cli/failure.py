"""How a command gives up."""

import sys


class CannotTellError(Exception):
    """Exit code 2, with its text on standard error."""


def printable(text: str) -> str:
    """Text from the cluster must not drive the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def complain(line: str) -> None:
    print(f"nodesonde: {printable(line)}", file=sys.stderr)

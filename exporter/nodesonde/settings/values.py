"""The kinds of value that settings take, read as people write them."""

from typing import NamedTuple

Duration = float
"""Seconds."""
ServiceName = str
"""NAMESPACE/NAME."""


class ListedPort(NamedTuple):
    number: int
    protocol: str = "tcp"

    def __str__(self) -> str:
        return f"{self.number}/{self.protocol}"

"""The findings that last, from one diagnosis to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from nodesonde.model.findings import Finding

HELD_FOR = 8.0
"""A finding that is gone for less than this has not ended."""


class Docket:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Finding, float]] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The worst first."""
        return tuple(sorted((finding for finding, _ in self._open.values()), key=lambda f: (f.severity.rank, f.key)))

    @property
    def since(self) -> dict[str, float]:
        return {name: finding.since for name, (finding, _) in self._open.items()}

    def update(self, findings: Iterable[Finding], now: float, since: Mapping[str, float]) -> None:
        """`since` is what the last leader knew of when they began."""
        for finding in findings:
            name = finding.name
            began = finding.since or now
            known = self._open[name][0].since if name in self._open else since.get(name, began)
            self._open[name] = replace(finding, since=min(began, known)), now
        self._open = {name: entry for name, entry in self._open.items() if now - entry[1] < HELD_FOR}

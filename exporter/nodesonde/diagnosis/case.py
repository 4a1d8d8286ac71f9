"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from nodesonde.model.checks import ApiCheck, Check, DnsCheck, PathCheck
from nodesonde.model.facts import Facts
from nodesonde.model.findings import Cause, Finding
from nodesonde.model.summary import Result, Summary

C_co = TypeVar("C_co", bound=Check, covariant=True)


class Symptom(Generic[C_co]):
    """One failing check of one agent."""

    __slots__ = ("check", "node", "result", "summary")

    def __init__(self, summary: Summary, result: Result[C_co]) -> None:
        self.summary = summary
        self.node = summary.node
        self.result = result
        self.check = result.check


@dataclass(frozen=True, slots=True)
class Verdict:
    """A cause and what it accounts for. Later rules see neither `rests_on` nor `absorbs`."""

    finding: Finding | None
    """None where the symptoms are to be expected, and nobody needs telling."""
    rests_on: Sequence[Symptom[Any]] = ()
    """If there are any, they give the finding's `since`, and it lasts only while one of them does."""
    absorbs: Sequence[Symptom[Any]] = ()
    wait: float | None = None
    """How old the finding must be to be shown. By default the settling time with `rests_on`, and 0 without."""


@dataclass(frozen=True, slots=True)
class Case:
    facts: Facts
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    """Of the pod-network agents on Ready nodes, if current. Their results without failures are the controls."""
    host_summaries: Mapping[str, Summary] = field(default_factory=dict)
    dns: Sequence[Symptom[DnsCheck]] = ()
    """The symptoms that no earlier rule accounts for, as are the next two."""
    paths: Sequence[Symptom[PathCheck]] = ()
    api: Sequence[Symptom[ApiCheck]] = ()
    found: Sequence[Finding] = ()
    """What earlier rules found, also if it is too new to be shown."""

    def blamed_nodes(self, *causes: Cause) -> set[str]:
        """The nodes that earlier rules blame for one of these."""
        subjects = (finding.subject for finding in self.found if finding.cause in causes)
        return {subject.removeprefix("node/") for subject in subjects if subject.startswith("node/")}


Rule = Callable[[Case], Iterable[Verdict]]

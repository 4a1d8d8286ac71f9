"""A finding's life: pending until it has lasted, firing while it holds, resolved once it has stayed away."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from nodesonde.core import pace, thresholds
from nodesonde.core.causes import TABLE, Cause
from nodesonde.core.checks import Pace
from nodesonde.core.evidence import Evidence
from nodesonde.core.explanations import Explanation
from nodesonde.core.facts import Suspicion
from nodesonde.core.findings import Finding, worst_first
from nodesonde.core.noise import rate
from nodesonde.core.subjects import Subject
from nodesonde.core.summary import Result, onset
from nodesonde.core.wording import duration

HELD_FOR = 8.0
HELD_FOR_DIAGNOSES = 2
"""A finding has ended once it has been missing for HELD_FOR seconds, and from this many diagnoses in a row."""
INHERITED_FOR = 45.0
"""Seconds that a new leader gives itself to see the last leader's findings. The agents may have restarted as well."""
LONGEST_FLAP = 75.0
"""A finding that fires again within this many seconds is flapping. It is then held for as long as it was away."""
_STEADY_AGAIN = 120.0
"""A flapping finding that has fired for this many seconds without a gap ends as quickly as any other."""
_END_REMEMBERED = 600.0
_MANY_CHECKS = 4
_PAUSE = 0.4
"""While so many checks fail, one of them has usually failed within this share of an interval."""


class State(Enum):
    PENDING = auto()
    PAUSED = auto()
    """Pending, and none of its checks has failed lately."""
    FIRING = auto()
    RESOLVED = auto()


def is_over(explanation: Explanation) -> bool:
    """Whether all the failures that it rests on have ended."""
    symptoms = explanation.supported_by
    return bool(symptoms) and all(symptom.result.ended for symptom in symptoms)


def began(explanation: Explanation) -> float:
    """When the fault began. If most checks fail outright, one that has passed in between does not date it."""
    if not (results := [symptom.result for symptom in explanation.supported_by]):
        return explanation.since
    lasting: Sequence[Result[Any]] = [result for result in results if not result.ended]
    for share in (1, thresholds.NEARLY_ALWAYS):
        blocked = [result.since for result in lasting if result.failures >= share * result.attempts]
        if len(blocked) * 2 > len(lasting):
            return min(blocked)
    return onset(results)


def state_of(
    explanation: Explanation, evidence: Evidence, may_be_misread: Callable[[Explanation], bool] = lambda _: False
) -> State:
    """`may_be_misread` is asked last, and only of a finding that would otherwise begin to fire."""
    facts = evidence.facts
    if is_over(explanation):
        return State.RESOLVED
    if _continues_shown_finding(explanation, facts.shown):
        return State.FIRING
    must_last = TABLE[explanation.cause].must_last if explanation.must_last is None else explanation.must_last
    if must_last:
        too_new = _known_until(explanation, facts.now) - began(explanation) < must_last
    else:
        waits_for_agents = explanation.must_last is None and bool(explanation.supported_by)
        too_new = waits_for_agents and not _every_agent_has_reported(explanation, evidence)
    if _has_stopped(explanation, must_last or pace.settling(facts.interval, len(evidence.summaries)), facts.interval):
        return State.PAUSED
    return State.PENDING if too_new or _is_blip(explanation) or may_be_misread(explanation) else State.FIRING


def _known_until(explanation: Explanation, now: float) -> float:
    """An agent with no news writes only its heartbeat. Once that is overdue, its fault may have ended unseen."""
    due = (symptom.summary.written_at + symptom.summary.heartbeat for symptom in explanation.supported_by)
    return min(now, max(due, default=now))


def _continues_shown_finding(explanation: Explanation, shown: Mapping[str, float]) -> bool:
    """True if it is the fault that is already shown, even if its counts were reset. A new fault waits like any other.

    A fault is new if all its checks had passed, and began to fail after the finding was last seen.
    """
    seen_at = shown.get(explanation.name)
    if seen_at is None:
        return False
    failing = [symptom.result for symptom in explanation.supported_by if not symptom.result.ended]
    return not failing or any(result.since <= seen_at or not result.ever_passed for result in failing)


def _every_agent_has_reported(explanation: Explanation, evidence: Evidence) -> bool:
    """Whether no agent can still change the picture: each sees this fault, or has made a round of probes since.

    An agent with no news writes only its heartbeat, so after a while its silence counts as its report.
    """
    facts, start = evidence.facts, began(explanation)
    if facts.now - start >= pace.settling(facts.interval, len(evidence.summaries)):
        return True
    if not any(comparison.holds for comparison in explanation.comparisons):
        return False  # Something that passes may yet be found, and narrow the cause down.
    if rate(explanation.supported_by) <= thresholds.NEARLY_ALWAYS:
        return False  # The first counts of a partial loss fit many causes.
    round_ended = start + facts.interval + pace.TIMED_OUT
    if facts.now < round_ended:
        return False
    explained = set(explanation.accounts_for)
    seeing = {symptom.vantage for symptom in explained if symptom.result.fails_clearly}
    # Other failures of the same kind of check may be the first signs of a wider fault.
    alike = (symptom for kind in {type(s.check) for s in explained} for symptom in evidence.symptoms(kind))
    if any(symptom.result.failing and symptom not in explained for symptom in alike):
        return False
    agents = (*evidence.summaries.values(), *evidence.host_summaries.values())
    return all(agent.vantage in seeing or agent.written_at >= round_ended + pace.CONFIRMED for agent in agents)


def _has_stopped(explanation: Explanation, wait: float, interval: float) -> bool:
    """Whether its many failing checks have all paused. A short pause counts if they did not fail for the whole wait."""
    failing = [s for s in explanation.supported_by if s.check.check_kind.pace is Pace.RATIONED and not s.result.ended]
    if len(failing) < _MANY_CHECKS:
        return False
    last = max(symptom.result.last for symptom in failing)
    pause = max(symptom.summary.written_at for symptom in failing) - last
    return pause > (_PAUSE * interval if last - began(explanation) < wait else interval)


def _is_blip(explanation: Explanation) -> bool:
    """Whether its failures all fall within a few seconds. Rare checks are too few to be judged by that."""
    first, last = math.inf, -math.inf
    for symptom in explanation.supported_by:
        if symptom.check.check_kind.pace is not Pace.RARE:
            first, last = min(first, symptom.result.since), max(last, symptom.result.last)
            if last - first >= pace.LASTING:
                return False
    return first < math.inf


class Transition(NamedTuple):
    """A finding began to fire, or was resolved."""

    finding: Finding
    state: State
    at: float


class _Active(NamedTuple):
    finding: Finding
    seen_at: float
    held_until: float
    misses: int = 0
    inherited: bool = False
    """Only its name and its start are known, from the last leader."""
    longest_gap: float = 0
    """Set while it flaps: the most seconds for which it was away."""
    back_at: float = 0
    """When it last came back."""

    def held_from(self, now: float) -> "_Active":
        return self._replace(held_until=max(self.held_until, now + HELD_FOR + self.longest_gap))

    @property
    def is_missing(self) -> bool:
        return self.inherited or self.misses > 0


class _Ended(NamedTuple):
    at: float
    last: _Active


class ActiveFindings:
    """The findings that fire, from one diagnosis to the next. Each keeps the start time that it first had."""

    def __init__(self) -> None:
        self._active: dict[str, _Active] = {}
        self._ended: dict[str, _Ended] = {}
        self.suspicions: dict[str, Suspicion] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(sorted((one.finding for one in self._active.values() if not one.inherited), key=worst_first))

    @property
    def since(self) -> dict[str, float]:
        """The start of each finding by its name, the worst first. It includes those that are only inherited."""
        ordered = sorted((active.finding for active in self._active.values()), key=worst_first)
        return {finding.name: finding.since for finding in ordered}

    @property
    def shown(self) -> dict[str, float]:
        """When each finding was last seen, by its name. The next diagnosis takes it as `Facts.shown`."""
        return {name: active.seen_at for name, active in self._active.items()}

    @property
    def missing(self) -> dict[str, float]:
        """The same, for only those that the last diagnosis lacked."""
        return {name: active.seen_at for name, active in self._active.items() if active.is_missing}

    @property
    def ended(self) -> dict[str, float]:
        """The same, for those that have lately ended."""
        return {name: ended.last.seen_at for name, ended in self._ended.items() if name not in self._active}

    @property
    def flapping(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if self._active[finding.name].longest_gap)

    def update(
        self,
        findings: Iterable[Finding],
        now: float,
        since: Mapping[str, float],
        left_out: Collection[str] = (),
        pending: Sequence[Finding] = (),
        paused: Collection[str] = (),
    ) -> list[Transition]:
        """Takes one diagnosis's findings. `since` has the leader's start times, which a standby adopts.

        A finding does not end while it is `pending` again, since its fault may only have paused. Nor does one
        whose subject was `left_out` of this diagnosis by a size limit.
        """
        before, transitions = self._active, []
        self._active = {}
        self._ended = {name: ended for name, ended in self._ended.items() if now - ended.at < _END_REMEMBERED}
        for finding in findings:
            name = finding.name
            # One that comes back is a new incident, though its probes may have been failing all along.
            start = before[name].finding.since if name in before else max(finding.since or now, self._ended_at(name))
            earlier = before.get(name) or (self._ended[name].last if name in self._ended else None)
            self._active[name] = _seen(replace(finding, since=since.get(name, start)), earlier, now)
            if name not in before:
                transitions.append(Transition(self._active[name].finding, State.FIRING, now))
        suspected = {finding.name for finding in pending}
        self._remember(suspected, paused, now)
        newest = {finding.cause: finding.since for finding in sorted(pending, key=attrgetter("since"))}
        for name in sorted(before.keys() - self._active.keys()):
            missing = before[name]._replace(misses=before[name].misses + 1)
            if _may_be_returning(missing, newest):
                missing = missing.held_from(missing.seen_at + HELD_FOR)
            if str(missing.finding.subject) in left_out:
                self._active[name] = before[name]
            elif name in suspected:
                self._active[name] = missing.held_from(now)
            elif now < missing.held_until or missing.misses < HELD_FOR_DIAGNOSES:
                self._active[name] = missing
            else:
                self._ended[name] = _Ended(now, missing)
                transitions.append(Transition(missing.finding, State.RESOLVED, missing.seen_at))
        return transitions

    def take_over(self, since: Mapping[str, float], seen_at: Mapping[str, float], now: float) -> list[Transition]:
        """Goes on from the last leader's findings, given when each began and when that leader last saw it.

        Gives the starts that the last leader had not seen.
        """
        self._active = {name: active for name, active in self._active.items() if not active.inherited}
        unseen = [Transition(finding, State.FIRING, now) for finding in self.findings if finding.name not in since]
        for name, start in since.items():
            if active := self._active.get(name):
                self._active[name] = active._replace(finding=replace(active.finding, since=start))
            elif finding := _named(name, start):
                held_until = now if self._ended_at(name) > start else now + INHERITED_FOR
                self._active[name] = _Active(finding, max(seen_at[name], start), held_until, inherited=True)
        return unseen

    def _remember(self, pending: Collection[str], paused: Collection[str], now: float) -> None:
        before, self.suspicions = self.suspicions, {}
        for name in sorted({*pending, *(before.keys() - self._active.keys())}):
            known = before.get(name, Suspicion(now, now))
            if name in paused or known.is_pending != (name in pending):
                known = Suspicion(known.first_at, now, name in pending)
            if known.is_pending or now - known.changed_at < LONGEST_FLAP:
                self.suspicions[name] = known

    def _ended_at(self, name: str) -> float:
        return self._ended[name].at if name in self._ended else 0


def _may_be_returning(missing: _Active, newest: Mapping[Cause, float]) -> bool:
    """The first signs of a fault that returns often get another name. `newest` has each pending cause's last start."""
    area = missing.finding.cause.area
    alike = (since for cause, since in newest.items() if cause.area is area or cause is Cause.UNEXPLAINED_FAILURES)
    return max(alike, default=0) > missing.seen_at


def _seen(finding: Finding, earlier: _Active | None, now: float) -> _Active:
    """A finding that fires now. It flaps if it was away for long enough to end, and came back soon."""
    longest_gap = back_at = 0.0
    if earlier and not earlier.inherited:
        gap = now - earlier.seen_at
        if earlier.misses >= HELD_FOR_DIAGNOSES and gap > HELD_FOR:
            if gap <= max(LONGEST_FLAP, earlier.longest_gap + HELD_FOR):
                longest_gap, back_at = min(max(gap, earlier.longest_gap), LONGEST_FLAP), now
        elif now - earlier.back_at < _STEADY_AGAIN:
            longest_gap, back_at = earlier.longest_gap, earlier.back_at
    if longest_gap:
        note = f"It comes and goes, so it ends only once it has stayed away for {duration(longest_gap + HELD_FOR)}."
        finding = replace(finding, evidence=(*finding.evidence, note))
    return _Active(finding, now, now, longest_gap=longest_gap, back_at=back_at).held_from(now)


def _named(name: str, since: float) -> Finding | None:
    """None for a cause that a later release added."""
    word, _, subject = name.partition(" ")
    cause = next((cause for cause in Cause if cause == word), None)
    return Finding(cause, Subject.parse(subject), TABLE[cause].severity, "", (), "", since) if cause else None

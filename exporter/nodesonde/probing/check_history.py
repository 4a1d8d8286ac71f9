"""The recent history of one check: when a failure is a run of failures, and when that run is over."""

import math
from collections import Counter, deque
from typing import Generic, NamedTuple, TypeVar

from nodesonde.core import thresholds
from nodesonde.core.checks import Check, Pace
from nodesonde.core.observations import NOT_CONNECTED, UNANSWERED, Observation, Reason
from nodesonde.core.pace import LASTING, REMEMBERED
from nodesonde.core.summary import Result

C = TypeVar("C", bound=Check)

HANGING = 10.0
"""One attempt that takes this long is evidence enough."""
_UNREFRESHED = 90.0
"""Seconds after which a rare check's failures end by themselves, since its next attempt may be hours away."""
_QUIET = 20.0
"""Seconds without a failure after which a rationed check needs only a pass or two."""
_WINDOW = 40
"""Beyond this many attempts the counts are halved, so that they follow a fault that changes."""
_LUCK = 0.005
"""The chance that a fault which is still there lets enough attempts pass in a row to end its failures."""
_FADES = 10.0
"""Older reasons lose a third of their weight with each failure, or in this many seconds between rare attempts."""
_UNHEARD_OF = 1e-4
"""If the earlier rate of loss gives the latest losses in a row a smaller chance than this, they are a new fault."""
_LIGHT_LOSS = 0.4
_REMEMBERED_PASSES = 16


class _Counts(NamedTuple):
    """How many failures and passes it takes, for one sort of check. A burst's are counted in packets."""

    reportable: int
    """Failures from which it is listed in the summary."""
    confirmed: int
    confirmed_rate: float
    """Failures, and their share of the attempts, from which it is worth a write of its own."""
    least_passes: int
    """Attempts that must pass in a row to end a total loss. Partial loss takes up to three times as many."""
    background_rate: float
    """Below this share, failures over many attempts are what any network has."""


_SINGLE = _Counts(2, thresholds.CLEAR_FAILURES, thresholds.CLEAR_FAILURE_RATE, 4, 0.1)
_RARE = _SINGLE._replace(confirmed=2, least_passes=2)
_BURST = _Counts(4, thresholds.NOTICEABLY_LOST, thresholds.NOTICEABLE_LOSS, 4, thresholds.BACKGROUND_LOSS)
_MANY_ATTEMPTS = 6
_MANY_PACKETS = 14
"""The rate of loss is known after this many attempts and this many packets more."""


class _LossStreak(NamedTuple):
    """The latest attempts of a run of failures, back to the last one that passed."""

    since: float = 0
    attempts_before: int = 0
    failures_before: int = 0
    lost: int = 0

    @property
    def chance(self) -> float:
        """Of so many losses in a row, after the counts before. By Laplace's rule, so that few counts prove little."""
        return math.prod((self.failures_before + 1 + n) / (self.attempts_before + 2 + n) for n in range(self.lost))


class CheckHistory(Generic[C]):
    def __init__(self, check: C) -> None:
        self.check = check
        self.pace = check.check_kind.pace
        self.attempts = 0
        """Of the present run, up to its last failure. A burst counts as its packets."""
        self.failures = 0
        self.streak = 0
        self.since = 0.0
        self.doubted = False
        """Another check was repaired since this one last failed, and may have had the same cause."""
        self._loss_streak = _LossStreak()
        self._last = 0.0
        self._seen_at = 0.0
        self._unit = 1
        self._reasons: Counter[Reason] = Counter()
        self._examples: dict[Reason, Observation] = {}
        self._passes: deque[float] = deque(maxlen=_REMEMBERED_PASSES)
        self._passed_in = 0.0
        self._had_passed = False
        self._ended: Result[C] | None = None

    @property
    def open(self) -> bool:
        return self.failures > 0

    @property
    def rate(self) -> float:
        return self.failures / (self.attempts + self.streak) if self.failures else 0.0

    @property
    def worsening(self) -> bool:
        """It has just failed, in a run that was light so far. A few more attempts show whether this is a cut."""
        _, attempts, failures, lost = self._loss_streak
        return self.open and not self.streak and lost > 0 and failures < _LIGHT_LOSS * attempts

    @property
    def passing(self) -> bool:
        return bool(self._passes) and not self.open

    @property
    def measured(self) -> bool:
        """False from its start until it has either passed or failed twice."""
        return bool(self._passes) or self.reportable

    @property
    def reportable(self) -> bool:
        return self.failures > 0 and (self.failures >= self._counts.reportable or self._hangs())

    @property
    def confirmed(self) -> bool:
        """Worth a write of its own. Whether it is worth a finding is for diagnosis to weigh."""
        if not self.failures:
            return False
        counts = self._counts
        enough = self.failures >= counts.confirmed and self.rate >= counts.confirmed_rate
        return enough or (self._unit == 1 and self._hangs())

    @property
    def lasting(self) -> bool:
        return self.open and self._last - self.since >= LASTING

    @property
    def reason(self) -> Reason | None:
        return self._reasons.most_common(1)[0][0] if self.failures else None

    def add(self, seen: Observation, now: float) -> None:
        """With `sent=0` it counts nothing, and only brings a failure up to date."""
        self._seen_at = now
        self._unit = max(self._unit, seen.sent)
        lost = seen.lost if seen.sent > 1 else seen.sent if seen.reason else 0
        if lost and self._was_repaired(seen, now):
            self._end(now)
        if seen.reason and (lost or self.open):
            self._fail(seen, seen.reason, lost, now)
        elif seen.sent:
            if self._was_only_not_ready():
                self._forget_run()
            self._passes.append(now)
            self._passed_in = seen.seconds
            self.streak += seen.sent
        if self.open and self._is_over(now):
            self._end(now)

    def result(self, now: float, trouble: tuple[float, float] = (math.inf, math.inf)) -> Result[C] | None:
        """Its failures, if they last or have just ended. Otherwise its passes during the trouble, as a comparison."""
        if self.open and self.pace is Pace.RARE and now - self._seen_at > _UNREFRESHED:
            self._end(now)
        if self.reportable:
            return self._run()
        if self._ended and now - self._ended.ended < REMEMBERED:
            # Failures that ended long before a new one would be read as a check that passes now.
            return None if self.open and self.since - self._ended.ended > LASTING else self._ended
        passes = sum(trouble[0] <= at <= trouble[1] for at in self._passes)
        return Result(self.check, passes, seconds=self._passed_in) if passes and not self.open else None

    @property
    def solid(self) -> bool:
        return self.failures > max(thresholds.CLEAR_FAILURES * self._unit, thresholds.NEARLY_ALWAYS * self.attempts)

    def retire(self, now: float) -> bool:
        """Ends its run, without waiting for passes. Gives whether it still explains other checks."""
        if self.open:
            self._end(now)
        return bool(self._ended) or self.check.check_kind.is_temporary(self.check)

    def _fail(self, seen: Observation, reason: Reason, lost: int, now: float) -> None:
        if self.streak or not self.open or lost < seen.sent or not self._loss_streak.lost:
            self._loss_streak = _LossStreak(
                now - seen.seconds, self.attempts + self.streak if self.open else 0, self.failures
            )
        if not self.open:
            self.since, self.streak, self._had_passed = now - seen.seconds, 0, bool(self._passes)
        self.attempts += self.streak + seen.sent
        self.failures += lost
        if lost == seen.sent:
            self._extend_loss_streak(lost)
        # Older reasons fade, so that a fault which changes its nature is soon known by the new one.
        kept = (2 / 3) ** max(1, (now - self._last) // _FADES)
        self._reasons = Counter({known: int(weight * kept) for known, weight in self._reasons.items()})
        self.streak, self._last, self.doubted = 0, now, False
        self._reasons[reason] += 100
        longest = self._examples.get(reason) if not seen.sent else None
        self._examples[reason] = longest if longest and longest.seconds > seen.seconds else seen
        if self.attempts > _WINDOW * self._unit:
            self.attempts, self.failures = (self.attempts + 1) // 2, (self.failures + 1) // 2

    def _extend_loss_streak(self, lost: int) -> None:
        """Starts the counts again when loss turns into a cut, so that the cut has its own rate and start."""
        in_a_row = min(self._loss_streak.lost + lost, _WINDOW * self._unit)
        losses = self._loss_streak = self._loss_streak._replace(lost=in_a_row)
        if losses.attempts_before and losses.chance < _UNHEARD_OF:
            self.since, self.attempts, self.failures = losses.since, losses.lost, losses.lost
            self._loss_streak = _LossStreak(losses.since, lost=losses.lost)

    def _was_repaired(self, seen: Observation, now: float) -> bool:
        """True if the last fault was repaired, and this failure is a new fault that came before enough passes."""
        if self.pace is Pace.RARE:
            return self.reportable and (self._connects_again(seen) or self._passed_in_between(seen))
        if not self.reportable or not self.streak:
            return False
        total = self.failures == self.attempts > thresholds.CLEAR_FAILURES * self._unit
        if now - self._last > LASTING:
            return total or seen.reason is not self.reason
        return total and self.streak > 1  # Two single attempts, or one whole burst.

    def _passed_in_between(self, seen: Observation) -> bool:
        """Every attempt of the run failed, and then it passed twice, or once before failing in another way."""
        needed = _RARE.least_passes if seen.reason is self.reason else 1
        return self.failures == self.attempts and self.streak >= needed

    def _connects_again(self, seen: Observation) -> bool:
        """Every failure of the run was one to connect. Any answer shows that to be over, even an error."""
        return seen.reason not in UNANSWERED and self._examples.keys() <= NOT_CONNECTED

    @property
    def _counts(self) -> _Counts:
        return _BURST if self._unit > 1 else _RARE if self.pace is Pace.RARE else _SINGLE

    def _hangs(self) -> bool:
        return any(example.seconds >= HANGING for example in self._examples.values())

    def _is_over(self, now: float) -> bool:
        # When much was failing, the budget does not give each check a long streak of passes.
        rationed = self.pace is Pace.RATIONED and now - self._last > _QUIET
        if rationed and self.streak >= (1 if self.failures > thresholds.NEARLY_ALWAYS * self.attempts else 2):
            return True
        if self.attempts >= _MANY_ATTEMPTS * self._unit + _MANY_PACKETS and self.rate < self._counts.background_rate:
            return True
        least = self._counts.least_passes
        needed = math.log(_LUCK) / math.log(1 - self.failures / (self.attempts + 1))
        return self.streak >= min(max(needed, least * self._unit), 3 * least * self._unit)

    def _end(self, now: float) -> None:
        if self.reportable and self.failures * self._unit >= thresholds.CLEAR_FAILURE_RATE * self.attempts:
            self._ended = self._run()._replace(ended=now)
        self._forget_run()

    def _was_only_not_ready(self) -> bool:
        """Whether a rare check failed only in its first seconds, as a new Service does until kube-proxy has its rules.

        Enough passes to end such a run would take a minute, in which it would blur a real fault.
        """
        return self.pace is Pace.RARE and self.open and not self._passes and self._last - self.since < LASTING

    def _forget_run(self) -> None:
        self.attempts = self.failures = 0
        self._reasons.clear()
        self._examples.clear()

    def _run(self) -> Result[C]:
        """Leaves out the passes since the last failure, with which a repaired cut would look like loss."""
        assert self.reason
        seen = self._examples[self.reason]
        return Result(
            self.check,
            self.attempts,
            self.failures,
            self.reason,
            seen.detail,
            seen.seconds,
            seen.value,
            self.since,
            ever_passed=self._had_passed,
            last=self._last,
        )

"""Notes what changes in the agent's view: for the log, and to tell when a new summary is due."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import structlog

from nodesonde.agent.tally import Tally
from nodesonde.model.checks import Check
from nodesonde.model.pace import OVER, REMEMBERED
from nodesonde.model.summary import Notice, Topic

log = structlog.get_logger()


class Journal:
    def __init__(self) -> None:
        self._notices: dict[tuple[Topic, str], Notice] = {}
        self._over: tuple[Notice, ...] = ()
        self._failing: set[Check] = set()
        self._asked: Mapping[str, list[str]] = {}

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Each with the time at which it first came."""
        return (*self._notices.values(), *self._over)

    def update(
        self, tallies: Sequence[Tally[Any]], notices: Iterable[Notice], asked: Mapping[str, list[str]], now: float
    ) -> Hashable:
        """Gives a value that changes when there is news."""
        if asked != self._asked:
            self._asked = asked
            log.info("targets changed", **asked)
        self._update_notices(notices, now)
        self._update_failing(tallies)
        # Counts are news only while they are still small, and a lost packet or two is none by itself.
        weights = {
            (t.check, t.reason, t.failures >= 4, t.failures >= 7, t.failures >= 20) for t in tallies if t.reportable
        }
        unproven = frozenset(t.check for t in tallies if not t.open and not t.passing)
        lasting = frozenset(type(t.check) for t in tallies if t.lasting and t.confirmed)
        trouble = (frozenset(weights), unproven, lasting) if self._failing else None
        return trouble, frozenset(self._notices), tuple(map(tuple, asked.values()))

    def _update_notices(self, notices: Iterable[Notice], now: float) -> None:
        before, self._notices = self._notices, {}
        for notice in notices:
            key = notice.topic, notice.about
            if key not in before and key not in self._notices:
                log.warning(notice.topic.replace("_", " "), about=notice.about, detail=notice.detail)
            self._notices[key] = notice._replace(since=before[key].since if key in before else now)
        self._over = tuple(notice for notice in self._over if now - notice.since < REMEMBERED)
        for topic, about in before.keys() - self._notices.keys():
            if topic is Topic.NO_REPLICAS:  # The Service's address fails for a little longer.
                self._over = (Notice(topic, about, OVER, now),)
            log.info(f"no longer: {topic.replace('_', ' ')}", about=about)

    def _update_failing(self, tallies: Sequence[Tally[Any]]) -> None:
        before, self._failing = self._failing, set()
        for tally in tallies:
            known = tally.check in before
            if tally.confirmed or (known and tally.open):
                self._failing.add(tally.check)
                if not known:
                    log.warning("check failing", **tally.check._asdict(), reason=tally.reason, failures=tally.failures)
            elif known:
                log.info("check recovered", **tally.check._asdict())

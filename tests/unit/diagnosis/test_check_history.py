import random

import pytest

from nodesonde.areas.apiserver.checks import Action, ApiCheck
from nodesonde.areas.network.checks import PathCheck
from nodesonde.areas.services.checks import Route, ServiceCheck
from nodesonde.core.checks import Network
from nodesonde.core.observations import Observation, Reason
from nodesonde.probing.check_history import CheckHistory

CHECK = PathCheck("n2", Network.POD, "tcp", 9851)
PASSED, LOST = Observation(0), Observation(0, Reason.TIMEOUT)


def tallied(attempts, check=CHECK):
    """One attempt a second: `x` is lost, `.` passes."""
    history = CheckHistory(check)
    for now, attempt in enumerate(attempts):
        history.add(LOST if attempt == "x" else PASSED, now)
    return history


def test_a_cut_is_neither_diluted_nor_dated_by_the_stray_losses_before_it():
    strays = "x.....x.....x....."
    result = tallied(strays + "x" * 8).result(26)
    assert (result.attempts, result.failures, result.since) == (8, 8, len(strays))


def test_three_losses_in_a_row_are_no_news_where_half_are_lost():
    result = tallied("x.x.x.x.xxx").result(11)
    assert (result.attempts, result.failures, result.since) == (11, 7, 0)


def test_steady_loss_is_seldom_taken_for_a_cut():
    chance = random.Random(1)
    runs = [tallied("x" if chance.random() < 0.3 else "." for _ in range(60)) for _ in range(500)]
    assert sum(history.open for history in runs) > 400
    assert sum(history.solid for history in runs) <= 5


def test_a_check_that_was_repaired_and_has_just_failed_again_is_no_comparison():
    repaired = "x" * 6 + "." * 25
    assert tallied(repaired).result(31).ended
    assert tallied(repaired + "x").result(32) is None


def test_one_whole_burst_that_passes_between_two_cuts_starts_a_new_run():
    history, cut = CheckHistory(CHECK), Observation(0, Reason.TIMEOUT, sent=10, lost=10)
    for now, burst in enumerate([cut] * 5 + [Observation(0, sent=10)] + [cut] * 3):
        history.add(burst, now)
    result = history.result(9)
    assert (result.attempts, result.failures, result.since) == (30, 30, 6)


def test_a_cut_that_follows_heavy_loss_of_bursts_gets_its_own_counts():
    history = CheckHistory(CHECK)
    for now, lost in enumerate([8] * 16 + [10] * 8):
        history.add(Observation(0, Reason.TIMEOUT, sent=10, lost=lost), now)
    result = history.result(24)
    assert (result.attempts, result.failures, result.since) == (80, 80, 16)


def test_the_refusals_of_a_new_service_are_no_part_of_a_later_fault():
    check = ServiceCheck("shop/web", 80, Route.CLUSTER_IP, "10.96.0.9:80")
    result = tallied("xx.xxxx", check).result(7)
    assert (result.attempts, result.failures, result.since, result.ever_passed) == (4, 4, 3, True)
    assert tallied("x" * 12 + ".", check).result(13).failures == 12


def created(*reasons):
    """One dry-run create every ten seconds."""
    history = CheckHistory(ApiCheck(Action.POD, "shop"))
    for count, reason in enumerate(reasons):
        history.add(Observation(0, reason), 10 * count)
    return history


@pytest.mark.parametrize("passes", [0, 1])
@pytest.mark.parametrize("answer", [Reason.SERVICE_ACCOUNT, Reason.QUOTA, Reason.WEBHOOK, Reason.SLOW])
def test_an_answer_ends_a_run_of_failures_to_connect(answer, passes):
    outage = [Reason.UNREACHABLE] * 7 + [None] * passes
    now = 10 * len(outage)
    first = created(*outage, answer).result(now)
    assert (first.reason, first.failures, first.last, first.ended) == (Reason.UNREACHABLE, 7, 60, now)
    second = created(*outage, answer, answer).result(now + 10)
    assert (second.reason, second.failures, second.since, second.ended) == (answer, 2, now, 0)


@pytest.mark.parametrize(("gap", "reason"), [(10, Reason.LATE), (30, Reason.TIMEOUT)])
def test_one_new_reason_outweighs_the_old_ones_only_if_they_are_long_ago(gap, reason):
    history = CheckHistory(CHECK)
    for now in range(4):
        history.add(Observation(0, Reason.LATE), now)
    history.add(LOST, 3 + gap)
    assert history.reason is reason


def test_failures_to_connect_and_errors_that_take_turns_restart_the_run_only_once():
    turns = [Reason.CONNECTION_REFUSED, Reason.CONNECTION_REFUSED, Reason.SERVER_ERROR] * 4
    assert created(*turns).result(110).failures == 10

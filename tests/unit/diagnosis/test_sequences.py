"""More seeds: python -m tests.simulation.sequences 2000"""

import pytest

from nodesonde.areas.apiserver.checks import Action, ApiCheck
from nodesonde.areas.dns.checks import DnsCheck, NameKind, Style
from nodesonde.core import pace
from nodesonde.core.checks import VIP
from nodesonde.core.facts import Facts, Suspicion
from nodesonde.core.observations import Reason
from nodesonde.core.summary import Notice, Result, Summary, Topic
from nodesonde.diagnosis.engine import diagnose
from tests.simulation.cluster import simulate
from tests.simulation.incidents import INCIDENTS, at
from tests.simulation.sequences import draw, wrong_names
from tests.simulation.world import Fault, Shape


@pytest.mark.parametrize("seed", [307, 342, 371])
def test_what_is_left_of_one_fault_gets_no_name_of_its_own_while_the_next_sets_in(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [403, 483])
def test_an_earlier_fault_at_a_nodes_own_replica_does_not_move_the_blame_for_a_filter_to_the_replicas(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_a_suspicion_beside_another_fault_does_not_fire_once_most_of_its_checks_pass_again():
    assert wrong_names(draw(173), 30173) == {}


def test_failures_between_two_spells_of_a_suspected_fault_are_not_called_unexplained():
    assert wrong_names(draw(267), 267) == {}


@pytest.mark.parametrize("seed", [460, 664])
def test_a_loss_by_size_that_flaps_or_changes_is_not_blamed_on_the_names(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [681, 21604])
def test_the_errors_of_a_broken_replica_are_not_blamed_on_a_search_domain(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_the_late_answers_that_a_replica_once_gave_do_not_move_the_blame_for_a_filter_to_the_other_replica():
    assert wrong_names(draw(654), 654) == {}


def test_a_proxy_that_flaps_is_not_blamed_on_the_api_server():
    assert wrong_names(draw(656), 656) == {}


def test_a_port_that_is_still_blocked_when_a_cut_ends_is_reported_at_once():
    assert wrong_names(draw(102), 102) == {}


def test_what_passed_in_a_pause_of_a_filter_does_not_make_it_a_loss_by_size():
    assert wrong_names(draw(851), 851) == {}


@pytest.mark.parametrize("seed", [858, 1074])
def test_one_replica_is_not_blamed_while_the_other_begins_to_fail_alike(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_the_packets_that_passed_between_two_cuts_do_not_turn_one_path_into_a_lossy_one():
    assert wrong_names(draw(873), 873) == {}


@pytest.mark.parametrize("seed", [1214, 1783])
def test_a_name_does_not_prove_itself_while_its_checks_pause(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [1219, 1228, 1431, 1941])
def test_a_name_that_comes_back_with_a_flapping_fault_waits_again(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [173, 663])
def test_a_name_that_was_long_in_doubt_must_still_fit_the_latest_results(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [2055, 3260, 11020])
def test_a_name_does_not_sit_out_its_wait_after_the_fault_has_ended(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [2859, 3549, 4784])
def test_a_name_that_paused_before_it_fired_must_prove_itself(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_a_fault_that_was_only_suspected_holds_back_the_next_name_too():
    assert wrong_names(draw(3831), 3831) == {}


def test_a_replica_that_has_recovered_does_not_make_its_callers_look_cut_off():
    assert wrong_names(draw(10218), 10218) == {}


@pytest.mark.parametrize("seed", [11260, 11642, 13230])
def test_a_slow_replica_is_not_called_unreachable_before_a_query_has_waited_for_it(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_a_nodes_loss_is_not_pinned_on_one_path_while_the_third_nodes_agent_restarts():
    assert wrong_names(draw(15032), 15032) == {}


def test_late_answers_do_not_hide_a_blocked_port_for_long_after_they_turned_into_timeouts():
    assert wrong_names(draw(20110), 20110) == {}


def test_a_path_to_an_isolated_node_is_not_cited_as_one_that_works():
    assert wrong_names(draw(21527), 21527) == {}


def test_the_spells_of_a_slow_replica_do_not_add_up_to_the_wait_for_an_unreachable_one():
    assert wrong_names(draw(21816), 21816) == {}


def test_the_greetings_that_passed_during_a_loss_do_not_hide_the_cut_that_follows():
    assert wrong_names(draw(20704), 20704) == {}


def test_timeouts_after_a_blocked_port_are_not_taken_for_a_replicas_own_error():
    assert wrong_names(draw(1637), 1637) == {}


@pytest.mark.parametrize("seed", [1903, 61959])
def test_a_loss_that_turns_into_a_cut_is_no_loss_of_every_packet(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [62211, 63281])
def test_a_name_that_fits_for_a_few_seconds_after_other_names_does_not_fire(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_a_loss_by_size_that_was_only_suspected_so_far_is_not_blamed_on_a_name():
    assert wrong_names(draw(65274), 65274) == {}


def test_a_loss_by_size_in_both_ip_families_is_no_outage_of_dns():
    assert wrong_names(draw(66152), 66152) == {}


def test_a_filter_for_all_of_tcp_that_comes_and_goes_is_not_blamed_on_each_port():
    assert wrong_names(draw(61241), 61241) == {}


@pytest.mark.parametrize("seed", [23313, 42580])
def test_a_filter_that_flaps_on_one_node_is_not_blamed_on_the_replicas(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [22670, 23256, 23826])
def test_a_fault_of_dns_is_not_misnamed_by_what_an_earlier_one_left_behind(seed):
    assert wrong_names(draw(seed), seed) == {}


def test_a_name_does_not_sit_out_its_wait_while_an_agents_heartbeat_is_overdue():
    assert wrong_names(draw(23473), 23473) == {}


def test_a_name_that_fires_for_the_same_failures_lengthens_the_wait_of_the_next():
    assert wrong_names(draw(22643), 22643) == {}


def test_a_suspicion_that_has_come_back_holds_back_its_rival():
    assert wrong_names(draw(42399), 42399) == {}


def test_the_bursts_that_passed_between_the_spells_of_a_broken_overlay_do_not_make_it_a_loss():
    assert wrong_names(draw(45828), 45828) == {}


@pytest.mark.parametrize("seed", [1526, 1615])
def test_a_fault_that_begins_as_another_ends_is_never_called_healthy(seed):
    assert wrong_names(draw(seed), seed) == {}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_replica_that_refuses_just_after_its_node_was_cut_off_is_named_without_the_extra_wait(seed):
    refusing = INCIDENTS["replica REFUSED"]

    async def story(cluster):
        with cluster.suffering(Fault(lambda packet: at(packet, cluster.world.replicas["coredns-0"]))):
            await cluster.watch(60)
        await cluster.watch(4)
        with cluster.suffering(refusing.fault(cluster.world)):
            await cluster.watch(36)
        return [finding.name for finding in cluster.history[-1][1]]

    assert simulate(Shape(), seed, story) == [refusing.finding]


def firing(*results, **known):
    return [one.name for one in diagnose([Summary("n2", 998, results=results)], Facts(1000, **known)).findings]


WRITES = Result(ApiCheck(Action.PUBLISH), 9, 9, Reason.TIMEOUT, since=900, last=995)
UNEXPLAINED = "unexplained_failures node/n2"


OTHER = "api_server_unreachable node/n2"


def pending_since(at):
    return {UNEXPLAINED: Suspicion(at, at)}


@pytest.mark.parametrize("how", ["suspicions", "ended", "shown"])
def test_failures_that_had_another_name_get_a_new_one_after_half_a_minute(how):
    def after(other, last_seen, suspected_at):
        known = {"suspicions": {}, how: {other: Suspicion(880, last_seen, False) if how == "suspicions" else last_seen}}
        known["suspicions"] |= pending_since(suspected_at)
        return firing(WRITES, **known)

    assert after(OTHER, 960, 980) == []
    assert after(OTHER, 960, 970) == [], "its summary shows no failure in the last seconds of the wait"
    assert after(OTHER, 960, 969) == [UNEXPLAINED]
    assert after(OTHER, 890, 980) == [UNEXPLAINED]
    assert after("pod_crash_looping deployment/shop/api", 960, 980) == [UNEXPLAINED]


def test_a_name_that_paused_must_last_half_a_minute_unless_it_has_fired_before():
    paused = {UNEXPLAINED: Suspicion(950, 980)}
    assert firing(WRITES, suspicions=paused) == []
    assert firing(WRITES, suspicions=paused, ended={UNEXPLAINED: 890}) == [UNEXPLAINED]
    assert firing(WRITES, suspicions={UNEXPLAINED: Suspicion(950, 969)}) == [UNEXPLAINED]
    assert firing(WRITES, suspicions={UNEXPLAINED: Suspicion(976, 980)}) == [UNEXPLAINED]


@pytest.mark.parametrize(("other_first_at", "expected"), [(890, []), (905, [UNEXPLAINED])])
def test_a_suspicion_holds_back_a_name_if_it_is_older_than_that_names_failures(other_first_at, expected):
    known = pending_since(945) | {OTHER: Suspicion(other_first_at, 945, False)}
    summary = Summary("n2", 965, results=(WRITES._replace(last=964),))
    assert [one.name for one in diagnose([summary], Facts(965, suspicions=known)).findings] == expected


def test_two_suspicions_that_keep_taking_turns_silence_each_other_for_two_minutes_at_most():
    def first_suspected_at(at):
        return firing(WRITES, suspicions={UNEXPLAINED: Suspicion(at, 998), OTHER: Suspicion(at, 998, False)})

    assert (first_suspected_at(900), first_suspected_at(880)) == ([], [UNEXPLAINED])


def test_a_name_waits_for_four_minutes_at_most_if_its_failures_have_fired_under_another():
    def first_suspected_at(at):
        return firing(WRITES, suspicions={UNEXPLAINED: Suspicion(at, 990)}, ended={OTHER: 960})

    assert (first_suspected_at(770), first_suspected_at(760)) == ([], [UNEXPLAINED])


def test_only_a_coordinator_waits_to_see_a_new_finding_again():
    for too_new in ({}, pending_since(998)):
        assert firing(WRITES, suspicions=too_new) == [UNEXPLAINED]
        assert firing(WRITES, suspicions=too_new, keeps_suspicions=True) == []
    assert firing(WRITES, suspicions=pending_since(996), keeps_suspicions=True) == [UNEXPLAINED]


def test_a_finding_that_rests_on_old_failures_alone_waits_for_a_new_one_and_for_four_minutes_at_most():
    check = DnsCheck(VIP, "kubernetes.default.svc.cluster.local", NameKind.CLUSTER_IP, Style.PERSISTENT, "A")
    old = Result(check, 20, 20, Reason.MALFORMED, since=800, last=970)
    assert firing(old, suspicions=pending_since(900)) == []
    assert firing(old._replace(last=990), suspicions=pending_since(900)) == [UNEXPLAINED]
    assert firing(old, suspicions=pending_since(761)) == []
    assert firing(old, suspicions=pending_since(760)) == [UNEXPLAINED]


@pytest.mark.parametrize(("latest", "set_aside"), [(1018, 2), (1022, 0)])
def test_a_fault_right_after_an_outage_of_dns_is_set_aside_on_every_node_or_on_none(latest, set_aside):
    check = DnsCheck(VIP, "kubernetes.default.svc.cluster.local", NameKind.CLUSTER_IP, Style.OTHER_TYPE, "AAAA")
    back = (Notice(Topic.NO_REPLICAS, "kube-system/kube-dns", pace.OVER, 1000),)
    summaries = [
        Summary(node, last, results=(Result(check, 5, 5, Reason.TIMEOUT, since=1003, last=last),), notices=back)
        for node, last in (("n1", 1016), ("n2", latest))
    ]
    assert sum(len(one.explains) for one in diagnose(summaries, Facts(1024)).set_aside) == set_aside

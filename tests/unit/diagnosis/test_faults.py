"""More seeds, for every mechanism: python -m tests.simulation.trial 10"""

import asyncio
from dataclasses import replace

import pytest

from nodesonde.areas.dns.checks import DnsCheck, Style
from nodesonde.areas.dns.probes.answers import Answer
from nodesonde.core.causes import Cause, Severity
from nodesonde.core.observations import Reason
from tests.simulation.cluster import simulate
from tests.simulation.incidents import INCIDENTS, at, chance, crossing, is_query
from tests.simulation.steady import steady_findings
from tests.simulation.trial import attempt, suffer
from tests.simulation.world import API, Fault, Shape

# These take longer than the steady mode looks, or need the watches, writes and connections that it leaves out.
ONLY_IN_TIME = ["replica stale", "no replicas", "no endpoints", "API dropped on one node", "API rejected everywhere"]
ONLY_IN_TIME += ["agent deleted"]
IN_TIME = ["name 9 in 10", "size up to 56", "replica dropped", "replica 3 s", "port 53 dropped", "upstream silent"]
IN_TIME += ["every Service dropped", "isolated from the API too", "overlay", "one way rejected", "loss 1 in 5", "zones"]


def alarms(findings):
    return {f"{finding.cause} {finding.subject}" for finding in findings if finding.severity is not Severity.INFO}


@pytest.mark.parametrize("name", ONLY_IN_TIME + IN_TIME)
def test_a_fault_is_named_in_time_and_nothing_else_is_while_it_sets_in_or_clears(name):
    assert attempt(name, 0, held=10)[1] == []


@pytest.mark.parametrize(("name", "seed"), [("name on one node", 2), ("size up to 70", 0)])
def test_controls_that_are_late_or_start_afresh_neither_rename_a_fault_nor_take_it_back(name, seed):
    assert attempt(name, seed, held=30)[1] == []


@pytest.mark.parametrize("seed", [8, 10, 12])
def test_losing_half_of_the_short_queries_is_blamed_neither_on_their_names_nor_on_the_upstream(seed):
    assert attempt("size up to 56 half", seed, held=30)[1] == []


@pytest.mark.parametrize("name", [name for name in INCIDENTS if name not in ONLY_IN_TIME])
def test_every_mechanism_is_blamed_on_the_right_part(name):
    incident = INCIDENTS[name]
    assert alarms(steady_findings(incident.shape, name, incident.fault)) == {incident.finding}


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("lost", "finding"),
    [
        (lambda packet: packet.source == "n2", "dns_blocked node/n2"),
        (lambda packet: packet.query.replica == "coredns-0", "dns_server_unreachable pod/kube-system/coredns-0"),
    ],
)
def test_half_of_one_nodes_queries_and_half_of_one_replicas_are_told_apart(lost, finding, seed):
    fault = Fault(lambda packet: is_query(packet) and lost(packet) and chance(0.5))
    assert alarms(steady_findings(Shape(4), seed, lambda _: fault)) == {finding}


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("replica dropped", Shape(2)),
        ("name 9 in 10", Shape(2, 1)),
        ("size up to 56", Shape(12, 3, 2, dual_stack=True)),
        ("loss 1 in 5", Shape(20, 4, 4)),
        ("zones", Shape(24, 3, 3)),
        ("port 53 dropped", Shape(30, 20, 3)),
        ("isolated", Shape(120, 20, 4)),
        ("port 53 dropped", Shape(500, 2, 3)),
        ("overlay", Shape(500, 2, 3)),
    ],
)
def test_the_blame_does_not_depend_on_the_shape_of_the_cluster(name, shape):
    assert alarms(steady_findings(shape, name, INCIDENTS[name].fault)) == {INCIDENTS[name].finding}


@pytest.mark.parametrize(
    "names",
    [
        ("replica SERVFAIL", "port dropped"),
        ("name 9 in 10", "one way dropped"),
        ("name 9 in 10", "replica dropped"),
        ("size up to 56", "MTU"),
        ("isolated", "port dropped"),
        ("isolated", "TCP 53 dropped"),
        ("overlay", "upstream SERVFAIL"),
        ("loss 1 in 5", "port 53 dropped"),
        ("replica 300 ms", "DNS Service dropped"),
        ("AAAA lost", "wildcard"),
    ],
    ids=" + ".join,
)
def test_two_unrelated_faults_give_exactly_two_findings(names):
    found = steady_findings(Shape(4, hosts=("n1", "n4")), 1, *(INCIDENTS[name].fault for name in names))
    assert alarms(found) == {INCIDENTS[name].finding for name in names}


@pytest.mark.parametrize(
    "names",
    [
        ("name 9 in 10", "port 53 dropped"),
        ("replica 300 ms", "port 53 dropped"),
        ("replica dropped", "isolated"),
        ("replica SERVFAIL", "isolated"),
        ("isolated", "impostor"),
        ("MTU", "loss 1 in 5"),
    ],
    ids=" + ".join,
)
def test_on_three_nodes_a_fault_that_takes_anothers_control_neither_hides_nor_widens_it(names):
    found = steady_findings(Shape(hosts=("n1", "n3")), 1, *(INCIDENTS[name].fault for name in names))
    assert alarms(found) == {INCIDENTS[name].finding for name in names}


def test_an_isolated_node_is_named_when_a_second_fault_takes_the_last_pod_path():
    found = steady_findings(Shape(), 1, INCIDENTS["isolated"].fault, INCIDENTS["overlay"].fault)
    assert alarms(found) == {"node_isolated node/n3", "path_blocked path/n1/n2"}


def test_a_replica_that_is_added_beside_a_dead_one_does_not_make_the_service_address_look_broken():
    async def story(cluster):
        with cluster.suffering(INCIDENTS["replica dropped"].fault(cluster.world)):
            await cluster.watch(90)
            cluster.world.replicas["coredns-1"] = cluster.world.ready_replicas["coredns-1"] = "n2"
            cluster.changed()
            return [found for _, found in await cluster.watch(40)]

    looks = simulate(Shape(hosts=("n1",)), 1, story)
    assert looks[-1] == {INCIDENTS["replica dropped"].finding}
    assert not any("service_proxy_broken" in finding for found in looks for finding in found)


def test_a_fault_right_after_the_repair_of_another_is_not_taken_for_it():
    async def story(cluster):
        first = await suffer(cluster, INCIDENTS["overlay"], afterwards=16)
        return first[1] + (await suffer(cluster, INCIDENTS["port 53 dropped"]))[1]

    assert simulate(Shape(hosts=("n1", "n3")), 1, story) == []


@pytest.mark.parametrize(
    "names",
    [
        ("isolated", "overlay", "one way dropped", "MTU", "loss 1 in 5"),
        ("name 9 in 10", "size up to 56", "name 9 in 10"),
        ("isolated", "MTU"),
        ("loss 1 in 5", "one way dropped"),
        ("loss 1 in 5", "no replicas", "DNS Service dropped"),
        ("port 53 dropped", "DNS Service dropped", "replica 300 ms", "replica SERVFAIL", "upstream silent", "wildcard"),
    ],
)
@pytest.mark.parametrize("hosts", [("n1", "n2"), ("n2", "n3")])
def test_each_fault_that_begins_as_soon_as_the_last_has_cleared_gets_only_its_own_name(names, hosts):
    async def story(cluster):
        problems = []
        for name in names:
            problems += (await suffer(cluster, INCIDENTS[name], held=2, afterwards=0))[1]
            for _ in range(30):
                ((_, found),) = await cluster.watch(2)
                problems += found - {INCIDENTS[name].finding}
                if not found:
                    break
        return problems

    assert simulate(Shape(hosts=hosts), 1, story) == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("worse", ["loss 9 in 10", "one way dropped"])
def test_loss_that_gets_worse_keeps_its_finding_unless_it_becomes_a_cut(worse, seed):
    async def story(cluster):
        with cluster.suffering(INCIDENTS["loss 1 in 5"].fault(cluster.world)):
            await cluster.watch(90)
        with cluster.suffering(INCIDENTS[worse].fault(cluster.world)):
            return [found for _, found in await cluster.watch(90)]

    looks = simulate(Shape(hosts=("n1", "n2")), seed, story)
    assert looks[-10:] == [{INCIDENTS[worse].finding}] * 10
    assert all(looks) or worse == "one way dropped"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("others_follow", "subject"), [(True, "node/n3"), (False, "path/n3/n1")])
def test_loss_on_one_path_is_blamed_on_it_only_once_its_nodes_other_paths_have_had_time(others_follow, subject, seed):
    def loss(*paths):
        def drops(p):
            return p.overlay and p.reply and not p.query and (p.target, p.source) in paths and chance(0.3)

        return Fault(drops)

    async def story(cluster):
        with cluster.suffering(loss(("n3", "n1"))):
            looks = await cluster.watch(26)
            with cluster.suffering(loss(("n3", "n2"), ("n1", "n3"), ("n2", "n3")) if others_follow else loss()):
                looks += await cluster.watch(40)
        return set().union(*(found for _, found in looks))

    assert simulate(Shape(), seed, story) == {f"packet_loss {subject}"}


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_whose_comparisons_were_only_just_repaired_is_not_called_unexplained(seed):
    outage, lost = INCIDENTS["no replicas"], INCIDENTS["AAAA lost"]

    def begun_earlier(summary):
        """A query that was on its way at the repair dates its run of failures from before it."""
        results = (one._replace(since=one.since - 3) if one.failing else one for one in summary.results)
        return replace(summary, results=tuple(results))

    async def story(cluster):
        with cluster.suffering(outage.fault(cluster.world)):
            await cluster.watch(28)
        with cluster.suffering(lost.fault(cluster.world)):
            await cluster.watch(54)
            held, looks = {node: begun_earlier(summary) for node, (summary, *_) in cluster.leases.items()}, []
            for _ in range(10):
                await asyncio.sleep(1)
                cluster.leases = {node: [summary] for node, summary in held.items()}
                looks.append(alarms(cluster.diagnose().findings))
        return set().union(*looks)

    assert simulate(Shape(), seed, story) == {lost.finding}


def test_a_replica_that_comes_back_elsewhere_under_its_name_takes_the_size_controls_with_it():
    async def story(cluster):
        with cluster.suffering(INCIDENTS["size up to 56"].fault(cluster.world)):
            await cluster.watch(30)
            cluster.world.replicas["coredns-0"] = cluster.world.ready_replicas["coredns-0"] = "n3"
            cluster.changed()
            return (await cluster.watch(40))[-1][1]

    assert simulate(Shape(hosts=("n1", "n2")), 1, story) == {INCIDENTS["size up to 56"].finding}


def test_agents_that_restart_vouch_for_no_replica_that_they_have_not_measured():
    name = "replica dropped"

    async def story(cluster):
        with cluster.suffering(INCIDENTS[name].fault(cluster.world)):
            looks = await cluster.watch(40)
            for node in ("n2", "n3", "n1"):
                cluster.stop(node)
                looks += await cluster.watch(2)
                cluster.start(node)
                looks += await cluster.watch(2)
            looks += await cluster.watch(34)
        return set().union(*(found for _, found in looks)), looks[-1][1]

    for seed in range(3):
        assert simulate(Shape(hosts=("n1", "n2")), seed, story) == ({INCIDENTS[name].finding},) * 2


@pytest.mark.parametrize(("seed", "later"), [(2, 30), (5, 40)])
def test_a_stale_replicas_first_answers_are_not_blamed_on_the_name_while_another_fault_takes_the_repeats(seed, later):
    stale, wildcard = INCIDENTS["replica stale"], INCIDENTS["wildcard"]

    async def story(cluster):
        with cluster.suffering(stale.fault(cluster.world)):
            looks = await cluster.watch(later)
            with cluster.suffering(wildcard.fault(cluster.world)):
                cluster.stop("n3")
                looks += await cluster.watch(4)
                cluster.start("n3")
                looks += await cluster.watch(110 - later)
        return set().union(*(found for _, found in looks))

    assert simulate(Shape(), seed, story) == {stale.finding, wildcard.finding}


def test_a_late_replica_is_not_called_silent_before_the_query_that_waits_longer_is_back():
    async def story(cluster):
        with cluster.suffering(INCIDENTS["replica 3 s"].fault(cluster.world)):
            await cluster.watch(30)
        for node, (summary, *_) in cluster.leases.items():
            hasty = tuple(result for result in summary.of(DnsCheck) if result.check.style is not Style.PATIENT)
            cluster.leases[node] = [replace(summary, results=hasty)]
        return cluster.diagnose()

    diagnosis = simulate(Shape(), 1, story)
    assert diagnosis.findings == ()
    assert [finding.cause for finding in diagnosis.pending] == [Cause.DNS_SERVER_UNREACHABLE]


def test_with_two_nodes_a_cut_is_pinned_on_neither():
    (finding,) = steady_findings(Shape(2), 1, lambda _: Fault(lambda packet: at(packet, "n2")))
    assert (finding.cause, str(finding.subject)) == (Cause.PATH_BLOCKED, "path/n1/n2")
    assert "cannot be pinned on either" in " ".join(finding.evidence)


def test_node_addresses_that_never_answered_are_only_noted():
    async def story(cluster):
        with cluster.suffering(Fault(lambda packet: crossing(packet) and not packet.overlay and packet.target != API)):
            for node in cluster.world.nodes:
                cluster.stop(node)
                cluster.start(node)
            await cluster.watch(60)
        return {(finding.cause, finding.severity) for _, found in cluster.history for finding in found}

    assert simulate(Shape(), 1, story) == {(Cause.HOST_PATH_CLOSED, Severity.INFO)}


def test_failures_that_fit_no_cause_are_reported():
    def answers(query, answer):
        return Answer(0.001, Reason.MALFORMED) if query.socket == "kept" else answer

    assert alarms(steady_findings(Shape(), 1, lambda _: Fault(answers=answers))) == {"unexplained_failures cluster"}


@pytest.mark.parametrize(("name", "within"), [("replica dropped", 18), ("replica SERVFAIL", 16), ("overlay", 16)])
def test_a_fault_that_every_agent_reports_is_named_without_further_waiting(name, within):
    async def story(cluster):
        with cluster.suffering(INCIDENTS[name].fault(cluster.world)):
            return (await cluster.watch(within))[-1][1]

    assert simulate(Shape(), 1, story) == {INCIDENTS[name].finding}

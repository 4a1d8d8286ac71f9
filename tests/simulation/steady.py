"""A large cluster some time into a fault. Real plans, tallies and summaries, with no scheduling between them."""

import asyncio
from unittest.mock import patch

from nodesonde.agent.tally import Tally
from nodesonde.model.checks import ApiCheck
from nodesonde.model.observations import Observation, Reason
from nodesonde.model.summary_format import decode, encode
from tests.simulation import clock
from tests.simulation.cluster import Cluster, ModelAgent, in_virtual_time
from tests.simulation.probes import HERE


class _Rounds:
    """Stands for the scheduler. A check that has passed three times is left alone."""

    def __init__(self, *_):
        self._areas = {}
        self._made = {}

    def plan(self, area, jobs):
        old = self._areas.get(area, {})
        wanted = (job for job in jobs if not isinstance(job.check, ApiCheck))
        self._areas[area] = {j.check: (j, old[j.check][1] if j.check in old else Tally(j.check)) for j in wanted}

    def tallies(self, area):
        return [tally for _, tally in self._areas.get(area, {}).values()]

    def pass_all(self):
        for area in self._areas:
            for tally in self.tallies(area):
                tally.add(Observation(0.001), clock.now())

    async def attempt_all(self, *, first):
        for area in self._areas.values():
            troubled = first or any(tally.open for _, tally in area.values())
            for check, (job, tally) in area.items() if troubled else ():
                if tally.open or self._made.get(check, 0) < 3:
                    self._made[check] = self._made.get(check, 0) + 1
                    seen = await job.attempt(tally.open)
                    slow = seen.reason is None and seen.seconds > job.slow_after
                    tally.add(seen._replace(reason=Reason.SLOW) if slow else seen, clock.now())


def steady_findings(shape, seed, *faults):
    """The findings a minute into these faults, each a function of the world."""

    async def work():
        cluster = Cluster(shape)
        agents, tasks = [ModelAgent(cluster, node) for node in cluster.world.nodes], []
        for agent in agents:
            agent.instant = True
            agent._retarget()
            tasks.append(asyncio.create_task(agent._paths.run()))
        await asyncio.sleep(1)
        for agent in agents:
            agent._scheduler.pass_all()
        await asyncio.sleep(60)
        cluster.world.faults += [fault(cluster.world) for fault in faults]
        for turn in range(8):
            for agent in agents:
                HERE.set(agent)
                await agent._scheduler.attempt_all(first=turn == 0)
                agent._dns.review()
            await asyncio.sleep(8)
        cluster.leases = {agent.node: [decode(encode(agent._summarise()))] for agent in agents}
        return cluster.diagnose().findings

    with patch("nodesonde.agent.main.Scheduler", _Rounds):
        return in_virtual_time(seed, work)

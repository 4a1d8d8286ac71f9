"""Holds a run to what an incident prescribes. `python -m tests.simulation.trial SEEDS [WORD...]` tries more seeds."""

import sys

from tests.simulation.cluster import simulate
from tests.simulation.incidents import INCIDENTS

CLEARS_WITHIN = 60


async def suffer(cluster, *incidents, held=20, afterwards=CLEARS_WITHIN + 10):
    """Gives the seconds until all were named, and everything that was wrong."""
    wanted, within = {incident.finding for incident in incidents}, max(incident.within for incident in incidents)
    faults, during = [incident.fault(cluster.world) for incident in incidents], []
    with cluster.suffering(*faults):
        while len(during) * 2 < within and not (during and during[-1] >= wanted):
            during += [found for _, found in await cluster.watch(2)]
        took = len(during) * 2
        during += [found for _, found in await cluster.watch(held)]
    after = [found for _, found in await cluster.watch(afterwards)]
    problems = [] if during[took // 2 - 1] >= wanted else [f"not named within {within} s"]
    for phase, looks in (("during", during), ("after", after)):
        for other in sorted(set().union(*looks) - wanted):
            when = [2 * index + 2 for index, found in enumerate(looks) if other in found]
            problems.append(f"{other} {phase} {when[0]}-{when[-1]} s")
    for finding in wanted:
        shown = "".join("#" if finding in found else "." for found in during + after)
        if "." in shown.strip(".") or ("#" in shown[: len(during)] and shown[len(during) - 1] == "."):
            problems.append(f"flaps {shown[: len(during)]}|{shown[len(during) :]}")
        if "#" in shown[len(during) + CLEARS_WITHIN // 2 :]:
            problems.append("lingers")
    return took, problems


def attempt(name, seed, **how):
    """Odd seeds get a fourth node."""
    incident = INCIDENTS[name]
    shape = incident.shape._replace(nodes=max(incident.shape.nodes, 3 + seed % 2))

    async def story(cluster):
        took, problems = await suffer(cluster, incident, **how)
        return took, [f"{problem} (replicas on {list(cluster.world.replicas.values())})" for problem in problems]

    return simulate(shape, f"{name} {seed}", story)


if __name__ == "__main__":
    first, _, last = sys.argv[1].rpartition("-")
    for name in (name for name in INCIDENTS if any(word in name for word in sys.argv[2:] or [""])):
        runs = {seed: attempt(name, seed, held=50) for seed in range(int(first or 0), int(last))}
        print(f"{name}: named in", *(took for took, _ in runs.values()), flush=True)
        for seed, (_, problems) in runs.items():
            print(*(f"    seed {seed}: {problem}\n" for problem in problems), sep="", end="")

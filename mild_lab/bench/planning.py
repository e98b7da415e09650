"""How long the controller takes to work out a reroute."""

import random
import time
from collections.abc import Callable
from statistics import median

from mild_lab.bench.sites import Ground
from mild_lab.errors import LabError
from mild_lab.faults import Fault
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.remediation.advisor import advise

_LOSS = Fault("link_loss", size=2, ramp=0)
_MAX_STEPS = 60


def time_planning(ground: Ground, seeds: range) -> dict[str, dict[str, float]]:
    """`plan` finds and checks the detours. `suggestion` is all that its step takes beyond a quiet one."""
    times = [_time_once(ground, random.Random(seed)) for seed in seeds]
    return {
        f"{part}_ms": {"median": round(median(own), 1), "most": round(max(own), 1)}
        for part, own in zip(("plan", "suggestion"), zip(*times, strict=True), strict=True)
    }


def _time_once(ground: Ground, chance: random.Random) -> tuple[float, float]:
    site = ground.site(chance, detour=True)
    settings = site.settings(mode="propose", forecast=False)
    simulation = Simulation(World(site.layout, chance.getrandbits(64)), settings)
    simulation.world.inject(_LOSS)
    assurance = simulation.assurance
    steps: list[float] = []
    while not assurance.desk.live:
        if len(steps) == _MAX_STEPS:
            raise LabError(f"nothing was suggested within {_MAX_STEPS} steps of the fault")
        steps.append(_milliseconds(simulation.step))
    (suggestion,) = assurance.desk.live.values()
    incident, situation = assurance.incidents.open[suggestion.incident_id or 0], assurance.situation()
    plan = _milliseconds(lambda: advise(incident, incident.cause, situation, settings.policy, [], []))
    return plan, steps[-1] - min(steps)


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)

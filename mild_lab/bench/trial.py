"""One arm against one episode, in the simulator or in the lab."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol

from mild_lab.bench.arms import Arm
from mild_lab.bench.scenarios import Episode
from mild_lab.faults import Fault
from mild_lab.injector import Injector
from mild_lab.labels import Goal, Row
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Remediation, Stage, Verdict

APPROVAL_STEPS = 5
_MAX_REMEDIATIONS = 1000
_NO_HISTORY = {"retention": "0s"}


class Rig(Protocol):
    @property
    def faults(self) -> Injector | World: ...

    def step(self) -> Row:
        """Waits for the controller's next step, and gives its KPIs."""

    def start(self, faults: Iterable[Fault], cut: str | None) -> None: ...

    def suggestions(self) -> list[int]: ...

    def approve(self, number: int) -> None:
        """A refusal is not an error: the controller suggests again if it has cause."""

    def remediations(self) -> list[Remediation]: ...

    def incident_count(self) -> int: ...

    def limited_bits(self) -> float:
        """What meters have dropped."""


@dataclass(frozen=True)
class Trial:
    violated: dict[str, list[int]]
    """For each intent, the steps since the onset in which it was in violation."""
    actions: list[tuple[str, int]]
    """Each approved action, and the step since the onset."""
    judged_harmful: int
    """By the controller's own verdict."""
    limited_mbit: float

    @property
    def violation_steps(self) -> list[int]:
        """Those in which any intent was in violation."""
        return sorted({step for steps in self.violated.values() for step in steps})

    def until(self, step: int) -> "Trial":
        violated = {name: [each for each in steps if each <= step] for name, steps in self.violated.items()}
        return replace(self, violated=violated)


def play(rig: Rig, episode: Episode, arm: Arm) -> Trial:
    rows: dict[int, Row] = {}
    first_seen: dict[int, int] = {}
    approved_at: dict[int, int] = {}
    for step in range(1 - episode.onset, episode.steps + 1):
        row = rig.step()
        if step > 0:
            rows[step] = row
        elif step == 0:
            rig.start(episode.faults, episode.cut)
        for number in rig.suggestions() if arm.acts else ():
            if step - first_seen.setdefault(number, step) >= APPROVAL_STEPS:
                rig.approve(number)
                approved_at[number] = step
    taken = [each for each in reversed(rig.remediations()) if each.approved_at]
    # Every arm is held to the site's own objectives, whatever it was told to act on.
    return Trial(
        violated={name: violations(goal, rows) for name, goal in episode.site.goals.items()},
        actions=[(each.action.value, approved_at[each.id]) for each in taken],
        judged_harmful=sum(each.verdict is Verdict.HARMED for each in taken),
        limited_mbit=rig.limited_bits() / 1e6,
    )


def violations(goal: Goal, rows: Mapping[int, Row]) -> list[int]:
    """Every step of each run of breaches that is long enough to be a failure. No value is a breach too."""
    runs = (list(run) for met, run in groupby(rows, lambda step: goal.met(rows[step])) if not met)
    return [step for run in runs if len(run) >= goal.breach_steps for step in run]


class SimulatedRig:
    def __init__(self, episode: Episode, arm: Arm) -> None:
        site = episode.site
        self.faults = self._world = World(site.layout, episode.luck, site.demand)
        self._world.set_background(*episode.background)
        settings = replace(
            site.settings(**arm.config(site.config), learning=_NO_HISTORY), bundle=arm.bundle()
        )
        derived = {name: trend.follower() for name, trend in arm.trends(site.config).items()}
        self._simulation = Simulation(self._world, settings, derived)
        self.assurance = self._simulation.assurance

    def step(self) -> Row:
        self._simulation.step()
        return self._world.kpis

    def start(self, faults: Iterable[Fault], cut: str | None) -> None:
        for fault in faults:
            self._world.inject(fault)
        if cut:
            self._simulation.set_up(self._world.layout.endpoint(cut), False)

    def suggestions(self) -> list[int]:
        return [each.id for each in self.assurance.desk.live.values() if each.state is Stage.SUGGESTED]

    def approve(self, number: int) -> None:
        with suppress(Refused):
            self.assurance.desk.approve(number, "benchmark")

    def remediations(self) -> list[Remediation]:
        return self.assurance.store.remediations(None, None, _MAX_REMEDIATIONS)

    def incident_count(self) -> int:
        return self.assurance.store.last_incident_id()

    def limited_bits(self) -> float:
        return sum(stream.metered for stream in self._world.network.streams)


def simulate(episode: Episode, arm: Arm) -> Trial:
    return play(SimulatedRig(episode, arm), episode, arm)

"""Episodes that do what their scenario says, and the judgement of an arm's actions in them."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from mild_lab.bench.arms import Arm
from mild_lab.bench.scenarios import SCENARIOS, STEPS_AFTER, STEPS_TO_BREACH, Episode, draw_episode
from mild_lab.bench.sites import Ground
from mild_lab.bench.trial import Trial, simulate
from mild_runtime.errors import InputError

NOISE_STEPS = 5
"""Two runs of one episode differ by up to about this much violation without any action."""
_MAX_DRAWS = 60


@dataclass(frozen=True)
class Outcome:
    violation_s: int
    actions: int
    needless: int
    harmful: int
    limited_mbit: float


class Case(NamedTuple):
    scenario: str
    episode: Episode
    untouched: Trial
    """What happens in the simulator when nothing is done."""


def draw_case(
    ground: Ground, scenario_name: str, seed: str, run: Callable[[Episode, Arm], Trial] = simulate
) -> Case:
    """No acting arm has a say in the draw."""
    scenario, chance = SCENARIOS[scenario_name], random.Random(f"{seed}/{scenario_name}")
    for _ in range(_MAX_DRAWS):
        episode = draw_episode(scenario, ground, chance)
        untouched = run(episode, Arm("none"))
        breach = min(untouched.violation_steps, default=None)
        if episode.cut or (scenario.benign and breach is None):
            return Case(scenario_name, episode, untouched)
        if not scenario.benign and breach is not None and STEPS_TO_BREACH[0] <= breach <= STEPS_TO_BREACH[1]:
            steps = breach + STEPS_AFTER
            return Case(scenario_name, replace(episode, steps=steps), untouched.until(steps))
    raise InputError(
        f"{_MAX_DRAWS} draws of {scenario_name} all missed its course; is the network overloaded?"
    )


def judge(trial: Trial, untouched: Trial) -> Outcome:
    """By counterfactual: against the same episode with no action. A run's actions are judged together."""
    pairs = [(len(steps), len(untouched.violated[name])) for name, steps in trial.violated.items()]
    spared = any(without - with_ > min(NOISE_STEPS, without / 2) for with_, without in pairs)
    hurt = any(with_ - without > NOISE_STEPS for with_, without in pairs)
    actions = len(trial.actions)
    return Outcome(
        violation_s=len(trial.violation_steps),
        actions=actions,
        needless=0 if spared else actions,
        harmful=actions if hurt else trial.judged_harmful,
        limited_mbit=trial.limited_mbit,
    )

"""Runs every arm against every scenario, for each of several seeds."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

from mild_lab.bench.arms import Arm
from mild_lab.bench.cases import Case, draw_case, judge
from mild_lab.bench.scenarios import Episode
from mild_lab.bench.sites import Ground
from mild_lab.bench.trial import Trial, simulate

Run = dict[str, Any]
"""One arm in one episode: its outcome, with what it takes to understand it."""


def simulated_runs(
    ground: Ground, scenarios: Sequence[str], seeds: range, arms: Sequence[Arm], pool: Executor
) -> Iterator[Run]:
    for runs in pool.map(partial(_simulate_case, ground, arms), product(seeds, scenarios)):
        yield from runs


def played_runs(
    ground: Ground,
    scenarios: Sequence[str],
    seeds: range,
    arms: Sequence[Arm],
    pool: Executor,
    play: Callable[[Episode, Arm], Trial],
) -> Iterator[Run]:
    """The simulator's episodes, each played elsewhere by every arm, the one that does nothing included."""
    cases = [(seed, _reported_case(ground, scenario, seed)) for scenario, seed in product(scenarios, seeds)]
    playing = [{arm.name: pool.submit(play, case.episode, arm) for arm in arms} for _, case in cases]
    for (seed, case), futures in zip(cases, playing, strict=True):
        yield from _runs(seed, case, {name: future.result() for name, future in futures.items()})


def _reported_case(ground: Ground, scenario: str, seed: int) -> Case:
    """Tuning draws under another name, so no number that a user gives can meet its episodes."""
    return draw_case(ground, scenario, f"reported/{seed}")


def _simulate_case(ground: Ground, arms: Sequence[Arm], place: tuple[int, str]) -> list[Run]:
    seed, scenario = place
    case = _reported_case(ground, scenario, seed)
    return _runs(
        seed, case, {arm.name: simulate(case.episode, arm) if arm.acts else case.untouched for arm in arms}
    )


def _runs(seed: int, case: Case, trials: dict[str, Trial]) -> list[Run]:
    return [
        {
            "seed": seed,
            "scenario": case.scenario,
            "arm": arm,
            **asdict(judge(trial, trials["none"])),
            "faults": [asdict(fault) for fault in case.episode.faults],
            "first_violation": min(trial.violation_steps, default=None),
            "approved": trial.actions,
        }
        for arm, trial in trials.items()
    ]

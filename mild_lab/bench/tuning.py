"""Tunes every arm over its whole grid, for the same cost, on seeds that are never reported.

Until its first action, every arm sees the run in which nothing is done. So each episode is simulated once,
and a setting is charged for that run up to the moment at which its action would have taken hold.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from mild_lab.bench.arms import KNOBS, Arm, Knobs, Trend
from mild_lab.bench.cases import Case, draw_case
from mild_lab.bench.scenarios import FIXABLE, Episode
from mild_lab.bench.sites import LabGround, lab_site
from mild_lab.bench.trial import APPROVAL_STEPS, SimulatedRig, Trial, play
from mild_lab.labels import Row
from mild_runtime.forecast.features import Array
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS
from mild_runtime.remediation.guards import failure_chance

NEEDLESS_COSTS_S = 6
"""A needless action counts as this much violation: what a fault costs the tuned reactive arm."""
_SCENARIOS = (*FIXABLE, "benign_mimic")
_RECOVERY_STEPS = 2
"""For which a KPI's window still holds the trouble after a fix."""
_LINK_IS_BAD, _CHANCE = "a link is bad", "percent chance of failure within"
History = tuple[Case, pd.DataFrame]
"""With each step's KPIs when nothing is done."""


def histories(seeds: int, model: Path | None, pool: Executor) -> list[History]:
    places = product(_SCENARIOS, (f"tuning/{number}" for number in range(seeds)))
    return list(pool.map(partial(draw_history, model), *zip(*places, strict=True)))


def draw_history(model: Path | None, scenario: str, seed: str) -> History:
    rows: list[Row] = []

    class Watched(SimulatedRig):
        def step(self) -> Row:
            own, situation = super().step(), self.assurance.situation()
            sample, intents = situation.sample, situation.config.intents
            row = {name: reading.value for name, reading in sample.kpis.items()}
            for steps in KNOBS["mild"]["lead_steps"]:
                chances = (failure_chance(name, situation, round(steps)) for name in intents)
                row[f"{_CHANCE} {steps}"] = max(chances)
            rows.append(row | {_LINK_IS_BAD: any(hop.harmful for hop in sample.health.values())})
            return own

    def run(episode: Episode, arm: Arm) -> Trial:
        rows.clear()
        return play(Watched(episode, Arm("mild", model=model)), episode, arm)

    case = draw_case(LabGround(), scenario, seed, run)
    return case, pd.DataFrame(rows[: case.episode.onset + case.episode.steps], dtype=float)


class Tuner:
    """Its arrays are [episodes, steps], with NaN after an episode's end."""

    def __init__(self, past: Sequence[History]) -> None:
        self._site = lab_site()
        self._cases = [case for case, _ in past]
        steps = range(max(len(rows) for _, rows in past))
        values = np.stack([rows.reindex(steps).to_numpy() for _, rows in past])
        self._columns = dict(zip(past[0][1].columns, np.moveaxis(values, -1, 0), strict=True))
        self._extrapolated = cache(self._extrapolate)

    def tune_all(self, arms: Sequence[Arm], say: Callable[[str], None]) -> dict[str, Knobs]:
        """MILD, the last, has to match the least violation of the tuned baselines."""
        best = {arm.name: self.tune(arm, say) for arm in arms[:-1]}
        least = min(self.figures(replace(arm, knobs=best[arm.name]))[0] for arm in arms[:-1])
        return best | {arms[-1].name: self.tune(arms[-1], say, least)}

    def tune(self, arm: Arm, say: Callable[[str], None], most_violation: float = np.inf) -> Knobs:
        grid = KNOBS[arm.name]
        settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        figures = [self.figures(replace(arm, knobs=knobs)) for knobs in settings]
        costs = [
            (max(violation - most_violation, 0), violation + NEEDLESS_COSTS_S * needless)
            for violation, needless in figures
        ]
        best = costs.index(min(costs))
        say(
            "{}: the best of {} has {} s in violation and {} needless actions".format(
                arm.name, len(settings), *figures[best]
            )
        )
        return settings[best]

    def figures(self, arm: Arm) -> tuple[int, int]:
        """Seconds in violation and needless actions, over all episodes."""
        violation = needless = 0
        for case, suggesting in zip(
            self._cases, self._alarms(arm) & (self._columns[_LINK_IS_BAD] == 1), strict=True
        ):
            episode, bad = case.episode, case.untouched.violation_steps
            first = int(suggesting.argmax()) if suggesting.any() else len(suggesting)
            approved = first + 1 - episode.onset + APPROVAL_STEPS
            suffered = sum(step <= approved + _RECOVERY_STEPS for step in bad)
            violation += suffered if suffered >= DEFAULT_BREACH_STEPS else 0
            needless += not bad and approved <= episode.steps
        return violation, needless

    def _alarms(self, arm: Arm) -> Array:
        config = self._site.settings(**arm.config(self._site.config)).config
        trends = {name: self._extrapolated(trend) for name, trend in arm.trends(self._site.config).items()}
        columns, alarms = self._columns | trends, []
        for name, intent in config.intents.items():
            assert intent.objective
            # An arm's own intents have the traffic, and so the paths, of the one that they are named after.
            values = columns[config.column(name.removesuffix("_alarm"), intent.objective.kpi)]
            breached = ~intent.objective.holds(values) & ~np.isnan(values)
            alarms.append(_windows(breached, intent.breach_steps, False).all(axis=-1))
        if arm.name == "mild":
            alarms.append(columns[f"{_CHANCE} {arm.knobs['lead_steps']}"] >= arm.knobs["confidence"])
        return np.any(alarms, axis=0)

    def _extrapolate(self, trend: Trend) -> Array:
        return trend.of(_windows(self._columns[trend.kpi], trend.window, np.nan))


def _windows(values: Array, length: int, before: float) -> Array:
    """Those that end at each step."""
    return sliding_window_view(
        np.pad(values, ((0, 0), (length - 1, 0)), constant_values=before), length, axis=1
    )

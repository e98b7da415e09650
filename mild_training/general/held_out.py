"""Scores the general model on runs that it was not trained on, beside predict_linear."""

from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from mild_runtime.forecast.bundle import GeneralBundle
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.general import GeneralForecaster
from mild_runtime.forecast.watch import Groups
from mild_training.general.generated import generate
from mild_training.general.runs import HORIZONS, NEVER, Labels, Run
from mild_training.general.services import as_declared, read_recording
from mild_training.general.simulated import simulate
from mild_training.limit_baselines import predict_linear
from mild_training.scoring import STEPS_PER_DAY, Figures, mean_of

FIRST_SEED = 2_000_000
"""Settings were chosen on seeds from one million."""
IN_TIME = 5
"""Steps before a failure."""
_SHORTEST_BUILD_UP = 10
_BACKS, _AHEADS = (5, 10, 20, 40, 80), (3, 6, 12, 25, 50, 100)


def held_out_runs(worlds: int, recordings: Sequence[Path]) -> dict[str, list[Run]]:
    seeds = range(FIRST_SEED, FIRST_SEED + worlds)
    return {
        "generated": [generate(seed) for seed in seeds],
        "simulated": [as_declared(simulate(seed)) for seed in seeds[::10]],
        "recorded": [as_declared(read_recording(folder)) for folder in recordings],
    }


def compare(bundle: GeneralBundle, runs: Sequence[Run]) -> dict[str, Figures]:
    """predict_linear gets its best setting for these very runs among those with no more false episodes."""
    labels, alerts, named, in_range = [run.labels() for run in runs], [], [], []
    for run, (wait, cause, _) in zip(runs, labels, strict=True):
        general = GeneralForecaster(bundle, run.watches)
        names, table = general.watcher.intents, run.table(general.watcher.columns)
        verdicts = general.advance(table, Groups(names, [names]))
        alerts.append(alert := verdicts.alert.T)
        warned = alert & (wait > 0) & (wait <= HORIZONS[0])
        spans = np.array([span or (0, 0) for _, span in general.urgency.levels])[verdicts.urgency.T[warned]]
        in_range += ((spans[:, 0] <= wait[warned]) & (wait[warned] <= spans[:, 1])).tolist()
        if len(names) > 1:
            first = np.flatnonzero(_onsets(np.logical_or.reduce(warned)))
            named += cause[verdicts.cause[first, 0], first].tolist()
    ours = _figures(labels, alerts) | {"root_cause": mean_of(named, 100), "in_range": mean_of(in_range, 100)}
    rivals = {
        f"predict_linear({back}, {ahead})": _figures(
            labels, [_extrapolated(run, back, ahead) for run in runs]
        )
        for back, ahead in product(_BACKS, _AHEADS)
    }

    def merit(name: str) -> tuple[float, float]:
        excess = (rivals[name]["false_episodes_per_day"] or 0) - (ours["false_episodes_per_day"] or 0)
        return -max(excess, 0), rivals[name]["detection"] or 0

    return {"general": ours, (best := max(rivals, key=merit)): rivals[best]}


def _extrapolated(run: Run, back: int, ahead: int) -> Array:
    objectives = [watch.objective for watch in run.watches.values()]
    lines = [predict_linear(run.columns[each.kpi], back, ahead) for each in objectives]
    return np.array(
        [~np.isnan(line) & ~each.holds(line) for each, line in zip(objectives, lines, strict=True)]
    )


def _figures(labels: Iterable[Labels], alerts: Iterable[Array]) -> Figures:
    """Of gradual failures. False episodes are for one intent."""
    leads, false, steps = [], 0, 0
    for (waits, _, _), alert in zip(labels, alerts, strict=True):
        false, steps = false + int((_onsets(alert) & (waits == NEVER)).sum()), steps + alert.size
        for intent, start in np.argwhere(_onsets((waits > 0) & (waits < NEVER))):
            # A KPI that dips back under its limit in the middle of a failure gives no new one.
            if (wait := waits[intent, start]) >= _SHORTEST_BUILD_UP and (
                not start or waits[intent, start - 1]
            ):
                leads.append(int(wait - np.append(alert[intent, start : start + wait], True).argmax()))
    return {
        "detection": mean_of((lead >= IN_TIME for lead in leads), 100),
        "lead": mean_of(leads),
        "false_episodes_per_day": false / steps * STEPS_PER_DAY,
    }


def _onsets(flags: Array) -> Array:
    return np.asarray(np.diff(flags, prepend=False) & flags)

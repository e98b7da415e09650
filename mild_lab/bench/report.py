"""From runs to figures, with their confidence intervals, and to the targets that they meet or miss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mild_lab.bench.closed_loop import Run
from mild_lab.bench.scenarios import FIXABLE

Figures = dict[str, Any]
_MEANS, _TOTALS = ["violation_s", "limited_mbit"], ["actions", "needless", "harmful"]
_RESAMPLES = 4000
_REPORTED_APART = "two_faults"


def summarise(runs: Sequence[Run]) -> Figures:
    """An arm's means are for one fault that the network can fix; its totals, over all single faults."""
    table = pd.DataFrame(runs)
    arms = {}
    for arm, own in table.groupby("arm", sort=False):
        fixable, single = own[own.scenario.isin(FIXABLE)], own[own.scenario != _REPORTED_APART]
        scenarios = {name: _figures(rows, rows) for name, rows in own.groupby("scenario", sort=False)}
        arms[str(arm)] = _figures(fixable, single) | {"scenarios": scenarios}
    return {"seeds": sorted(set(table.seed.tolist())), "arms": arms, "targets": targets(arms)}


def _figures(for_means: pd.DataFrame, for_totals: pd.DataFrame) -> Figures:
    """Intervals come from resampling seeds."""
    figures: Figures = {}
    intervals = {}
    means, totals = for_means.groupby("seed")[_MEANS].mean(), for_totals.groupby("seed")[_TOTALS].sum()
    for by_seed, combine in ((means, np.mean), (totals, np.sum)):
        picks = np.random.default_rng(0).integers(max(1, len(by_seed)), size=(_RESAMPLES, len(by_seed)))
        for name in by_seed if len(by_seed) else ():
            values = by_seed[name].to_numpy()
            figures[str(name)] = round(combine(values).item(), 2)
            intervals[name] = np.percentile(combine(values[picks], axis=1), [2.5, 97.5]).round(2).tolist()
    return figures | {"ci95": intervals}


def targets(arms: dict[str, Figures]) -> dict[str, bool]:
    """Those that the scenarios which were run can speak to."""
    mild, met = arms["mild"], {}
    if "violation_s" in mild:
        ours = mild["violation_s"]
        met["a tenth of the violation of no action"] = ours <= arms["none"]["violation_s"] / 10
        met["a third of the violation of reactive"] = ours <= arms["reactive"]["violation_s"] / 3
        for name in ("utilisation", "predict_linear"):
            theirs, needless = arms[name]["violation_s"], arms[name]["needless"]
            quicker = theirs > 0 and ours <= theirs / 2
            calmer = needless > 0 and mild["needless"] <= needless / 2 and ours <= theirs
            met[f"half the violation of {name}, or half its needless actions"] = quicker or calmer
    if "harmful" in mild:
        met["no harmful action"] = not mild["harmful"]
    if starved := mild["scenarios"].get("cpu_starvation"):
        met["no action on a fault that is not the network's"] = not starved["actions"]
    return met

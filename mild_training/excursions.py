"""Finds where a KPI left its usual course, crossed a limit, and came back. Here, higher is always worse."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mild_runtime.forecast.features import Array
from mild_runtime.learning.episodes import QUIET_STEPS

_WINDOW_IN_HALF_RISES = 8
_SHORTEST_WINDOW, _MOST_POINTS = 24, 400


class Excursion(NamedTuple):
    start: int
    breach: int
    """The first row of the run that made it count."""
    end: int


def runs(flags: Array) -> Array:
    """[runs, 2]: the first row of each run of true values, and the row after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def find_excursions(values: Array, breached: Array, steps: int, usual: float, limit: float) -> list[Excursion]:
    """One for each run of `steps` breaches. Runs with no recovery between them are one."""
    found: list[Excursion] = []
    high = values > (usual + limit) / 2
    for first, stop in runs(breached).tolist():
        if stop - first < steps:
            continue
        if found and first <= found[-1].end + 1:
            start, first, _ = found.pop()
        else:
            start = onset(values, first, found[-1].end + 1 if found else 0, usual, limit)
        # A KPI that settles at a new level has not recovered, but is no longer this failure either.
        tail = high[stop : stop + max(first - start, QUIET_STEPS)]
        recovered = stop + (len(tail) if tail.all() else int(tail.argmin()))
        found.append(Excursion(start, first, min(recovered + QUIET_STEPS, len(values)) - 1))
    return found


def onset(values: Array, peak: int, earliest: int, usual: float, level: float) -> int:
    """The first row of the rise that reaches `level` at the row `peak`: the knee of two fitted lines."""
    reach = _SHORTEST_WINDOW
    while True:
        recent = values[max(peak - reach, earliest) : peak]
        low = np.flatnonzero(recent <= (usual + level) / 2)
        if len(low) or peak - reach <= earliest:
            break
        reach *= 4
    half_rise = len(recent) - (low[-1] if len(low) else 0)
    first = max(peak - max(_WINDOW_IN_HALF_RISES * half_rise, _SHORTEST_WINDOW), earliest)
    rows = np.arange(peak, first - 1, -(1 + (peak - first) // _MOST_POINTS))[::-1]
    rows = rows[~np.isnan(values[rows])]
    if len(rows) < 4:
        return peak
    # Column k is a ramp that starts at row k. The best explains most of what a straight line leaves.
    line = np.linalg.qr(np.stack((np.ones(len(rows)), rows - peak), axis=1))[0]
    ramps = np.maximum(rows[:, None] - rows[None, 1:-1], 0.0)
    ramps -= line @ (line.T @ ramps)
    fit = np.minimum(values[rows], level) @ ramps / np.linalg.norm(ramps, axis=0)
    return int(rows[1 + fit.argmax()]) + 1


def steadied(values: Array) -> Array:
    """Without spikes of one step."""
    return pd.Series(values).rolling(3, center=True, min_periods=1).median().to_numpy()

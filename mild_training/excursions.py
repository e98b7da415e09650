"""Finds where a KPI left its usual course, crossed a limit, and came back. Here, higher is always worse."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mild_runtime.forecast.features import Array
from mild_runtime.learning.episodes import QUIET_STEPS

_WINDOW_IN_HALF_RISES = 8
_SHORTEST_WINDOW, _MOST_POINTS = 24, 400
_PRECURSOR_SPREADS, _PRECURSOR_SHARE, _PRECURSOR_REACH = 6, 0.2, 10


class Excursion(NamedTuple):
    start: int
    breach: int
    """The first row of the run that made it count."""
    end: int


def runs(flags: Array) -> Array:
    """[runs, 2]: the first row of each run of true values, and the row after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def find_excursions(
    values: Array, breached: Array, steps: int, usual: float, limit: float
) -> list[Excursion]:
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


class Precursors:
    """Context KPIs, such as a link's load, that may start to move before the objective's own does."""

    def __init__(self, context: Array) -> None:
        steadied = pd.DataFrame(context).rolling(3, center=True, min_periods=1).median()
        away = (steadied - steadied.median()).abs()
        self._away, self._unusual = (
            away.to_numpy().T,
            (away > _PRECURSOR_SPREADS * away.median()).to_numpy().T,
        )

    def extend(self, rises: list[Excursion]) -> list[Excursion]:
        """Starts each rise with the first KPI to move, of those that lead these rises more than by chance."""
        extended = list(rises)
        for away, unusual in zip(self._away, self._unusual, strict=True):
            led = [
                number for number, rise in enumerate(rises) if unusual[rise.start] and unusual[rise.breach]
            ]
            if len(led) < max(2, (_PRECURSOR_SHARE + unusual.mean()) * len(rises)):
                continue
            for number in led:
                start, breach, _ = rises[number]
                reach = _PRECURSOR_REACH * max(breach - start, QUIET_STEPS)
                earliest = max(rises[number - 1].end + 1 if number else 0, start - reach)
                moved = onset(away, start, earliest, 0, away[start])
                extended[number] = extended[number]._replace(start=min(moved, extended[number].start))
        return extended

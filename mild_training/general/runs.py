"""A stretch of KPIs with what was done to it, and the labels that follow from measuring it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.watch import Watch

HORIZONS = (120, 80, 50, 32, 20, 12, 7, 3)
NEVER = 10**6
_UNPLANNED_LEAD = 8
"""A failure that no disturbance explains, such as a daily peak's, counts as begun this much earlier."""


class Disturbance(NamedTuple):
    """A fault or a mimic. Only the measured KPIs say which."""

    start: int
    stop: int
    intents: tuple[str, ...]
    cause: str | None
    """None for a link: then it is the intent that fails first."""


class Labels(NamedTuple):
    """[intents, steps]"""

    time_to_failure: Array
    """Zero during a failure, and NEVER unless what leads to the next one has begun."""
    cause: Array
    disturbed: Array


@dataclass(frozen=True)
class Run:
    """Its intents are all related."""

    columns: dict[str, Array]
    watches: dict[str, Watch]
    disturbances: list[Disturbance]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def table(self, names: list[str]) -> Array:
        return np.stack([self.columns[name] for name in names], axis=1)

    def part(self, start: int, stop: int) -> "Run":
        """As a controller that started then would see it."""
        moved = [
            each._replace(start=max(each.start - start, 0), stop=each.stop - start)
            for each in self.disturbances
            if each.stop > start and each.start < stop
        ]
        return Run({name: values[start:stop] for name, values in self.columns.items()}, self.watches, moved)

    def labels(self) -> Labels:
        names = list(self.watches)
        waits = np.stack([self._steps_to_failure(watch) for watch in self.watches.values()])
        begun, victim, disturbed = waits <= _UNPLANNED_LEAD, *np.zeros((2, *waits.shape), bool)
        for start, stop, intents, cause in self.disturbances:
            rows = [names.index(name) for name in intents]
            own = waits[rows, start:stop]
            leads = own < np.arange(own.shape[1], 0, -1) + _UNPLANNED_LEAD
            begun[rows, start:stop] |= leads
            disturbed[rows, start:stop] = True
            first = cause or intents[own[:, 0].argmin()]
            victim[rows, start:stop] |= leads & (np.array(intents) != first)[:, None]
        waits = np.where(begun, waits, NEVER)
        return Labels(waits, (waits <= HORIZONS[0]) & ~victim, disturbed)

    def _steps_to_failure(self, watch: Watch) -> Array:
        values, steps = self.columns[watch.objective.kpi], np.arange(len(self))
        breached = ~np.isnan(values) & ~watch.objective.holds(values)
        failed = steps - np.maximum.accumulate(np.where(breached, -1, steps)) >= watch.breach_steps
        return np.asarray(np.minimum.accumulate(np.where(failed, steps, 2 * NEVER)[::-1])[::-1] - steps)

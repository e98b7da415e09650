"""The usual shape of each series over a day."""

import numpy as np

from mild_runtime.drift.detector import Array

_SLOTS = 48
_DAYS = 5


class Cycle:
    """The median of the last few days, each less its own level, so that no trend enters the shape."""

    def __init__(self, day_steps: float, series: int) -> None:
        self.day_steps = day_steps
        self.steps = 0
        self._slots = slots = int(min(_SLOTS, day_steps))
        self.sums = np.zeros((slots, series))
        self.counts = np.zeros((slots, series))
        self.days = np.full((_DAYS, slots, series), np.nan)
        self.shape = np.full((slots, series), np.nan)

    @property
    def swing(self) -> Array:
        return np.fmax.reduce(self.shape) - np.fmin.reduce(self.shape)

    def at(self, t: Array) -> Array:
        """[steps, series]; NaN until a day has been seen."""
        slot, share = np.divmod(t * self._slots / self.day_steps - 0.5, 1)
        before, after = (self.shape[(slot.astype(int) + ahead) % self._slots] for ahead in (0, 1))
        return before + share[:, None] * (after - before)

    def learn(self, rows: Array, t: Array) -> None:
        slot = (t * self._slots / self.day_steps).astype(int) % self._slots
        member = (np.arange(self._slots)[:, None] == slot).astype(float)
        present = ~np.isnan(rows)
        self.sums += member @ np.where(present, rows, 0)
        self.counts += member @ present
        self.steps += len(rows)
        if self.steps >= self.day_steps:
            day = self.sums / self.counts
            seen = self.counts > 0
            # Part of a day says nothing of the day's level.
            level = np.where(seen.mean(axis=0) > 0.9, np.nansum(day, axis=0) / seen.sum(axis=0), np.nan)
            self.days = np.concatenate([self.days[1:], [day - level]])
            self.shape = _median(self.days)
            self.sums[:] = self.counts[:] = self.steps = 0


def _median(days: Array) -> Array:
    """Over the first axis, without the NaNs. Numpy's own is many times slower on short axes."""
    ordered, known = np.sort(days, axis=0), (~np.isnan(days)).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, middle // 2, 0)[0] for middle in (known - 1, known))
    return (lower + upper) / 2

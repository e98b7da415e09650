"""The default detector: a series drifts when it leaves the range that it has so far always come back from.

Each series is seen in several views: its value, its means over a few steps, and the longest mean less the
daily cycle. Each view has a band. What lies beyond the band joins it only once the view has come back, so
a degradation is never learned, however slow, and neither is anything that broke the objective.

Bands change only between blocks of steps, which lets a table be judged a block at a time.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from mild_runtime.drift.bands import BLOCK, Bands, Tolerance
from mild_runtime.drift.cycle import Cycle
from mild_runtime.drift.detector import Array, Detector
from mild_runtime.intents.objective import Objective

_WINDOWS = (1, 6, BLOCK)
_USUAL_DAYS = (288.0, 1440.0)
"""Steps in a day when their length is not known: those of five minutes and of one."""
_LARGEST = 1e150


class Envelope(Detector):
    def __init__(
        self, objectives: Sequence[Objective | None], step_s: float | None, **settings: float
    ) -> None:
        super().__init__(objectives)
        series = len(objectives)
        days = [max(86400 / step_s, 2)] if step_s else _USUAL_DAYS
        self._cycles = [Cycle(day, series) for day in days]
        self._bands = Bands(_WINDOWS, days, self.limits, Tolerance(**settings))
        # The block before this one and this one, with gaps filled by the value before them.
        self._filled = np.full((2 * BLOCK, series), np.nan)
        self._views = np.full((BLOCK, len(_WINDOWS) + len(days), series), np.nan)
        self._t = np.zeros(2 * BLOCK)
        self._at = 0

    @property
    def warm(self) -> Array:
        return self._bands.warm[0]

    def inherit(self, before: Self, columns: Mapping[int, int]) -> None:
        ours, theirs = list(columns), list(columns.values())
        if not self._t.any():
            self._t, self._at = before._t.copy(), before._at
            for cycle, old_cycle in zip(self._cycles, before._cycles, strict=True):
                cycle.steps = old_cycle.steps
        parts = zip([self, self._bands, *self._cycles], [before, before._bands, *before._cycles], strict=True)
        for part, old in parts:
            for name, state in vars(part).items():
                # State that belongs to series has them along the last of two or more axes.
                if isinstance(state, np.ndarray) and state.ndim > 1:
                    state[..., ours] = getattr(old, name)[..., theirs]
        if self._at != before._at:
            # Its latest values move to our place in the block, and are not learned from.
            self._filled[:, ours] = np.roll(self._filled[:, ours], self._at - before._at, axis=0)
            self._views[..., ours] = np.nan

    def feed(self, rows: Array, t: int) -> Array:
        rows = np.where(np.isfinite(rows), rows.clip(-_LARGEST, _LARGEST), np.nan)
        drift = np.empty(rows.shape, bool)
        done = 0
        with np.errstate(invalid="ignore", divide="ignore"):
            while done < len(rows):
                piece = rows[done : done + BLOCK - self._at]
                drift[done : done + len(piece)] = self._bands.exceeded_by(self._view(piece, t + done))
                done, self._at = done + len(piece), self._at + len(piece)
                if self._at == BLOCK:
                    self._end_block()
        return drift

    def _view(self, rows: Array, t: int) -> Array:
        """[steps, views, series] for rows that fit in the present block."""
        start, end = BLOCK + self._at, BLOCK + self._at + len(rows)
        filled, missing = self._filled, np.isnan(rows)
        filled[start:end], self._t[start:end] = rows, np.arange(t, t + len(rows))
        for step in np.flatnonzero(missing.any(axis=1)) + start:
            np.copyto(filled[step], filled[step - 1], where=missing[step - start])
        views = self._views[self._at : self._at + len(rows)]
        for index, window in enumerate(_WINDOWS):
            views[:, index] = _means(filled[start - window + 1 : end], window)
        middle = self._t[start:end] - (BLOCK - 1) / 2
        for index, cycle in enumerate(self._cycles, len(_WINDOWS)):
            views[:, index] = views[:, len(_WINDOWS) - 1] - cycle.at(middle)
        np.copyto(views, np.nan, where=missing[:, None])
        return views

    def _end_block(self) -> None:
        values = self._views[:, 0]
        breaches = self.breaches(values)
        self._bands.learn(self._views, breaches, np.array([cycle.swing for cycle in self._cycles]))
        level = np.where(breaches, np.nan, self._views[:, len(_WINDOWS) - 1])
        for cycle in self._cycles:
            cycle.learn(level, self._t[BLOCK:] - (BLOCK - 1) / 2)
        self._filled[:BLOCK], self._at = self._filled[BLOCK:], 0


def _means(values: Array, window: int) -> Array:
    """Of each run of `window` rows."""
    shape, strides = (window, len(values) - window + 1, values.shape[1]), (values.strides[0], *values.strides)
    return np.ndarray(shape, float, values, 0, strides).sum(axis=0) / window

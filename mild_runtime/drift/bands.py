"""The band of normal values for each view of each series, and what may widen it."""

from collections.abc import Sequence

import numpy as np

from mild_runtime.drift.detector import WARM_UP_STEPS, Array

BLOCK = 30
MARGIN = 0.25
"""Beyond the band, as a share of its reach from the centre."""
_YOUTH = 6.0
"""The margin grows by this over the number of a view's windows that have been seen."""
_SIGMAS = 5.0
_RESOLUTION = 0.01
"""Of the level: a smaller change is no drift, however steady the series."""
_HEADROOM = 0.1
"""Nor is one that covers less than this share of the way to the objective's limit."""
_BACK = 0.25
"""An excursion is over when no more than this share of its height is left."""
_LONG_STEPS = 24
_GROWTH = 1.5
_CYCLE_GAIN = 0.5
_MEMORY_DAYS = 8
_SIDES = np.array([1.0, -1.0])[:, None, None]


class Bands:
    """State is [side, view, series] or a tail of that. The lower side is negated, so both sides read alike.

    The views are means over `windows`, and then the last of these less a cycle of each length in `days`.
    """

    def __init__(self, windows: Sequence[int], days: Sequence[float], limits: Array, margin: float) -> None:
        self.now = 0
        self._margin = margin
        self._days = tuple(days)
        self._plain = len(windows)
        views = (len(windows) + len(days), limits.shape[1])
        sides = (2, *views)

        def by_view(values: Sequence[float]) -> Array:
            return np.array(values, float)[:, None] + np.zeros(views)

        self._windows = by_view([*windows, *[windows[-1]] * len(days)])
        self._warm_up = by_view([*(WARM_UP_STEPS - window + 1 for window in windows), *days])
        self._limits = limits[:, None].copy()
        self.warm = np.zeros(views, bool)
        self._count, self._sum = np.zeros((2, *views))
        self._centre = np.full(views, np.nan)
        self._noise_count, self._noise_sum = np.zeros((2, 1, views[1]))
        # The band's edge is the further of this period's and the last's, so that old extremes lapse.
        self._edge, self._old_edge, self._alarm = np.full((3, *sides), np.nan)
        self._period_began = np.zeros(sides)
        # The excursion under way.
        self._peak, self._height_before, self._long_ended = np.full((3, *sides), np.nan)
        self._alarm_steps = np.zeros(sides)
        self._failed = np.zeros(sides, bool)

    def exceeded_by(self, views: Array) -> Array:
        return ((views > self._alarm[0]) | (views < -self._alarm[1])).any(axis=1)

    def learn(self, views: Array, breaches: Array) -> None:
        """From a whole block: `views` [steps, view, series] and `breaches` [steps, series]."""
        self.now += len(views)
        broke = breaches.any(axis=0)
        if broke.any():
            # While warming up there is no excursion to discard, so the values themselves are left out.
            views = np.where(breaches[:, None] & ~self.warm, np.nan, views)
        sided = views[:, None] * _SIDES
        self._peak = np.fmax(self._peak, np.fmax.reduce(sided))
        self._alarm_steps += (sided > self._alarm).sum(axis=0)
        self._failed |= broke & self.warm
        centre = self._centre * _SIDES
        height = self._peak - centre
        left = np.fmin.reduce(sided[-BLOCK // 3 :]) - centre
        back = (left <= _BACK * np.maximum(height, 0)) | ~self.warm
        self._widen(back, centre, height)
        self._height_before = np.fmax.reduce(sided[: BLOCK // 3]) - centre
        self._average(views, back.all(axis=0) & ~(broke & self.warm))
        self._set_alarms()

    def _widen(self, back: Array, centre: Array, height: Array) -> None:
        """A long alarm that ended suddenly was a fault and its repair, unless the same happens daily."""
        edge = np.fmax(self._edge, self._old_edge)
        peak, faulty = np.where(self._failed, np.nan, self._peak), self._failed
        if (long := back & (self._alarm_steps >= _LONG_STEPS)).any():
            since = self.now - self._long_ended
            daily = np.any([abs(since - day) <= BLOCK + day / 24 for day in self._days], axis=0)
            repaired = long & ~daily & (self._height_before > 0.7 * height)
            peak = np.where(repaired, np.minimum(peak, centre + _GROWTH * (edge - centre)), peak)
            self._long_ended[long], faulty = self.now, faulty | repaired
        np.fmax(self._edge, peak, out=self._edge, where=back)
        if (lapsed := back & (self.now - self._period_began >= _MEMORY_DAYS * self._days[-1])).any():
            lapsed &= ~np.isnan(self._edge)
            self._old_edge[lapsed] = self._edge[lapsed]
            self._edge[lapsed], self._period_began[lapsed] = np.nan, self.now
        # The tail of a fault may reach into the next block.
        self._failed = np.where(back, faulty & (self._alarm_steps > 0), self._failed)
        self._peak[back], self._alarm_steps[back] = np.nan, 0

    def _average(self, views: Array, at_home: Array) -> None:
        usable = ~np.isnan(views) & at_home
        self._count += usable.sum(axis=0)
        self._sum += views.sum(axis=0, where=usable)
        self._centre = self._sum / self._count
        self.warm = self._count >= self._warm_up
        changes, pairs = abs(views[1:, 0] - views[:-1, 0]), usable[1:, 0] & usable[:-1, 0]
        self._noise_count += pairs.sum(axis=0)
        self._noise_sum += changes.sum(axis=0, where=pairs)

    def _set_alarms(self) -> None:
        centre, plain = self._centre * _SIDES, self._plain
        reach = np.maximum(np.fmax(self._edge, self._old_edge) - centre, 0)
        width = reach.sum(axis=0)
        margin = (self._margin + _YOUTH * self._windows / self._count) * np.maximum(reach, width / 2)
        # The mean change between normal values is 1.128 standard deviations.
        noise = self._noise_sum / self._noise_count / 1.128 / np.sqrt(self._windows)
        least = np.fmax(_RESOLUTION * abs(centre[:, :1]), _HEADROOM * (self._limits - centre[:, :1]))
        armed = self.warm.copy()
        armed[plain:] &= width[plain:] < _CYCLE_GAIN * width[plain - 1]
        distance = np.fmax(reach + margin, np.fmax(_SIGMAS * noise, least))
        self._alarm = np.where(armed, centre + distance, np.nan)

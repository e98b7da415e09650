"""The band of normal values for each view of each series, and what may widen it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mild_runtime.drift.detector import WARM_UP_STEPS, Array

BLOCK = WARM_UP_STEPS // 2
_YOUTH = 6.0
"""The margin grows by this over the number of a view's windows that have been seen."""
_SIGMAS = 5.0
_RESOLUTION = 0.01
"""Of the level: a smaller change is no drift, however steady the series."""
_HEADROOM = 0.1
"""Nor is one that covers less than this share of the way to the objective's limit."""
_BACK = 0.25
"""An excursion is over when no more than this share of its height is left."""
_RELEASE = 0.3
"""An alarm ends this share of the way back to the centre, or at the band if that is nearer."""
_LONG_STEPS = 24
_GROWN_STEPS = 8 * BLOCK
"""Beside a band that has seen fewer, any busy hour would look like a fault."""
_SHORT = 1
"""The view that shows how an excursion began."""
_ONSET_STEPS = 8
_SUDDEN = 0.7
"""The share of its height that an excursion gains or loses at once, if it begins or ends suddenly."""
_MEMORY_DAYS = 8
_SIDES = np.array([1.0, -1.0])[:, None, None]


class Tolerance(NamedTuple):
    value_margin: float = 0.1
    """How far beyond its band a single value may go, as a share of the band's reach from the centre."""
    mean_margin: float = 0.25
    """The same for a mean."""
    fault: float = 6
    """An excursion that came back may have been a fault only if it went this many times the reach."""


class Bands:
    """State is [side, view, series] or a tail of that. The lower side is negated, so both sides read alike.

    The views are means over `windows`, and then the last of these less a cycle of each length in `days`.
    """

    def __init__(
        self, windows: Sequence[int], days: Sequence[float], limits: Array, tolerance: Tolerance
    ) -> None:
        self._fault = tolerance.fault
        self._days = tuple(days)
        self._plain = len(windows)
        views = (len(windows) + len(days), limits.shape[1])
        sides = (2, *views)

        def by_view(values: Sequence[float]) -> Array:
            return np.array(values, float)[:, None] + np.zeros(views)

        self._windows = by_view([*windows, *[windows[-1]] * len(days)])
        self._margin = np.where(self._windows == 1, tolerance.value_margin, tolerance.mean_margin)
        # Just over a block of values, so that a series is judged within two wherever it starts.
        self._warm_up = by_view([*(BLOCK + 2 - window for window in windows), *days])
        self._limits = limits[:, None].copy()
        self.warm = np.zeros(views, bool)
        self._count, self._sum = np.zeros((2, *views))
        self._centre = np.full(views, np.nan)
        self._noise_count, self._noise_sum = np.zeros((2, 1, views[1]))
        # The band's edge is the further of this period's and the last's, so that old extremes lapse.
        self._edge, self._old_edge, self._alarm, self._calm = np.full((4, *sides), np.nan)
        self._alarmed = np.zeros((1, views[1]), bool)
        self._period_steps = np.zeros(sides)
        # The excursion under way.
        self._peak, self._top_before, self._since_long = np.full((3, *sides), np.nan)
        self._alarm_steps = np.zeros(sides)
        self._failed = np.zeros(sides, bool)
        self._onset, self._sudden = np.full((2, views[1]), np.nan), np.zeros((2, views[1]), bool)

    def exceeded_by(self, views: Array) -> Array:
        """[steps, series]. An alarm holds until every view has come some way back, lest it flicker."""
        sided = views[:, None] * _SIDES
        alarm = (sided > self._alarm).any(axis=(1, 2))
        if not (alarm.any() or self._alarmed.any()):
            return alarm
        missing = np.isnan(views[:, 0])
        calm = ~((sided > self._calm).any(axis=(1, 2)) | missing)
        step = np.arange(2, len(views) + 2)[:, None]
        raised = np.maximum(np.maximum.accumulate(alarm * step), self._alarmed)
        held = raised > np.maximum.accumulate(calm * step)
        self._alarmed = held[-1:]
        return held & ~missing

    def learn(self, views: Array, breaches: Array, swings: Array) -> None:
        """From a whole block: `views` [steps, view, series] and `breaches` [steps, series].

        A cycle counts only while its swing, in `swings` [days, series], is more than it leaves unexplained.
        """
        self._period_steps += len(views)
        self._since_long += len(views)
        broke = breaches.any(axis=0)
        if broke.any():
            # While warming up there is no excursion to discard, so the values themselves are left out.
            views = np.where(breaches[:, None] & ~self.warm, np.nan, views)
        sided = views[:, None] * _SIDES
        top = np.fmax.reduce(sided)
        self._peak = np.fmax(self._peak, top)
        self._follow_alarms(sided)
        self._failed |= broke & self.warm
        centre = self._centre * _SIDES
        height = self._peak - centre
        left = np.fmin.reduce(sided[-BLOCK // 3 :]) - centre
        inside = self._peak <= np.fmax(self._edge, self._old_edge)
        back = (left <= _BACK * np.maximum(height, 0)) | inside | ~self.warm
        self._widen(back, centre, np.fmax(top, self._top_before) - centre > _SUDDEN * height)
        self._top_before = top
        self._average(views, back.all(axis=0) & ~(broke & self.warm))
        self._set_alarms(swings)

    def _follow_alarms(self, sided: Array) -> None:
        alarms = sided > self._alarm
        if not alarms.any():
            return
        so_far = self._alarm_steps[:, _SHORT] + alarms[:, :, _SHORT].cumsum(axis=0)
        onset = alarms[:, :, _SHORT] & (so_far <= _ONSET_STEPS)
        self._onset = np.fmax(self._onset, np.fmax.reduce(np.where(onset, sided[:, :, _SHORT], np.nan)))
        self._alarm_steps += alarms.sum(axis=0)
        centre = self._centre[_SHORT] * _SIDES[:, 0]
        sudden = self._onset - centre > _SUDDEN * (self._peak[:, _SHORT] - centre)
        self._sudden = np.where(self._alarm_steps[:, _SHORT] > 0, sudden, self._sudden)

    def _widen(self, back: Array, centre: Array, lately_high: Array) -> None:
        """A long alarm that built up and ended suddenly was a fault and its repair, unless it is daily."""
        edge = np.fmax(self._edge, self._old_edge)
        peak, faulty = np.where(self._failed, np.nan, self._peak), self._failed
        if (long := back & (self._alarm_steps >= _LONG_STEPS)).any():
            daily = np.any([abs(self._since_long - day) <= BLOCK + day / 24 for day in self._days], axis=0)
            repaired = long & ~daily & ~self._sudden[:, None] & lately_high
            repaired &= (peak - centre > self._fault * (edge - centre)) & (self._count >= _GROWN_STEPS)
            peak = np.where(repaired, np.nan, peak)
            self._since_long[long], faulty = 0, faulty | repaired
        np.fmax(self._edge, peak, out=self._edge, where=back)
        if (lapsed := back & (self._period_steps >= _MEMORY_DAYS * self._days[-1])).any():
            lapsed &= ~np.isnan(self._edge)
            self._old_edge[lapsed] = self._edge[lapsed]
            self._edge[lapsed], self._period_steps[lapsed] = np.nan, 0
        # The tail of a fault may reach into the next block.
        self._failed = np.where(back, faulty & (self._alarm_steps > 0), self._failed)
        self._peak[back], self._alarm_steps[back] = np.nan, 0
        self._onset[back[:, _SHORT]] = np.nan
        self._sudden &= ~back.all(axis=1)

    def _average(self, views: Array, at_home: Array) -> None:
        usable = ~np.isnan(views) & at_home
        self._count += usable.sum(axis=0)
        self._sum += views.sum(axis=0, where=usable)
        self._centre = self._sum / self._count
        self.warm = self._count >= self._warm_up
        changes, pairs = abs(views[1:, 0] - views[:-1, 0]), usable[1:, 0] & usable[:-1, 0]
        self._noise_count += pairs.sum(axis=0)
        self._noise_sum += changes.sum(axis=0, where=pairs)

    def _set_alarms(self, swings: Array) -> None:
        centre, plain = self._centre * _SIDES, self._plain
        reach = np.maximum(np.fmax(self._edge, self._old_edge) - centre, 0)
        width = reach.sum(axis=0)
        margin = (self._margin + _YOUTH * self._windows / self._count) * np.maximum(reach, width / 2)
        # The mean change between normal values is 1.128 standard deviations.
        noise = self._noise_sum / self._noise_count / 1.128 / np.sqrt(self._windows)
        least = np.fmax(_RESOLUTION * abs(centre[:, :1]), _HEADROOM * (self._limits - centre[:, :1]))
        armed = self.warm.copy()
        armed[plain:] &= width[plain:] < swings
        distance = np.fmax(reach + margin, np.fmax(_SIGMAS * noise, least))
        self._alarm = np.where(armed, centre + distance, np.nan)
        self._calm = self._alarm - np.minimum(_RELEASE * distance, distance - reach)

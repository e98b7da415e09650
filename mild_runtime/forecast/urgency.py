"""How soon: a stage and a time-to-failure range from several horizons (the paper's Fig. 5)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array

_RANGE_QUANTILES = np.array([[0.15], [0.85]], np.float32)
_IMMINENT_STEPS, _RISING_STEPS = 15, 40


class Urgency(NamedTuple):
    stage: str | None
    time_to_failure: tuple[int, int] | None


class UrgencyScale:
    """Stage and range are two readings of one level, so they cannot disagree."""

    def __init__(self, horizons: Sequence[int]) -> None:
        longest_first = sorted(horizons, reverse=True)
        self._ranks = np.array([longest_first.index(horizon) + 1 for horizon in horizons])
        self._unaided_ranks = np.where(self._ranks > self._ranks[0], 0, self._ranks)
        middle = ["rising"] * (len(horizons) - 2)
        stages = ["early warning", *middle, "imminent"] if len(horizons) > 1 else ["at risk"]
        lows = [horizon + 1 for horizon in longest_first[1:]] + [0]
        self.levels = [Urgency(None, None), *map(Urgency, stages, zip(lows, longest_first, strict=True))]

    def level(self, active: Array) -> Array:
        """An index into `levels`: the shortest active horizon. Those within the first count only with it."""
        return (active * np.where(active[..., :1], self._ranks, self._unaided_ranks)).max(axis=-1)


class RangeScale:
    """The general model's urgency: the span of horizons that holds most of the chance of a failure."""

    def __init__(self, horizons: Sequence[int]) -> None:
        highs = sorted(horizons)
        lows = [0, *(horizon + 1 for horizon in highs[:-1])]
        self._places = np.array([len(highs), 1])
        self.levels = [Urgency(None, None), *(Urgency(_stage(a, b), (a, b)) for a in lows for b in highs)]

    def level(self, risk: Array, alert: Array) -> Array:
        """An index into `levels`. `risk` is [..., horizons], the longest first."""
        passed = risk[..., None, :] < risk[..., None, :1] * _RANGE_QUANTILES
        return np.asarray(alert * (1 + passed.sum(axis=-1) @ self._places))


def _stage(low: int, high: int) -> str:
    middle = (low + high) / 2
    return (
        "imminent" if middle <= _IMMINENT_STEPS else "rising" if middle <= _RISING_STEPS else "early warning"
    )

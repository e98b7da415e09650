"""The one interface of all drift detectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mild_runtime.intents.objective import Objective

Array = NDArray[Any]
WARM_UP_STEPS = 60


class Detector(ABC):
    """Watches several series side by side, each with its objective if it has one."""

    def __init__(self, objectives: Sequence[Objective | None]) -> None:
        self.limits = np.array([_limits(each) for each in objectives]).reshape(-1, 2).T
        """[2, series]: the limit above, and minus the limit below. Infinite on a side that does no harm,
        and NaN without an objective."""

    @abstractmethod
    def feed(self, rows: Array, t: int) -> Array:
        """Whether each value of `rows` [steps, series] is in drift; the first row is step `t`.

        A verdict rests on its own row and earlier ones, however the rows are split between calls.
        NaN is missing, and never in drift.
        """

    @property
    @abstractmethod
    def warm(self) -> Array:
        """For each series, whether enough of it has been seen to judge it."""

    @abstractmethod
    def inherit(self, before: Self, columns: Mapping[int, int]) -> None:
        """Takes over what `before` has learned; `columns` maps our series to its series."""

    def breaches(self, rows: Array) -> Array:
        return (rows > self.limits[0]) | (-rows > self.limits[1])


def _limits(objective: Objective | None) -> tuple[float, float]:
    if objective is None:
        return np.nan, np.nan
    above = np.inf if objective.comparison.startswith(">") else objective.limit
    below = np.inf if objective.comparison.startswith("<") else -objective.limit
    if not objective.holds(objective.limit):
        above, below = (np.nextafter(each, -np.inf) if each < np.inf else each for each in (above, below))
    return above, below

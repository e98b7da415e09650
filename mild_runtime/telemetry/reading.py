"""One KPI's value in one step, or why there is none."""

import math
from dataclasses import dataclass
from typing import Self

NEEDS_SECOND_SCRAPE = "a rate needs a second scrape"
NO_OBSERVATIONS = "the histogram has no observations in the window"
NO_RATIO = "the divisor is zero, so there is no ratio"


class NoData(Exception):
    """A source has no usable value. The message is shown to the operator."""


@dataclass(unsafe_hash=True)
class Reading:
    """Never changed. It is not frozen because a step builds thousands."""

    value: float | None
    age_s: float | None = None
    reason: str | None = None

    @property
    def idle(self) -> bool:
        """The source is sound, but has not yet counted anything to work a value out from."""
        return self.reason in (NEEDS_SECOND_SCRAPE, NO_OBSERVATIONS, NO_RATIO)

    @classmethod
    def of(cls, value: float, age_s: float = 0.0) -> Self:
        return cls(value, age_s) if math.isfinite(value) else cls.missing(f"the value is {value}")

    @classmethod
    def missing(cls, reason: object) -> Self:
        return cls(None, None, str(reason))

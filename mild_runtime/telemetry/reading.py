"""One KPI's value in one step, or why there is none."""

import math
from dataclasses import dataclass
from typing import Self


class NoData(Exception):
    """A source has no usable value. The message is shown to the operator."""


@dataclass(frozen=True)
class Reading:
    value: float | None
    age_s: float | None = None
    reason: str | None = None

    @classmethod
    def of(cls, value: float, age_s: float = 0.0) -> Self:
        return cls(value, age_s) if math.isfinite(value) else cls.missing(f"the value is {value}")

    @classmethod
    def missing(cls, reason: object) -> Self:
        return cls(None, None, str(reason))

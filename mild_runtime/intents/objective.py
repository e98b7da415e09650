"""An objective: a limit on one KPI."""

import operator
import re
from dataclasses import dataclass
from typing import Any, Self

from mild_runtime.errors import InputError

DEFAULT_BREACH_STEPS = 3
"""Steps in a row in breach that make a failure, unless the intent says otherwise."""

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_SPELLINGS = {"≤": "<=", "≥": ">=", "=": "=="}
_FORM = re.compile(r"([^<>=≤≥]+?)\s*(<=|>=|==|[<>=≤≥])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)")


@dataclass(frozen=True)
class Objective:
    kpi: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: object) -> Self:
        if str(text).strip() == "reachable":
            return cls("reachable", ">=", 1)
        found = _FORM.fullmatch(str(text).strip())
        if not found:
            raise InputError(
                f"{text!r} is not an objective; write a KPI, a comparison and a plain number in the "
                "KPI's own unit, such as 'api_latency < 300'"
            )
        return cls(found[1], _SPELLINGS.get(found[2], found[2]), float(found[3]))

    def holds(self, value: Any) -> Any:
        """For a number or an array. NaN never holds, so callers check for missing data first."""
        return _COMPARISONS[self.comparison](value, self.limit)

    def __str__(self) -> str:
        return f"{self.kpi} {self.comparison} {self.limit:.12g}"

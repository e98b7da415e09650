"""What a preflight reports."""

from collections.abc import Sequence
from enum import StrEnum

from mild_runtime.records import Record

_MAX_NAMED = 8


class Outcome(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """The controller works, but can do less."""
    FAILED = "failed"
    UNCHECKED = "unchecked"


class Check(Record):
    outcome: Outcome
    subject: str
    message: str


class Checks(Record):
    items: list[Check]


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")

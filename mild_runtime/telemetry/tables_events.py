"""The event file: each intent's labelled failures."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, field_validator, model_validator

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables_csv import read_text

MAX_CHARACTERS = 20_000_000


class Event(BaseModel):
    """Times are values of the table's `t`. Other keys are the user's own, and are ignored."""

    model_config = ConfigDict(frozen=True)

    start: int
    failure_time: int
    end: int
    type: str = ""

    @property
    def is_victim(self) -> bool:
        return self.type.lower().rstrip(". ").endswith("victim")

    @field_validator("start", "failure_time", "end", mode="before")
    @classmethod
    def _no_booleans(cls, given: Any) -> Any:
        if isinstance(given, bool):
            raise ValueError("should be a step number")
        return given

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.start <= self.failure_time <= self.end:
            raise ValueError(
                f"needs start <= failure_time <= end, but has {self.start}, {self.failure_time}, {self.end}"
            )
        return self


def read_events(path: Path) -> dict[str, list[Event]]:
    def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{path}: {key!r} is given twice")
        return dict(pairs)

    try:
        given = json.loads(read_text(path, MAX_CHARACTERS), object_pairs_hook=no_repeats)
        events = TypeAdapter(dict[str, list[Event]]).validate_python(given)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"event {key + 1}: " if isinstance(key, int) else f"{key}: " for key in first["loc"])
        shape = '; expected {"api": [{"start": 31, "failure_time": 44, "end": 50, "type": "slow"}]}'
        cause = first["msg"].removeprefix("Value error, ") + (shape if len(first["loc"]) < 2 else "")
        raise InputError(f"{path}: {place}{cause}") from None
    if not events or not all(intent.strip() for intent in events):
        raise InputError(f"{path}: expected at least one intent, and a name for each")
    return {intent: list(dict.fromkeys(own)) for intent, own in events.items()}

"""What stored and served records share."""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


def moment(now: float) -> datetime:
    return datetime.fromtimestamp(round(now, 3), UTC)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

"""What the requests and lists of all resources share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any
from urllib.parse import urlencode

from flask import request
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from mild_runtime.records import Record

MAX_ID = 2**31 - 1


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year < 9000:
        raise ValueError("the year must be between 1970 and 8999")
    return time.astimezone(UTC)


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
# PostgreSQL cannot store or look for a NUL.
Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class Page(Request):
    before: int | None = Field(None, ge=1, le=MAX_ID)
    """Only items with a lower id."""
    limit: int = Field(100, ge=1, le=1000)


class Listing(Record):
    next: str | None = None
    """Where the following page is, if there is one."""


def page_of(found: Iterable[Any], limit: int, cursor: str = "before", key: str = "id") -> dict[str, Any]:
    """The fields of a `Listing`."""
    items = list(islice(found, limit + 1))
    if len(items) <= limit:
        return {"items": items}
    query = request.args.to_dict() | {cursor: getattr(items[limit - 1], key)}
    return {"items": items[:limit], "next": f"{request.script_root}{request.path}?{urlencode(query)}"}


def plain(media_type: str) -> Any:
    """Describes an answer that is not one JSON document."""
    return {200: {"description": "Success", "content": {media_type: {"schema": {"type": "string"}}}}}

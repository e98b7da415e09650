"""What the requests and lists of all resources share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any
from urllib.parse import urlencode

from flask import Response, request
from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_json

from mild_runtime.records import Record

MAX_ID = 2**31 - 1


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year < 9000:
        raise ValueError("the year must be between 1970 and 8999")
    return time.astimezone(UTC)


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
# PostgreSQL cannot store or look for a NUL.
Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Remark = Annotated[Text, BeforeValidator(lambda given: "" if given is None else given)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class Page(Request):
    before: int | None = Field(None, ge=1, le=MAX_ID)
    """Only items with a lower id."""
    limit: int = Field(100, ge=1, le=1000)


class Listing(Record):
    next: str | None = None
    """Where the following page is, if there is one."""


def encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def encoded_reply(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Long answers are put together from plain values, as building their models takes ten times as long."""
    return Response(body, status, headers, mimetype="application/json")


def page_of(found: Iterable[tuple[object, bytes]], limit: int, cursor: str = "before") -> Response:
    """A `Listing`, from each item's place in the order and its JSON."""
    items, following = list(islice(found, limit + 1)), None
    if len(items) > limit:
        query = request.args.to_dict() | {cursor: items[limit - 1][0]}
        following = f"{request.script_root}{request.path}?{urlencode(query)}"
    joined = b",".join([item for _, item in items[:limit]])
    return encoded_reply(b'{"next":%b,"items":[%b]}' % (encode(following), joined))


def with_fields(encoded: bytes, more: object) -> bytes:
    """Joins two JSON objects, neither of them empty."""
    return b"%b,%b" % (encoded[:-1], encode(more)[1:])


def plain(media_type: str, kind: str = "string") -> Any:
    """Describes an answer that is not one JSON document."""
    return {200: {"description": "Success", "content": {media_type: {"schema": {"type": kind}}}}}

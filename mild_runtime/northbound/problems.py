"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Response, request
from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.errors import InputError
from mild_runtime.records import Record
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Remediation
from mild_runtime.store.database import NotFound

LOG = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_BODY_BYTES = 1_000_000
_MAX_FAULTS = 20
_DETAILS = {
    400: "the body is cut short, or its chunks are malformed",
    404: "there is no such route; /docs lists them",
    405: "the route does not take this method",
    413: f"the body is larger than the limit of {MAX_BODY_BYTES // 10**6} MB",
    500: "the controller failed to answer; its log says why",
}


class Fault(Record):
    field: str
    detail: str


class Problem(Record):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] | None = None
    suggestion: Remediation | None = None
    """What is suggested in place of a remediation that is out of date."""


def report_problems(app: APIFlask) -> None:
    app.register_error_handler(NotFound, lambda error: problem(404, str(error)))
    app.register_error_handler(InputError, lambda error: problem(422, str(error)))
    app.register_error_handler(Refused, lambda error: problem(409, str(error), suggestion=error.instead))

    @app.errorhandler(SQLAlchemyError)
    def store_failed(error: SQLAlchemyError) -> Response:
        LOG.error("the database failed: %s", getattr(error, "orig", error))
        return problem(503, "the database cannot be used just now; the log says why")

    @app.error_processor
    def http_error(error: HTTPError) -> Response:
        status, detail = error.status_code, error.message or ""
        faults = [
            Fault(
                field="body" if field == "_schema" else field[:200],
                detail=message.removeprefix("Value error, "),
            )
            for fields in (error.detail.values() if isinstance(error.detail, dict) else ())
            for field, messages in fields.items()
            for message in messages
        ][:_MAX_FAULTS]
        if faults:
            detail = "; ".join(f"{fault.field}: {fault.detail}" for fault in faults)
        elif detail == HTTPStatus(status).phrase or status == 413:
            detail = _DETAILS.get(status, detail)
        allowed = getattr(request.routing_exception, "valid_methods", None)
        headers = {"Allow": ", ".join(sorted(allowed))} if allowed and status == 405 else dict(error.headers)
        return problem(status, detail, headers, errors=faults or None)


def problem(status: int, detail: str, headers: Mapping[str, Any] | None = None, **more: Any) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, **more)
    absent = {name for name, value in body if value is None}
    return Response(body.model_dump_json(exclude=absent), status, headers, mimetype=MEDIA_TYPE)

"""The HTTP application, assembled."""

import codecs
from pathlib import Path
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Request, Response, request
from flask.json.provider import JSONProvider
from pydantic_core import from_json

from mild_runtime.access.tokens import Tokens
from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.northbound import (
    audit,
    configuration,
    console,
    events,
    health,
    incidents,
    intents,
    learning,
    maintenance,
    remediations,
    silences,
    status,
    tokens,
    topology,
)
from mild_runtime.northbound.guard import Guard, is_guarded
from mild_runtime.northbound.problems import MAX_BODY_BYTES, report_problems
from mild_runtime.northbound.reference import describe
from mild_runtime.northbound.schemas import encode

PREFIX = "/api/v1"


class _Json(JSONProvider):
    """Pydantic's parser is the faster, and refuses deep nesting, NaN and half characters."""

    def dumps(self, obj: Any, **kwargs: Any) -> str:
        return encode(obj).decode()

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        text = s.removeprefix(codecs.BOM_UTF8) if isinstance(s, bytes) else s
        return from_json(text or "{}", allow_inf_nan=False)


class _Request(Request):
    def on_json_loading_failed(self, e: ValueError | None) -> Any:
        raise HTTPError(400, f"the body is not JSON in UTF-8: {e}")


def create_api(assurance: Assurance, admin_secret: str, config_file: Path | None = None) -> APIFlask:
    without: Any = dict.fromkeys(("static_folder", "docs_oauth2_redirect_path"))
    app = APIFlask(__name__, "MILD Assurance", status.VERSION, **without)
    app.request_class = _Request
    # One more, because Werkzeug cuts a chunked body off at its limit without a word.
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1
    app.json = _Json(app)
    app.url_map.merge_slashes = False
    known = Tokens(assurance.store, admin_secret)
    guard = Guard(known, assurance.scheduler.now)
    app.before_request(guard.check)
    app.after_request(guard.settle)
    app.before_request(_take_in_request)
    app.after_request(_make_cacheable)
    report_problems(app)
    describe(app)
    for resource in (
        status.blueprint(assurance),
        intents.blueprint(assurance),
        incidents.blueprint(assurance),
        learning.blueprint(assurance),
        remediations.blueprint(assurance),
        silences.blueprint(assurance),
        maintenance.blueprint(assurance),
        topology.blueprint(assurance),
        events.blueprint(assurance, known),
        audit.blueprint(assurance),
        configuration.blueprint(assurance, config_file),
        tokens.blueprint(assurance, known),
    ):
        app.register_blueprint(resource, url_prefix=PREFIX)
    app.register_blueprint(health.blueprint(assurance))
    app.register_blueprint(console.blueprint())
    return app


def _take_in_request() -> None:
    """The whole of it, so that no route waits for a client."""
    if not is_guarded(request.path):
        return
    if len(request.get_data()) > MAX_BODY_BYTES:
        raise HTTPError(413)
    for name, values in request.args.lists():
        if len(values) > 1:
            raise InputError(f"{name[:200]}: is given more than once")


def _make_cacheable(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    if not is_guarded(request.path):
        return response
    response.headers["Cache-Control"] = "no-store"
    if request.method in ("GET", "HEAD") and response.status_code == 200 and not response.is_streamed:
        response.headers["Cache-Control"] = "private, no-cache"
        response.add_etag()
        if request.if_none_match.contains_weak(str(response.get_etag()[0])):
            response.status_code = 304
    return response

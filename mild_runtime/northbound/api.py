"""The HTTP application, assembled."""

import codecs
from pathlib import Path
from typing import Any

from apiflask import APIFlask
from flask import Response, request
from flask.json.provider import JSONProvider
from pydantic_core import from_json

from mild_runtime.access.tokens import Tokens
from mild_runtime.assurance import Assurance
from mild_runtime.northbound import (
    audit,
    configuration,
    events,
    health,
    incidents,
    intents,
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


def create_api(assurance: Assurance, admin_secret: str, config_file: Path | None = None) -> APIFlask:
    without: Any = dict.fromkeys(("static_folder", "docs_oauth2_redirect_path"))
    app = APIFlask(__name__, "MILD Assurance", status.VERSION, **without)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.json = _Json(app)
    app.url_map.merge_slashes = False
    known = Tokens(assurance.store, admin_secret)
    app.before_request(Guard(known, assurance.scheduler.now).check)
    app.after_request(_make_cacheable)
    report_problems(app)
    describe(app)
    for resource in (
        status.blueprint(assurance),
        intents.blueprint(assurance),
        incidents.blueprint(assurance),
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
    return app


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

"""The HTTP application: the token that guards /api, errors, health checks and metrics."""

import hmac
import logging
from importlib.metadata import version
from typing import Any

from apiflask import APIFlask, HTTPError, HTTPTokenAuth
from flask import Response
from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.northbound.metrics import Metrics
from mild_runtime.northbound.resources import resources
from mild_runtime.northbound.schemas import Health
from mild_runtime.remediation.desk import Refused
from mild_runtime.store.database import NotFound

LOG = logging.getLogger(__name__)

_MAX_BODY_BYTES = 1_000_000


def create_api(assurance: Assurance, token: str) -> APIFlask:
    app = APIFlask(__name__, "MILD Assurance", version("mild-assurance"), docs_path=None, static_folder=None)  # type: ignore[arg-type]
    app.config.update(OPENAPI_VERSION="3.1.0", MAX_CONTENT_LENGTH=_MAX_BODY_BYTES)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    auth = HTTPTokenAuth()

    @auth.verify_token
    def actor(offered: str | None) -> str | None:
        return "admin" if hmac.compare_digest((offered or "").encode(), token.encode()) else None

    app.register_blueprint(resources(assurance, auth))
    _add_health(app, assurance)
    for kind, status in ((NotFound, 404), (InputError, 422)):
        app.register_error_handler(kind, lambda error, status=status: ({"message": str(error)}, status))

    @app.errorhandler(Refused)
    def refused(error: Refused) -> tuple[dict[str, Any], int]:
        instead = error.instead.model_dump(mode="json") if error.instead else None
        return {"message": str(error), "suggestion": instead}, 409

    @app.errorhandler(SQLAlchemyError)
    def store_failed(error: SQLAlchemyError) -> tuple[dict[str, str], int]:
        LOG.error("the database failed: %s", getattr(error, "orig", error))
        return {"message": "the database cannot be used just now; the log says why"}, 503

    return app


def _add_health(app: APIFlask, assurance: Assurance) -> None:
    metrics = Metrics(assurance)

    @app.get("/healthz")
    @app.output(Health)
    def alive() -> Health:
        """The process answers."""
        return Health(status="ok")

    @app.get("/readyz")
    @app.output(Health)
    @app.doc(responses={503: "Not ready, and why"})
    def ready() -> Health:
        """Steps are running, and there are connected switches, all holding our rules."""
        situation = assurance.situation()
        connected = [dpid for dpid, switch in assurance.network.switches.items() if switch.connected]
        if not assurance.steps or situation.now - situation.sample.time > 3 * assurance.config.step + 10:
            raise HTTPError(503, "no step has run lately")
        if not connected:
            raise HTTPError(503, "no switch is connected")
        if behind := sum(not assurance.fabric.in_sync(dpid) for dpid in connected):
            raise HTTPError(503, f"{behind} of {len(connected)} switches are not in sync")
        return Health(status="ready")

    @app.get("/metrics")
    def scrape() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(metrics.text(), content_type="text/plain; version=0.0.4; charset=utf-8")

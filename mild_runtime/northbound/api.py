"""The REST API. Everything under /api needs the token."""

import hmac
import logging
from importlib.metadata import version
from typing import Any

from apiflask import APIBlueprint, APIFlask, HTTPError, HTTPTokenAuth
from flask import Response
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.assurance import Assurance
from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.northbound import views
from mild_runtime.northbound.metrics import Metrics
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Remediation, Stage
from mild_runtime.store.database import AuditEntry, NotFound

LOG = logging.getLogger(__name__)

_MAX_BODY_BYTES = 1_000_000
_REFUSED: Any = {404: "No such remediation", 409: "It does not fit the remediation's state or the network's"}


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid")

    before: int | None = Field(None, ge=1, lt=2**31, description="Only items with a lower id.")
    limit: int = Field(100, ge=1, le=1000)


class IncidentPage(Page):
    state: IncidentState | None = None


class RemediationPage(Page):
    state: Stage | None = None


class Intents(BaseModel):
    items: list[views.IntentView]


class Incidents(BaseModel):
    items: list[Incident]


class Remediations(BaseModel):
    items: list[Remediation]


class AuditLog(BaseModel):
    items: list[AuditEntry]


class Health(BaseModel):
    status: str


def create_api(assurance: Assurance, token: str) -> APIFlask:
    app = APIFlask(__name__, "MILD Assurance", version("mild-assurance"), docs_path=None, static_folder=None)  # type: ignore[arg-type]
    app.config.update(OPENAPI_VERSION="3.1.0", MAX_CONTENT_LENGTH=_MAX_BODY_BYTES)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    auth = HTTPTokenAuth()

    @auth.verify_token
    def actor(offered: str | None) -> str | None:
        return "admin" if hmac.compare_digest((offered or "").encode(), token.encode()) else None

    app.register_blueprint(_resources(assurance, auth))
    _add_health(app, assurance)
    for kind, status in ((NotFound, 404), (Refused, 409)):
        app.register_error_handler(kind, lambda error, status=status: ({"message": str(error)}, status))

    @app.errorhandler(SQLAlchemyError)
    def store_failed(error: SQLAlchemyError) -> tuple[dict[str, str], int]:
        LOG.error("the database failed: %s", getattr(error, "orig", error))
        return {"message": "the database cannot be used just now; the log says why"}, 503

    return app


def _resources(assurance: Assurance, auth: HTTPTokenAuth) -> APIBlueprint:
    api = APIBlueprint("api", __name__, url_prefix="/api/v1")
    store, desk = assurance.store, assurance.desk

    @api.before_request
    @api.auth_required(auth)
    def require_token() -> None:
        """Guards every route of the blueprint, so that a new one cannot forget to."""

    @api.get("/intents")
    @api.output(Intents)
    def list_intents() -> Intents:
        """Each intent's compliance and forecast."""
        situation = assurance.situation()
        return Intents(items=[views.intent_view(name, situation) for name in assurance.config.intents])

    @api.get("/intents/<path:name>")
    @api.output(views.IntentView)
    def get_intent(name: str) -> views.IntentView:
        """One intent's compliance and forecast."""
        if name not in assurance.config.intents:
            raise NotFound(f"there is no intent {name!r}")
        return views.intent_view(name, assurance.situation())

    @api.get("/kpis")
    @api.output(views.KpiRow)
    def get_kpis() -> views.KpiRow:
        """The latest row of KPIs, as the model sees it."""
        return views.kpi_row(assurance)

    @api.get("/topology")
    @api.output(views.Topology)
    def get_topology() -> views.Topology:
        """Switches, hosts, and links with their health."""
        return views.topology(assurance)

    @api.get("/incidents")
    @api.input(IncidentPage, location="query", arg_name="page")
    @api.output(Incidents)
    def list_incidents(page: IncidentPage) -> Incidents:
        """Incidents, newest first."""
        return Incidents(items=store.incidents(page.state, page.before, page.limit))

    @api.get("/incidents/<int:id>")
    @api.output(Incident)
    def get_incident(id: int) -> Incident:
        """One incident."""
        return store.incident(id)

    @api.get("/remediations")
    @api.input(RemediationPage, location="query", arg_name="page")
    @api.output(Remediations)
    def list_remediations(page: RemediationPage) -> Remediations:
        """Remediations, newest first."""
        return Remediations(items=store.remediations(page.state, page.before, page.limit))

    @api.get("/remediations/<int:id>")
    @api.output(Remediation)
    def get_remediation(id: int) -> Remediation:
        """One remediation."""
        return store.remediation(id)

    @api.post("/remediations/<int:id>/approve")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    def approve(id: int) -> Remediation:
        """Apply a suggestion. Answers when the switches have confirmed its rules."""
        remediation = desk.approve(id, str(auth.current_user))
        if remediation.ends_as:
            raise Refused(f"remediation {id} could not be applied, and is being undone: {remediation.reason}")
        return remediation

    @api.post("/remediations/<int:id>/reject")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    def reject(id: int) -> Remediation:
        """Turn a suggestion down. The next option, if there is one, is suggested."""
        return desk.reject(id, str(auth.current_user))

    @api.post("/remediations/<int:id>/rollback")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    def roll_back(id: int) -> Remediation:
        """Undo an applied remediation. It stays `rolling_back` while one of its switches is away."""
        return desk.roll_back(id, str(auth.current_user))

    @api.get("/audit")
    @api.input(Page, location="query", arg_name="page")
    @api.output(AuditLog)
    def list_audit(page: Page) -> AuditLog:
        """Who did what and why, newest first."""
        return AuditLog(items=store.audit(page.before, page.limit))

    return api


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

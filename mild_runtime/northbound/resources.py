"""The routes under /api/v1."""

from typing import Any

from apiflask import APIBlueprint, HTTPTokenAuth

from mild_runtime.assurance import Assurance
from mild_runtime.incidents.incident import Incident
from mild_runtime.northbound import views
from mild_runtime.northbound.schemas import (
    AuditLog,
    Findings,
    IncidentPage,
    Incidents,
    Intents,
    NewWindow,
    Page,
    Pause,
    RemediationPage,
    Remediations,
    Windows,
)
from mild_runtime.remediation.controls import Window
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Remediation
from mild_runtime.remediation.replay import Inputs, Replayed, read_inputs, replay
from mild_runtime.store.database import NotFound

_REFUSED: Any = {404: "No such remediation", 409: "It does not fit the remediation's state or the network's"}


def resources(assurance: Assurance, auth: HTTPTokenAuth) -> APIBlueprint:
    api = APIBlueprint("api", __name__, url_prefix="/api/v1")
    store, desk, controls = assurance.store, assurance.desk, assurance.controls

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

    @api.get("/remediations/<int:id>/inputs")
    @api.output(Inputs)
    def get_inputs(id: int) -> Inputs:
        """Everything that a suggestion was decided from."""
        return read_inputs(store.inputs(store.remediation(id).id))

    @api.get("/remediations/<int:id>/replay")
    @api.output(Replayed)
    def get_replay(id: int) -> Replayed:
        """Decide again from the stored inputs. Nothing is sent to a switch."""
        return replay(store.remediation(id), read_inputs(store.inputs(id)), assurance.settings)

    @api.get("/findings")
    @api.output(Findings)
    def list_findings() -> Findings:
        """Intents that conflict or do not fit, and rules that others have changed or shadowed."""
        return Findings(items=assurance.findings)

    @api.get("/pause")
    @api.output(Pause)
    def get_pause() -> Pause:
        """Whether remediation is paused."""
        return Pause(paused=controls.paused)

    @api.post("/pause")
    @api.output(Pause)
    def pause() -> Pause:
        """Stop all approvals, verdicts and releases. Forwarding goes on, and a rollback still works."""
        controls.set_paused(True, str(auth.current_user))
        return Pause(paused=True)

    @api.post("/resume")
    @api.output(Pause)
    def resume() -> Pause:
        """End a pause."""
        controls.set_paused(False, str(auth.current_user))
        return Pause(paused=False)

    @api.get("/maintenance")
    @api.output(Windows)
    def list_windows() -> Windows:
        """Maintenance windows under way or still to come."""
        return Windows(items=controls.windows[::-1])

    @api.post("/maintenance")
    @api.input(NewWindow, arg_name="window")
    @api.output(Window, status_code=201)
    def schedule_window(window: NewWindow) -> Window:
        """Drain a link or a switch for a time, and keep paths off it."""
        return controls.schedule(**dict(window), actor=str(auth.current_user))

    @api.delete("/maintenance/<int:id>")
    @api.output({}, status_code=204)
    def end_window(id: int) -> str:
        """End or cancel a window."""
        controls.cancel(id, str(auth.current_user))
        return ""

    return api

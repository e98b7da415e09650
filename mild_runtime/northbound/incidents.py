"""Incidents, with the silences that mute them."""

from apiflask import APIBlueprint
from pydantic_core import to_json

from mild_runtime.assurance import Assurance
from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.northbound.schemas import Listing, Page, Text, page_of
from mild_runtime.store import listing


class IncidentView(Incident):
    silenced_by: list[str]


class IncidentQuery(Page):
    state: IncidentState | None = None
    intent: Text | None = None
    """Only those in which it was troubled or a victim."""


class Incidents(Listing):
    items: list[IncidentView]


def incident_view(incident: Incident, assurance: Assurance) -> IncidentView:
    is_open = incident.state is IncidentState.OPEN
    muting = assurance.silences.of_incident(incident, assurance.scheduler.now()) if is_open else []
    return IncidentView(**vars(incident), silenced_by=muting)


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("incidents", __name__)
    store = assurance.store

    @api.get("/incidents")
    @api.input(IncidentQuery, location="query", arg_name="query")
    @api.output(Incidents)
    def list_incidents(query: IncidentQuery) -> Incidents:
        """Incidents, newest first."""
        conditions = listing.equal(store, "incidents", state=query.state)
        if query.intent:
            quoted = to_json(query.intent).decode()
            conditions.append(store.tables["incidents"].c.body.contains(quoted, autoescape=True))
        rows = listing.rows(store, "incidents", conditions, query.before, query.limit + 1)
        views = (
            incident_view(incident, assurance)
            for incident in (Incident.model_validate_json(row["body"]) for row in rows)
            if not query.intent or query.intent in (*incident.troubled, *incident.victims)
        )
        return Incidents(**page_of(views, query.limit))

    @api.get("/incidents/<int:id>")
    @api.output(IncidentView)
    def get_incident(id: int) -> IncidentView:
        """One incident."""
        return incident_view(store.incident(id), assurance)

    return api

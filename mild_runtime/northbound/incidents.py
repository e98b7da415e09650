"""Incidents, with the silences that mute them."""

from collections.abc import Iterator

from apiflask import APIBlueprint
from flask import Response

from mild_runtime.assurance import Assurance
from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.northbound.schemas import Listing, Page, Text, encode, page_of, with_fields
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
    return IncidentView(**vars(incident), silenced_by=_muting(incident, assurance))


def _muting(incident: Incident, assurance: Assurance) -> list[str]:
    is_open = incident.state is IncidentState.OPEN
    return assurance.silences.of_incident(incident, assurance.scheduler.now()) if is_open else []


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("incidents", __name__)
    store = assurance.store

    def found(query: IncidentQuery) -> Iterator[tuple[int, bytes]]:
        conditions = listing.equal(store, "incidents", state=query.state)
        if query.intent:
            quoted = encode(query.intent).decode()
            conditions.append(store.tables["incidents"].c.body.contains(quoted, autoescape=True))
        for row in listing.rows(store, "incidents", conditions, query.before, query.limit + 1):
            muting = []
            if query.intent or row.state == IncidentState.OPEN:
                incident = Incident.model_validate_json(row.body)
                if query.intent and query.intent not in (*incident.troubled, *incident.victims):
                    continue
                muting = _muting(incident, assurance)
            yield row.id, with_fields(row.body.encode(), {"silenced_by": muting})

    @api.get("/incidents")
    @api.input(IncidentQuery, location="query", arg_name="query")
    @api.output(Incidents)
    def list_incidents(query: IncidentQuery) -> Response:
        """Incidents, newest first."""
        return page_of(found(query), query.limit)

    @api.get("/incidents/<int:id>")
    @api.output(IncidentView)
    def get_incident(id: int) -> IncidentView:
        """One incident."""
        return incident_view(store.incident(id), assurance)

    return api

"""Remediations: suggested or asked for, then approved, rejected or rolled back."""

from typing import Any, Literal

from apiflask import APIBlueprint
from flask import Response, g
from pydantic import Field

from mild_runtime.access.tokens import Role
from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.northbound.guard import actor, needs
from mild_runtime.northbound.schemas import MAX_ID, Listing, Page, Request, Text, page_of
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Remediation, Stage
from mild_runtime.remediation.replay import Inputs, Replayed, read_inputs, replay
from mild_runtime.store import listing
from mild_runtime.store.database import NotFound
from mild_runtime.units import parse_rate

_REFUSED: Any = {409: "It does not fit the remediation's state or the network's"}


class RemediationQuery(Page):
    state: Stage | None = None
    incident: int | None = Field(None, ge=1, le=MAX_ID)


class ManualRemediation(Request):
    action: Literal["reroute", "limit"]
    traffic: Text
    """An intent, or for a limit also limitable traffic."""
    link: Text = Field(examples=["s1:2"])
    """The link to avoid or to limit it on, by name or by one end."""
    rate: str | None = Field(None, max_length=30, examples=["2Mbit/s"])
    dry_run: bool = False


class Remediations(Listing):
    items: list[Remediation]


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("remediations", __name__)
    store, desk = assurance.store, assurance.desk

    def inputs_of(id: int) -> Inputs:
        if store.remediation(id).incident_id is None:
            raise NotFound(f"remediation {id} was asked for by an operator, so it has no inputs")
        return read_inputs(store.inputs(id))

    @api.get("/remediations")
    @api.input(RemediationQuery, location="query", arg_name="query")
    @api.output(Remediations)
    def list_remediations(query: RemediationQuery) -> Response:
        """Remediations, newest first."""
        conditions = listing.equal(store, "remediations", state=query.state, incident_id=query.incident)
        rows = listing.rows(store, "remediations", conditions, query.before, query.limit + 1)
        return page_of(((row.id, row.body.encode()) for row in rows), query.limit)

    @api.post("/remediations")
    @api.input(ManualRemediation, arg_name="asked")
    @api.output(Remediation, status_code=201)
    @api.doc(responses={200: "A dry run's plan, with id 0. It is not kept", 409: "Nothing can be planned"})
    @needs(Role.APPROVER)
    def request_remediation(asked: ManualRemediation) -> tuple[Remediation, int]:
        """Plan a reroute or a limit. Like a suggestion, it waits for approval."""
        if (asked.action == "limit") != (asked.rate is not None):
            raise InputError("rate: a limit needs one, and a reroute takes none")
        rate = None if asked.rate is None else parse_rate(asked.rate)
        planned = desk.request(asked.traffic, asked.link, rate, actor(), asked.dry_run)
        g.changes_nothing = asked.dry_run
        return planned, 200 if asked.dry_run else 201

    @api.get("/remediations/<int:id>")
    @api.output(Remediation)
    def get_remediation(id: int) -> Remediation:
        """One remediation."""
        return store.remediation(id)

    @api.post("/remediations/<int:id>/approve")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    @needs(Role.APPROVER)
    def approve(id: int) -> Remediation:
        """Apply a suggestion. Answers when the switches have confirmed its rules."""
        remediation = desk.approve(id, actor())
        if remediation.ends_as:
            raise Refused(f"remediation {id} could not be applied, and is being undone: {remediation.reason}")
        return remediation

    @api.post("/remediations/<int:id>/reject")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    @needs(Role.APPROVER)
    def reject(id: int) -> Remediation:
        """Turn a suggestion down. The next option, if there is one, is suggested."""
        return desk.reject(id, actor())

    @api.post("/remediations/<int:id>/rollback")
    @api.output(Remediation)
    @api.doc(responses=_REFUSED)
    @needs(Role.APPROVER)
    def roll_back(id: int) -> Remediation:
        """Undo an applied remediation. It stays `rolling_back` while one of its switches is away."""
        return desk.roll_back(id, actor())

    @api.get("/remediations/<int:id>/inputs")
    @api.output(Inputs)
    def get_inputs(id: int) -> Inputs:
        """Everything that a suggestion was decided from."""
        return inputs_of(id)

    @api.get("/remediations/<int:id>/replay")
    @api.output(Replayed)
    def get_replay(id: int) -> Replayed:
        """Decide again from the stored inputs. Nothing is sent to a switch."""
        return replay(store.remediation(id), inputs_of(id), assurance.settings)

    return api

"""Operators' verdicts on incidents."""

from typing import Self

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field, model_validator

from mild_runtime.access.tokens import Role
from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.learning.verdicts import REVIEWED, IncidentVerdict, NamedCause, Review, Word
from mild_runtime.northbound.guard import actor, needs
from mild_runtime.northbound.schemas import Listing, Page, Request, Text, page_of
from mild_runtime.records import moment
from mild_runtime.yaml_files import did_you_mean


class NewVerdict(Request):
    verdict: Word
    cause: NamedCause | None = None
    """The true cause. It goes with `corrected`, and only with that."""
    comment: Text = ""

    @model_validator(mode="after")
    def _cause_goes_with_correction(self) -> Self:
        if (self.verdict is Word.CORRECTED) != (self.cause is not None):
            raise ValueError("a cause is needed with the verdict `corrected`, and goes with no other")
        return self


class ReviewQuery(Request):
    limit: int = Field(20, ge=1, le=REVIEWED)


class VerdictList(Listing):
    items: list[IncidentVerdict]


class Reviews(Listing):
    items: list[Review]


def add_verdicts(api: APIBlueprint, assurance: Assurance) -> None:
    verdicts, now = assurance.learning.verdicts, assurance.scheduler.now

    def check(cause: NamedCause) -> None:
        network = assurance.network
        known = [
            *(assurance.config.intents if cause.kind == "intent" else map(network.link_name, network.links))
        ]
        if cause.name not in known:
            name = cause.name[:200]
            raise InputError(f"cause.name: no {cause.kind} is named {name!r}{did_you_mean(name, known)}")

    @api.put("/incidents/<int:id>/verdict")
    @api.input(NewVerdict, arg_name="new")
    @api.output(IncidentVerdict)
    @needs(Role.APPROVER)
    def give_verdict(id: int, new: NewVerdict) -> IncidentVerdict:
        """Confirm, correct or dismiss an incident. The scorecard and retraining follow this word."""
        assurance.store.incident(id)
        if new.cause:
            check(new.cause)
        verdicts.give(verdict := IncidentVerdict(incident_id=id, by=actor(), at=moment(now()), **dict(new)))
        return verdict

    @api.get("/incidents/<int:id>/verdict")
    @api.output(IncidentVerdict)
    def get_verdict(id: int) -> IncidentVerdict:
        """The latest verdict on an incident."""
        return verdicts.of(id)

    @api.delete("/incidents/<int:id>/verdict")
    @api.output({}, status_code=204)
    @needs(Role.APPROVER)
    def withdraw_verdict(id: int) -> str:
        """Withdraw a verdict."""
        verdicts.withdraw(id, now(), actor())
        return ""

    @api.get("/verdicts")
    @api.input(Page, location="query", arg_name="query")
    @api.output(VerdictList)
    def list_verdicts(query: Page) -> Response:
        """Verdicts, the newest incident first."""
        found = verdicts.page(query.before, query.limit + 1)
        return page_of(((each.incident_id, each.model_dump_json().encode()) for each in found), query.limit)

    @api.get("/reviews")
    @api.input(ReviewQuery, location="query", arg_name="query")
    @api.output(Reviews)
    def list_reviews(query: ReviewQuery) -> Reviews:
        """Incidents that have no verdict, the unsure ones first."""
        return Reviews(items=verdicts.queue(query.limit))

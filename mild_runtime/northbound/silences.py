"""Silences, as Alertmanager's API has them."""

from functools import lru_cache

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from mild_runtime.access.tokens import Role
from mild_runtime.assurance import Assurance
from mild_runtime.incidents.silences import CAMEL_CASE, Matcher, Silence, SilenceState
from mild_runtime.northbound.guard import actor, needs
from mild_runtime.northbound.schemas import Listing, Remark, Request, Text, Time, encoded_reply
from mild_runtime.records import Record


class SilenceQuery(Request):
    state: SilenceState | None = None


class NewSilence(Request):
    model_config = CAMEL_CASE

    matchers: list[Matcher] = Field(min_length=1, max_length=10)
    """All have to fit. A violation is muted only if a matcher on `kind` spells out `violation`."""
    starts_at: Time | None = None
    """Now, if left out or past."""
    ends_at: Time
    comment: Remark = ""
    created_by: Text | None = None
    """Ignored: it is the token's name."""


class SilenceStatus(Record):
    state: SilenceState


class SilenceView(Silence):
    status: SilenceStatus


class SilenceList(Listing):
    items: list[SilenceView]


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("silences", __name__)
    silences, now = assurance.silences, assurance.scheduler.now

    def view(silence: Silence) -> SilenceView:
        return SilenceView(**vars(silence), status=SilenceStatus(state=silence.state(now())))

    def put(id: str | None, new: NewSilence) -> SilenceView:
        return view(silences.put(id, new.matchers, new.starts_at, new.ends_at, new.comment, actor(), now()))

    @lru_cache(len(SilenceState) + 1)
    def encoded(_stretch: object, state: SilenceState | None) -> bytes:
        listed = SilenceList(items=list(map(view, silences.listed(now(), state))))
        return listed.model_dump_json(by_alias=True).encode()

    @api.get("/silences")
    @api.input(SilenceQuery, location="query", arg_name="query")
    @api.output(SilenceList)
    def list_silences(query: SilenceQuery) -> Response:
        """Silences, the last changed first. Expired ones stay for five days."""
        return encoded_reply(encoded(silences.stretch(now()), query.state))

    @api.post("/silences")
    @api.input(NewSilence, arg_name="new")
    @api.output(SilenceView, status_code=201)
    @needs(Role.APPROVER)
    def create_silence(new: NewSilence) -> SilenceView:
        """Mute notifications for a time. Incidents still open, and remediations are still suggested."""
        return put(None, new)

    @api.get("/silences/<id>")
    @api.output(SilenceView)
    def get_silence(id: str) -> SilenceView:
        """One silence."""
        return view(silences.get(id, now()))

    @api.put("/silences/<id>")
    @api.input(NewSilence, arg_name="new")
    @api.output(SilenceView)
    @api.doc(responses={409: "It has expired"})
    @needs(Role.APPROVER)
    def change_silence(id: str, new: NewSilence) -> SilenceView:
        """Change or extend a silence."""
        return put(id, new)

    @api.delete("/silences/<id>")
    @api.output({}, status_code=204)
    @needs(Role.APPROVER)
    def expire_silence(id: str) -> str:
        """End a silence now."""
        silences.expire(id, actor(), now())
        return ""

    return api

"""Intents: reading them, and changing them with live effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from apiflask import APIBlueprint, HTTPError
from flask import Response, g, jsonify, request
from pydantic import Field
from werkzeug.http import generate_etag

from mild_runtime.access.tokens import Role
from mild_runtime.assurance import Assurance
from mild_runtime.intents.catalogue import AdminState, Entry, Source
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import MAX_INTENTS
from mild_runtime.intents.spec import Spec
from mild_runtime.northbound.guard import actor, needs
from mild_runtime.northbound.intent_rules import Preview, RuleView, preview, rules_of
from mild_runtime.northbound.intent_views import IntentView, IntentViews, compliance_of
from mild_runtime.northbound.schemas import Listing, Remark, Request, Text, encoded_reply, page_of
from mild_runtime.remediation.desk import Refused
from mild_runtime.situation import Situation


class IntentQuery(Request):
    state: State | None = None
    admin: AdminState | None = None
    source: Source | None = None
    q: Text = ""
    """Part of the name, in any case."""
    after: Text = ""
    """Only names that sort after this one."""
    limit: int = Field(1000, ge=1, le=MAX_INTENTS)

    def admits(self, name: str, entry: Entry, situation: Situation) -> bool:
        return (
            self.admin in (None, entry.admin.state)
            and self.source in (None, entry.source)
            and self.state in (None, compliance_of(name, entry, situation).state)
        )


class NewIntent(Spec):
    name: str = Field(examples=["branch"])


class Suspension(Request):
    reason: Remark = ""


class Intents(Listing):
    items: list[IntentView]


class Rules(Listing):
    items: list[RuleView]


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("intents", __name__)
    catalogue, views = assurance.catalogue, IntentViews(assurance)

    def view(name: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
        catalogue.entry(name)
        return encoded_reply(dict(views.of([name]))[name], status, headers)

    def spec_reply(name: str) -> Response:
        return jsonify(catalogue.spec(name).written())

    @contextmanager
    def changing(name: str) -> Iterator[None]:
        with assurance.fabric.lock:
            etag = generate_etag(spec_reply(name).data) if name in catalogue.entries else None
            if "If-Match" in request.headers and not (etag and request.if_match.contains(etag)):
                raise HTTPError(412, f"intent {name!r} has changed since its spec was read")
            if etag and request.if_none_match.contains_weak(etag):
                raise HTTPError(412, f"intent {name!r} exists already")
            before = catalogue.entries
            yield
            if catalogue.entries is not before:
                assurance.reconfigure(catalogue.merged(assurance.settings))

    @api.get("/intents")
    @api.input(IntentQuery, location="query", arg_name="query")
    @api.output(Intents)
    def list_intents(query: IntentQuery) -> Response:
        """Each intent's state, compliance and forecast, by name."""
        situation, entries, part = assurance.situation(), catalogue.entries, query.q.casefold()
        names = [name for name in entries if name > query.after and part in name.casefold()]
        if query.admin or query.source or query.state:
            names = [name for name in names if query.admits(name, entries[name], situation)]
        return page_of(views.of(names), query.limit, "after")

    @api.post("/intents")
    @api.input(NewIntent, arg_name="new")
    @api.output(IntentView, status_code=201)
    def create_intent(new: NewIntent) -> Response:
        """Declare an intent. It may name built-in KPIs and those of the configuration file."""
        with changing(new.name):
            if new.name in catalogue.entries:
                raise Refused(f"intent {new.name!r} exists already")
            catalogue.put(new.name, new, actor())
        return view(new.name, 201, {"Location": f"{request.path}/{quote(new.name)}"})

    @api.get("/intents/<path:name>")
    @api.output(IntentView)
    def get_intent(name: str) -> Response:
        """One intent's state, compliance and forecast."""
        return view(name)

    @api.put("/intents/<path:name>")
    @api.input(Spec, arg_name="spec")
    @api.output(IntentView)
    @api.doc(responses={201: "Created", 409: "It is in the file", 412: "If-Match or If-None-Match failed"})
    def put_intent(name: str, spec: Spec) -> Response:
        """Create or replace an intent.

        `If-Match` takes the ETag of its spec. With `If-None-Match: *` it is only created.
        """
        with changing(name):
            status = 200 if name in catalogue.entries else 201
            catalogue.put(name, spec, actor())
        return view(name, status)

    @api.post("/intents/<path:name>/preview")
    @api.input(Spec, arg_name="spec")
    @api.output(Preview)
    def preview_intent(name: str, spec: Spec) -> Preview:
        """What PUT would do with this body: the paths, new conflicts and rule changes. Nothing is kept."""
        g.changes_nothing = True
        return preview(name, catalogue.checked(name, spec), assurance)

    @api.delete("/intents/<path:name>")
    @api.output({}, status_code=204)
    @api.doc(responses={409: "It is in the file, or another depends on it", 412: "If-Match failed"})
    def delete_intent(name: str) -> str:
        """Delete an intent and its rules."""
        with changing(name):
            catalogue.delete(name, actor())
        return ""

    @api.get("/intents/<path:name>/spec")
    @api.output(Spec)
    def get_spec(name: str) -> Response:
        """Its definition, as PUT takes it."""
        return spec_reply(name)

    @api.post("/intents/<path:name>/suspend")
    @api.input(Suspension, arg_name="why")
    @api.output(IntentView)
    @needs(Role.APPROVER)
    def suspend(name: str, why: Suspension) -> Response:
        """Stop judging it, and lift its cap. Its traffic is still forwarded and measured."""
        with changing(name):
            catalogue.set_suspended(name, True, actor(), why.reason)
        return view(name)

    @api.post("/intents/<path:name>/resume")
    @api.output(IntentView)
    @needs(Role.APPROVER)
    def resume(name: str) -> Response:
        """End a suspension."""
        with changing(name):
            catalogue.set_suspended(name, False, actor())
        return view(name)

    @api.get("/intents/<path:name>/rules")
    @api.output(Rules)
    def list_rules(name: str) -> Rules:
        """The flows and meters that classify, count, limit and divert its traffic."""
        catalogue.entry(name)
        return Rules(items=list(rules_of(name, assurance)))

    return api

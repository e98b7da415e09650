"""Who did what, and why."""

from collections.abc import Iterator
from itertools import islice

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from mild_runtime.assurance import Assurance
from mild_runtime.northbound.schemas import MAX_ID, Listing, Page, Request, Text, Time, encode, page_of, plain
from mild_runtime.records import moment
from mild_runtime.store import listing
from mild_runtime.store.database import AuditEntry, Store

_LINES = "application/x-ndjson"
_BATCH = 250


class AuditFilter(Request):
    actor: Text | None = None
    subject: Text | None = Field(None, examples=["remediation 3"])
    event: Text | None = None
    since: Time | None = None
    until: Time | None = None


class AuditQuery(Page, AuditFilter):
    pass


class ExportQuery(AuditFilter):
    after: int | None = Field(None, ge=0, le=MAX_ID)
    """Only entries with a higher id, to go on from an earlier export."""


class AuditLog(Listing):
    items: list[AuditEntry]


def entries(
    store: Store, wanted: AuditFilter, start: int | None, batch: int, oldest_first: bool = False
) -> Iterator[tuple[int, bytes]]:
    time = store.tables["audit"].c.time
    conditions = listing.equal(store, "audit", actor=wanted.actor, subject=wanted.subject, event=wanted.event)
    conditions += listing.audit_since(store, wanted.since.timestamp()) if wanted.since else []
    conditions += [time < wanted.until.timestamp()] if wanted.until else []
    fields = [str(column.name) for column in store.tables["audit"].c]
    for row in listing.rows(store, "audit", conditions, start, batch, oldest_first):
        entry = dict(zip(fields, row, strict=True))
        entry["time"] = moment(entry["time"])
        yield entry["id"], encode(entry)


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("audit", __name__)

    @api.get("/audit")
    @api.input(AuditQuery, location="query", arg_name="query")
    @api.output(AuditLog)
    def list_audit(query: AuditQuery) -> Response:
        """Who did what and why, newest first."""
        return page_of(entries(assurance.store, query, query.before, query.limit + 1), query.limit)

    @api.get("/audit.jsonl")
    @api.input(ExportQuery, location="query", arg_name="query")
    @api.doc(responses=plain(_LINES))
    def export_audit(query: ExportQuery) -> Response:
        """The whole audit as JSON lines, oldest first."""

        def lines() -> Iterator[bytes]:
            found = entries(assurance.store, query, query.after, _BATCH, oldest_first=True)
            while chunk := b"".join(entry + b"\n" for _, entry in islice(found, _BATCH)):
                yield chunk
                assurance.scheduler.sleep(0)

        return Response(lines(), mimetype=_LINES)

    return api

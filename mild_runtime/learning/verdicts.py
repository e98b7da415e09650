"""What operators say of incidents, and which incidents most need their word."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal

import sqlalchemy as sa

from mild_runtime.incidents.incident import CauseKind, Incident, IncidentState
from mild_runtime.records import Record
from mild_runtime.store.database import NotFound, Store

REVIEWED = 1000
"""The queue is drawn from this many of the latest incidents that have no verdict."""


class Word(StrEnum):
    CONFIRMED = "confirmed"
    CORRECTED = "corrected"
    DISMISSED = "dismissed"


class NamedCause(Record):
    kind: Literal["intent", "link"]
    name: str


class IncidentVerdict(Record):
    incident_id: int
    verdict: Word
    cause: NamedCause | None
    """The true cause, when the verdict is `corrected`."""
    comment: str
    by: str
    at: datetime


class Review(Record):
    incident: Incident
    doubt: float
    """From 0 to 1. It orders the queue, and is not a probability."""
    reason: str


def doubt_about(incident: Incident) -> tuple[float, str]:
    cause = incident.cause
    if cause.kind is CauseKind.UNCLEAR:
        return 1.0, "the cause is unclear"
    if cause.kind is CauseKind.INTENT and incident.shows_first_in not in (None, cause.name):
        return 0.8, f"the cause was first put in {incident.shows_first_in}, and later in {cause.name}"
    if incident.violated_at is None and incident.state is IncidentState.RESOLVED:
        return 0.7, "no objective broke: it was a false alarm, or the failure was prevented"
    if cause.kind is CauseKind.INTENT and incident.victims:
        return 0.5, "several intents were in trouble, and no link explains it"
    if incident.violated_at is None:
        return 0.3, "no objective has broken yet"
    return 0.1, "an objective broke, and the cause is clear"


class Verdicts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = store.tables["verdicts"]

    def give(self, verdict: IncidentVerdict) -> None:
        row = {"id": verdict.incident_id, "verdict": verdict.verdict.value, "body": verdict.model_dump_json()}
        said = [
            f"the cause is {cause.kind} {cause.name}" if (cause := verdict.cause) else "",
            verdict.comment,
        ]
        note = "; ".join(filter(None, said)) or None
        self._replace(
            verdict.incident_id, row, verdict.at.timestamp(), verdict.by, verdict.verdict.value, note
        )

    def withdraw(self, incident: int, now: float, actor: str) -> None:
        self._replace(self.of(incident).incident_id, None, now, actor, "verdict withdrawn", None)

    def of(self, incident: int) -> IncidentVerdict:
        for found in self._load(self._table.c.id == self._store.incident(incident).id):
            return found
        raise NotFound(f"incident {incident} has no verdict")

    def page(self, before: int | None, limit: int | None) -> list[IncidentVerdict]:
        return self._load(self._table.c.id < before if before else sa.true(), limit)

    def queue(self, limit: int) -> list[Review]:
        """The unsure first, and of equals the newest."""
        incidents = self._store.tables["incidents"].c
        unjudged = sa.select(incidents.body).where(~sa.exists().where(self._table.c.id == incidents.id))
        with self._store.engine.connect() as connection:
            bodies = connection.scalars(unjudged.order_by(incidents.id.desc()).limit(REVIEWED)).all()
        reviews = [
            Review(incident=incident, doubt=doubt, reason=reason)
            for incident in map(Incident.model_validate_json, bodies)
            for doubt, reason in [doubt_about(incident)]
        ]
        return sorted(reviews, key=lambda review: -review.doubt)[:limit]

    def _replace(
        self,
        number: int,
        row: Mapping[str, object] | None,
        now: float,
        actor: str,
        event: str,
        note: str | None,
    ) -> None:
        with self._store.writing() as connection:
            connection.execute(self._table.delete().where(self._table.c.id == number))
            if row:
                connection.execute(self._table.insert(), row)
            self._store.log(connection, now, actor, f"incident {number}", event, note)

    def _load(self, condition: sa.ColumnElement[bool], limit: int | None = None) -> list[IncidentVerdict]:
        query = sa.select(self._table.c.body).where(condition).order_by(self._table.c.id.desc()).limit(limit)
        with self._store.engine.connect() as connection:
            return list(map(IncidentVerdict.model_validate_json, connection.scalars(query)))

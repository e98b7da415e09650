"""Incidents, remediations, the audit log and the discovered network, in SQL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.network.graph import Snapshot
from mild_runtime.records import Record
from mild_runtime.remediation.remediation import NEXT_STAGES, Remediation
from mild_runtime.store.engines import create_engine, explained, reflect, revision_of, revisions, upgrade
from mild_runtime.store.lease import Lease

_MIGRATION_LOCK = int.from_bytes(b"MILD")
_LIVE = [stage.value for stage in NEXT_STAGES]
_UNSTORABLE = re.compile("[\\x00\\ud800-\\udfff]")
Stored = TypeVar("Stored", bound=Record)
_SNAPSHOT = TypeAdapter(Snapshot)


class NotFound(Exception):
    pass


class AuditEntry(Record):
    id: int
    time: datetime
    actor: str
    subject: str
    event: str
    note: str | None


class Retention(NamedTuple):
    """How many of the newest are kept. Counts bound the size, and a wrong clock cannot empty them."""

    audit: int = 500_000
    incidents: int = 20_000
    remediations: int = 20_000
    inputs: int = 1000


class Store:
    def __init__(self, url: str) -> None:
        self.engine = create_engine(url)
        with explained("open the database"), self.engine.begin() as connection:
            if self.engine.name == "postgresql":
                # Both of a pair may start at once on an empty database.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if outdated := revision_of(connection) != revisions()[0]:
                upgrade(connection)
            self.tables = tables = reflect(connection).tables
            self.lease = Lease(self.engine, tables["lease"])
            if outdated:
                # A controller of the earlier release must not write to the new schema.
                self.lease.revoke(connection)
        if outdated and self.lease.shared:
            self.engine.dispose()  # The migration's connection has no time limit.
        self._facts, self._audit, self._inputs = tables["facts"], tables["audit"], tables["inputs"]
        self._incidents, self._remediations = tables["incidents"], tables["remediations"]
        self.retention = Retention()

    def close(self) -> None:
        self.lease.close()
        self.engine.dispose()

    @property
    def generation(self) -> int | None:
        return self.lease.generation

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """The transaction of every write: all of it is kept, or none, and none if the lease has passed on."""
        with self.engine.begin() as connection:
            self.lease.fence(connection)
            yield connection

    def log(
        self, connection: sa.Connection, now: float, actor: str, subject: str, event: str, note: str | None
    ) -> None:
        """An audit entry, in the transaction of the change that it records."""
        words = {"actor": actor, "subject": subject, "event": str(event), "note": note}
        entry = {name: text and _UNSTORABLE.sub("\ufffd", text) for name, text in words.items()}
        added = connection.execute(self._audit.insert().returning(self._audit.c.id), {"time": now, **entry})
        number = added.scalar_one()
        _trim(connection, self._audit, number - self.retention.audit)

    def fact(self, name: str) -> str | None:
        return next(
            iter(self._scalars(sa.select(self._facts.c.body).where(self._facts.c.name == name))), None
        )

    def save_fact(self, name: str, body: str) -> None:
        with self.writing() as connection:
            put(connection, self._facts, {"name": name, "body": body})

    def network(self) -> Snapshot | None:
        body = self.fact("network")
        return _SNAPSHOT.validate_json(body) if body else None

    def save_network(self, snapshot: Snapshot) -> None:
        self.save_fact("network", _SNAPSHOT.dump_json(snapshot).decode())

    def save_incident(self, incident: Incident) -> None:
        row = {"id": incident.id, "state": incident.state.value, "body": incident.model_dump_json()}
        with self.writing() as connection:
            put(connection, self._incidents, row)
            closed = self._incidents.c.state != IncidentState.OPEN.value
            _trim(connection, self._incidents, incident.id - self.retention.incidents, closed)

    def incident(self, number: int) -> Incident:
        return self._one(Incident, self._incidents, number)

    def open_incidents(self) -> list[Incident]:
        return self._load(Incident, self._incidents, self._incidents.c.state == IncidentState.OPEN.value)[
            ::-1
        ]

    def last_incident_id(self) -> int:
        return self._scalars(sa.select(sa.func.max(self._incidents.c.id)))[0] or 0

    def save_remediation(
        self, remediation: Remediation, now: float, actor: str, note: str | None, inputs: bytes | None = None
    ) -> None:
        """With its audit entry, or not at all."""
        row = {
            "id": remediation.id,
            "state": remediation.state.value,
            "incident_id": remediation.incident_id,
            "changed_at": remediation.approved_at
            and (remediation.ended_at or remediation.approved_at).timestamp(),
            "body": remediation.model_dump_json(),
        }
        with self.writing() as connection:
            put(connection, self._remediations, row)
            self.log(connection, now, actor, f"remediation {remediation.id}", remediation.state, note)
            ended = self._remediations.c.state.not_in(_LIVE)
            _trim(connection, self._remediations, remediation.id - self.retention.remediations, ended)
            if inputs:
                connection.execute(self._inputs.insert(), {"id": remediation.id, "body": inputs})
                _trim(connection, self._inputs, remediation.id - self.retention.inputs)

    def inputs(self, remediation: int) -> bytes:
        for body in self._scalars(sa.select(self._inputs.c.body).where(self._inputs.c.id == remediation)):
            return body
        raise NotFound(f"inputs are kept for the last {self.retention.inputs} remediations only")

    def note(
        self,
        now: float,
        actor: str,
        subject: str,
        event: str,
        note: str | None,
        fact: tuple[str, str] | None = None,
    ) -> None:
        """An audit entry, with the fact that it changes, if any."""
        with self.writing() as connection:
            self.log(connection, now, actor, subject, event, note)
            if fact:
                put(connection, self._facts, {"name": fact[0], "body": fact[1]})

    def remediation(self, number: int) -> Remediation:
        return self._one(Remediation, self._remediations, number)

    def live_remediations(self) -> list[Remediation]:
        return self._load(Remediation, self._remediations, self._remediations.c.state.in_(_LIVE))

    def remediations_of(self, incident: int) -> list[Remediation]:
        """But for those that expired, which bear on nothing."""
        columns = self._remediations.c
        return self._load(
            Remediation, self._remediations, columns.incident_id == incident, columns.state != "expired"
        )

    def remediations_changed_since(self, time: float) -> list[Remediation]:
        return self._load(Remediation, self._remediations, self._remediations.c.changed_at >= time)

    def remediations(self, state: str | None, before: int | None, limit: int) -> list[Remediation]:
        return self._load(
            Remediation, self._remediations, *_page(self._remediations, state, before), limit=limit
        )

    def last_remediation_id(self) -> int:
        return self._scalars(sa.select(sa.func.max(self._remediations.c.id)))[0] or 0

    def _one(self, kind: type[Stored], table: sa.Table, number: int) -> Stored:
        for found in self._load(kind, table, table.c.id == number) if number < 2**31 else ():
            return found
        raise NotFound(f"there is no {kind.__name__.lower()} {number}")

    def _load(
        self, kind: type[Stored], table: sa.Table, *conditions: Any, limit: int | None = None
    ) -> list[Stored]:
        """Newest first."""
        query = sa.select(table.c.body).where(*conditions).order_by(table.c.id.desc()).limit(limit)
        return [kind.model_validate_json(body) for body in self._scalars(query)]

    def _scalars(self, query: Any) -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.scalars(query))


def _page(table: sa.Table, state: str | None, before: int | None) -> list[Any]:
    return [*([table.c.state == str(state)] if state else []), *([table.c.id < before] if before else [])]


def put(connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> None:
    """Inserts or replaces, in a table whose key is one column."""
    (key,) = table.primary_key
    if not connection.execute(table.update().where(key == row[key.name]), row).rowcount:
        connection.execute(table.insert(), row)


def _trim(connection: sa.Connection, table: sa.Table, last_to_go: int, *conditions: Any) -> None:
    if last_to_go > 0:
        connection.execute(table.delete().where(table.c.id <= last_to_go, *conditions))

"""Incidents, remediations, the audit log and the discovered network, in SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from pydantic import TypeAdapter

from mild_runtime.errors import InputError
from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.network.graph import Snapshot
from mild_runtime.records import Record, moment
from mild_runtime.remediation.remediation import NEXT_STAGES, Remediation

KEPT_INPUTS = 1000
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


class Store:
    def __init__(self, url: str) -> None:
        schema = sa.MetaData()
        try:
            self.engine = sa.create_engine(url)
            if self.engine.name == "sqlite":
                _make_durable(self.engine)
            with self.engine.begin() as connection:
                config = Config(attributes={"connection": connection})
                config.set_main_option(
                    "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
                )
                command.upgrade(config, "head")
                schema.reflect(connection)
        except CommandError:
            raise InputError("the database was written by a newer release; upgrade, or use another") from None
        except (sa.exc.SQLAlchemyError, ImportError) as error:
            raise InputError(f"cannot open the database: {getattr(error, 'orig', None) or error}") from None
        self.tables = schema.tables
        self._facts, self._audit = schema.tables["facts"], schema.tables["audit"]
        self._incidents, self._remediations = schema.tables["incidents"], schema.tables["remediations"]
        self._inputs = schema.tables["inputs"]
        self.generation = int(self.fact("generation") or 0) + 1
        """Counts the controllers that have opened this state."""
        self.save_fact("generation", str(self.generation))

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """The transaction of every write: all of it is kept, or none."""
        with self.engine.begin() as connection:
            yield connection

    def log(
        self, connection: sa.Connection, now: float, actor: str, subject: str, event: str, note: str | None
    ) -> None:
        """An audit entry, in the transaction of the change that it records."""
        entry = {"time": now, "actor": actor, "subject": subject, "event": str(event), "note": note}
        connection.execute(self._audit.insert(), entry)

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

    def incident(self, number: int) -> Incident:
        return self._one(Incident, self._incidents, number)

    def open_incidents(self) -> list[Incident]:
        return self._load(Incident, self._incidents, self._incidents.c.state == IncidentState.OPEN.value)[
            ::-1
        ]

    def incidents(self, state: str | None, before: int | None, limit: int) -> list[Incident]:
        return self._load(Incident, self._incidents, *_page(self._incidents, state, before), limit=limit)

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
            if inputs:
                connection.execute(self._inputs.insert(), {"id": remediation.id, "body": inputs})
                connection.execute(
                    self._inputs.delete().where(self._inputs.c.id <= remediation.id - KEPT_INPUTS)
                )

    def inputs(self, remediation: int) -> bytes:
        for body in self._scalars(sa.select(self._inputs.c.body).where(self._inputs.c.id == remediation)):
            return body
        raise NotFound(f"inputs are kept for the last {KEPT_INPUTS} remediations only")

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
        return self._load(
            Remediation, self._remediations, self._remediations.c.state.in_(map(str, NEXT_STAGES))
        )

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

    def audit(self, before: int | None, limit: int) -> list[AuditEntry]:
        query = (
            self._audit.select().where(*_page(self._audit, None, before)).order_by(self._audit.c.id.desc())
        )
        with self.engine.connect() as connection:
            rows = connection.execute(query.limit(limit)).mappings().all()
        return [AuditEntry.model_validate({**row, "time": moment(row["time"])}) for row in rows]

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


def _make_durable(engine: sa.Engine) -> None:
    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Python's driver would commit each schema change alone, and a crash would leave half a migration.
        connection.isolation_level = None
        # A query blocks every green thread, so a locked database is given up on quickly.
        connection.executescript("PRAGMA busy_timeout=500; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")

    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))

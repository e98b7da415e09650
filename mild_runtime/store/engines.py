"""Connections to SQLite and PostgreSQL, and the schema's migrations."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from mild_runtime.errors import InputError

_MIGRATIONS = Path(__file__).parent / "migrations"
_PATIENT = "PRAGMA busy_timeout=500"


def why_failed(error: Exception) -> str:
    """The driver's own words, without the statement and its values."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


@contextmanager
def explained(attempt: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        raise InputError(f"cannot {attempt}: {why_failed(error)}") from None


def create_engine(url: str | sa.URL) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    match parsed and parsed.get_backend_name():
        case "sqlite" if parsed:
            return _sqlite_engine(parsed)
        case "postgres" | "postgresql" if parsed:
            try:
                from mild_runtime.store.postgres import postgres_engine
            except ImportError:
                raise InputError(
                    "PostgreSQL needs a driver: pip install 'mild-assurance[postgres]'"
                ) from None
            return postgres_engine(parsed)
    raise InputError("MILD_DATABASE_URL must be postgresql://USER@HOST/DATABASE or sqlite:///FILE")


def revision_of(connection: sa.Connection) -> str | None:
    """None for a database without our schema."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in revisions():
        raise InputError("the database was written by a newer release; upgrade, or use another")
    return revision


def revisions() -> list[str]:
    """Newest first."""
    return [each.revision for each in ScriptDirectory(_MIGRATIONS).walk_revisions()]


def take_its_time(connection: sa.Connection) -> None:
    """For work on whole tables. It lasts until the engine is disposed of."""
    if connection.engine.name == "postgresql":
        vars(connection.connection.dbapi_connection)["bounded"] = False


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    take_its_time(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def reflect(connection: sa.Connection) -> sa.MetaData:
    schema = sa.MetaData()
    schema.reflect(connection)
    return schema


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Python's driver would commit each schema change alone, and a crash would leave half a migration.
        connection.isolation_level = None
        # A query blocks every green thread, so a locked database is given up on quickly.
        connection.executescript(f"{_PATIENT}; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")

    @sa.event.listens_for(engine, "handle_error")
    def stop_waiting(context: Any) -> None:
        """Or a task that retries would spend all the controller's time on a lock that someone keeps."""
        if (
            context.connection
            and getattr(context.original_exception, "sqlite_errorname", "") == "SQLITE_BUSY"
        ):
            context.connection.connection.execute("PRAGMA busy_timeout=0")

    sa.event.listen(engine, "commit", lambda connection: connection.connection.execute(_PATIENT))
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine

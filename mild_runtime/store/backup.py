"""A backup is a SQLite file with every row of one moment, whichever database they came from."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import sqlalchemy as sa

from mild_runtime.errors import InputError
from mild_runtime.store.database import Store
from mild_runtime.store.engines import create_engine, explained, reflect, revision_of, take_its_time, upgrade
from mild_runtime.store.folder import file_url

_NOT_STATE = ("alembic_version", "lease")
_BATCH_ROWS = 200


def back_up(url: str, path: Path) -> int:
    """Gives the number of rows. The source is only read, and the file appears whole or not at all."""
    if path.exists():
        raise InputError(f"{path} exists already; name a new file")
    source = sa.make_url(url) if url.startswith("sqlite") else None
    if source and not Path(source.database or "").is_file():
        raise InputError(
            f"there is no database at {source.database}; set MILD_STATE_DIR or MILD_DATABASE_URL"
        )
    try:
        with explained("back up"), TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder) / "state.db"
            draft.touch(0o600)
            with _snapshot(url) as reading, _snapshot(file_url(draft)) as writing:
                if not (revision := revision_of(reading)):
                    raise InputError("no controller has used this database, so there is nothing to back up")
                upgrade(writing, revision)
                rows = copy_rows(reading, writing)
                writing.exec_driver_sql(f"PRAGMA user_version = {_checksum(writing)}")
            os.rename(draft, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return rows


def restore(path: Path, url: str, replace: bool, now: float, actor: str) -> int:
    """In one transaction, which also deposes a running controller, which then starts from the backup."""
    with TemporaryDirectory() as folder:
        # A backup from an earlier release is migrated, and the user's file is left as it is.
        try:
            copy = shutil.copyfile(path, Path(folder) / "state.db")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None
        with explained(f"read {path}"), _snapshot(file_url(copy)) as reading:
            recorded = reading.exec_driver_sql("PRAGMA user_version").scalar()
            if not revision_of(reading) or recorded not in (0, _checksum(reading)):
                raise InputError(f"{path} is not a whole backup")
            upgrade(reading)
            store = Store(url)
            with explained("restore"), store.engine.begin() as writing:
                store.lease.revoke(writing)
                if not replace and any(writing.execute(t.select().limit(1)).first() for t in _state(reading)):
                    raise InputError("the database is not empty; back it up, then restore with --replace")
                rows = copy_rows(reading, writing)
                store.log(writing, now, actor, "database", "restored", f"from {path.name}")
            store.close()
    return rows


def copy_rows(reading: sa.Connection, writing: sa.Connection) -> int:
    """Replaces the target's rows. Both have the same revision of the schema."""
    take_its_time(writing)
    targets, rows = reflect(writing).tables, 0
    # Only one side is sure to be a file of ours; a PostgreSQL database may hold others' tables too.
    names = [each.name for each in _state(writing if writing.engine.name == "sqlite" else reading)]
    sources = reflect(reading).tables
    for name in reversed(names):
        writing.execute(targets[name].delete())
    for name in names:
        streamed = reading.execute(sources[name].select().execution_options(yield_per=_BATCH_ROWS))
        for batch in streamed.mappings().partitions():
            writing.execute(targets[name].insert(), [dict(row) for row in batch])
            rows += len(batch)
        if writing.engine.name == "postgresql" and (serial := targets[name].autoincrement_column) is not None:
            counter = sa.func.pg_get_serial_sequence(name, serial.name)
            writing.execute(sa.select(sa.func.setval(counter, sa.func.max(serial))))
    return rows


def _checksum(connection: sa.Connection) -> int:
    """SQLite does not notice damage within a value. Never 0, which marks a controller's own file."""
    checksum = 0
    for table in _state(connection):
        for row in connection.execute(table.select().order_by(*table.primary_key)):
            for value in row:
                checksum = crc32(value if isinstance(value, bytes) else str(value).encode(), checksum)
    return checksum >> 1 | 1


def _state(connection: sa.Connection) -> list[sa.Table]:
    return [table for table in reflect(connection).sorted_tables if table.name not in _NOT_STATE]


@contextmanager
def _snapshot(url: str) -> Iterator[sa.Connection]:
    engine = create_engine(url)
    steady = (
        engine.execution_options(isolation_level="REPEATABLE READ") if engine.name != "sqlite" else engine
    )
    try:
        with steady.begin() as connection:
            yield connection
    finally:
        engine.dispose()

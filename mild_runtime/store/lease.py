"""Which controller may write. One row holds its generation, and every write checks that row first."""

import fcntl
import time
from pathlib import Path
from typing import IO, NamedTuple

import sqlalchemy as sa

from mild_runtime.errors import InputError

LEASE_S = 2.0


class Deposed(sa.exc.SQLAlchemyError):
    """To a writer, one more way for the database to refuse."""


class Tenure(NamedTuple):
    generation: int
    holder: str | None
    """None once it has been given up."""
    beat: int
    """Grows with each write, so others can tell that the holder lives without comparing clocks."""


class Lease:
    def __init__(self, engine: sa.Engine, table: sa.Table) -> None:
        self.shared = engine.name == "postgresql"
        """Whether other machines can reach the database."""
        self.generation: int | None = None
        """Ours, once taken. Before that nothing is fenced."""
        self.seconds = LEASE_S
        self._engine = engine
        self._table = table
        self._lock: IO[str] | None = None

    def read(self) -> Tenure:
        columns = self._table.c
        with self._engine.connect() as connection:
            return Tenure(*connection.execute(sa.select(*(columns[name] for name in Tenure._fields))).one())

    def take(self, holder: str, seen: Tenure) -> bool:
        """Succeeds only if nobody has written or taken it since `seen` was read."""
        self._lock_file()
        columns = self._table.c
        unchanged = self._table.update().where(
            columns.generation == seen.generation, columns.beat == seen.beat
        )
        generation = _after(seen.generation)
        with self._engine.begin() as connection:
            self._bound_locks(connection)
            taken = connection.execute(unchanged.values(generation=generation, holder=holder)).rowcount
        if taken:
            self.generation = generation
        return bool(taken)

    def fence(self, connection: sa.Connection) -> None:
        """Holds the row until the transaction ends, so the lease cannot pass in the middle of a write."""
        if self.generation is not None:
            self._bound_locks(connection)
            if not connection.execute(self._ours().values(beat=self._table.c.beat + 1)).rowcount:
                raise Deposed("another controller has taken over, or a backup was restored")

    def renew(self) -> bool:
        """False once it is lost. With no standby to reassure, that takes no write."""
        if not self.shared:
            return self.read().generation == self.generation
        try:
            with self._engine.begin() as connection:
                self.fence(connection)
        except Deposed:
            return False
        return True

    def release(self) -> None:
        with self._engine.begin() as connection:
            self._bound_locks(connection)
            self._vacate(connection, self.generation or 0, self._ours())

    def close(self) -> None:
        """Lets go of SQLite's file, as the end of the process would."""
        if self._lock:
            self._lock.close()

    def revoke(self, connection: sa.Connection) -> None:
        """Deposes whoever holds it, when the transaction commits."""
        # The write comes first: it waits for the row, where a read would soon be out of date.
        beat = self._table.update().values(beat=self._table.c.beat + 1)
        generation = connection.execute(beat.returning(self._table.c.generation)).scalar_one()
        self._vacate(connection, generation, self._table.update())

    @staticmethod
    def _vacate(connection: sa.Connection, generation: int, update: sa.Update) -> None:
        connection.execute(update.values(generation=generation + 1, holder=None))

    def _ours(self) -> sa.Update:
        return self._table.update().where(self._table.c.generation == self.generation)

    def _bound_locks(self, connection: sa.Connection) -> None:
        """The server ends a transaction whose controller is paused, which would hold the row for ever."""
        if self.shared:
            limits = {"idle_in_transaction_session_timeout": self.seconds, "lock_timeout": 0.5}
            settings = (sa.func.set_config(name, f"{1000 * s:.0f}", True) for name, s in limits.items())
            connection.execute(sa.select(*settings))

    def _lock_file(self) -> None:
        """Two state folders may name one SQLite file."""
        if self.shared or self._lock or self._engine.url.database in (None, "", ":memory:"):
            return
        path = Path(self._engine.url.database or "").resolve()
        lock = path.with_name(f"{path.name}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise InputError(f"another controller is using {path}; a standby needs PostgreSQL") from None
        self._lock = lock


def _after(generation: int) -> int:
    """Switches remember the highest that they have seen, so a new database must not count from one."""
    return max(generation + 1, int(time.time()))

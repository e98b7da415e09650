"""PostgreSQL with an end to every wait, since a query blocks all green threads as it does on SQLite."""

import time
from collections.abc import Generator
from typing import Any

import psycopg
import sqlalchemy as sa

ANSWER_S = 5.0
_CONNECT_S = 2
_REST_RATIO = 4


class _Connection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges, so neither its own timeouts nor TCP's would fire."""

    bounded = True

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._bounded(gen) if self.bounded else gen, *arguments, **options)

    def _bounded(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline, ready = time.monotonic() + ANSWER_S, None
        try:
            while ready or time.monotonic() < deadline:
                ready = yield steps.send(ready)
        except StopIteration as end:
            return end.value
        self.close()
        raise psycopg.OperationalError(f"the server did not answer within {ANSWER_S:g} s")


def postgres_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"))
    next_try = 0.0

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> _Connection:
        defaults = {"connect_timeout": _CONNECT_S, "application_name": "mild", "client_encoding": "utf8"}
        nonlocal next_try
        if (started := time.monotonic()) < next_try:
            raise psycopg.OperationalError("the server did not answer a moment ago")
        try:
            return _Connection.connect(*arguments, **defaults | options)
        except psycopg.OperationalError:
            # A silent server may so take a fifth of the controller's time, and no more.
            if (waited := time.monotonic() - started) > _CONNECT_S / 2:
                next_try = time.monotonic() + _REST_RATIO * waited
            raise

    return engine

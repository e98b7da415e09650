"""Filtered reads of incidents, remediations and the audit, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from mild_runtime.store.database import Store

_FEW = 5000


def rows(
    store: Store, table: str, conditions: list[Any], start: int | None, batch: int, oldest_first: bool = False
) -> Iterator[sa.Row[Any]]:
    """From the id after `start`. No connection is held between batches, so a reader may take its time."""
    id = store.tables[table].c.id
    query = store.tables[table].select().where(*conditions).order_by(id if oldest_first else id.desc())
    while True:
        rest = query if start is None else query.where(id > start if oldest_first else id < start)
        with store.engine.connect() as connection:
            found = connection.execute(rest.limit(batch)).all()
        yield from found
        if len(found) < batch:
            return
        start = found[-1].id


def equal(store: Store, table: str, **values: object) -> list[Any]:
    """For the values that are given."""
    return [store.tables[table].c[name] == value for name, value in values.items() if value is not None]


def audit_since(store: Store, time: float) -> list[Any]:
    """Ordered by id, SQLite leaves the index on time unused. So a few recent rows are bounded by id too."""
    audit = store.tables["audit"].c
    recent = sa.select(audit.id).where(audit.time >= time).order_by(audit.time).limit(_FEW).subquery()
    with store.engine.connect() as connection:
        count, first = connection.execute(sa.select(sa.func.count(), sa.func.min(recent.c.id))).one()
    if not count:
        return [sa.false()]
    return [audit.time >= time, *([audit.id >= first] if count < _FEW else [])]

"""Named series of numbers over time, kept in compressed blocks."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from mild_runtime.forecast.features import Array, masked
from mild_runtime.store.database import Store

PAGE, BLOCK = 32, 120
"""A stored row holds this many series over this many steps."""
_ROWS_AT_ONCE = 32


class History:
    """`pause` lets other tasks run between batches, when no connection is held."""

    def __init__(self, store: Store, pause: Callable[[], None]) -> None:
        self._engine, self._writing, self._pause = store.engine, store.writing, pause
        self._series, self._blocks = store.tables["series"], store.tables["history"]
        with self._engine.connect() as connection:
            self._ids: dict[str, int] = {
                row.name: row.id for row in connection.execute(self._series.select())
            }

    def write(self, names: Sequence[str], first: int, step: float, values: Array) -> None:
        """`values` is [steps, names], from the time `first * step` on. It only fills gaps."""
        self._register(names)
        pages, values = list(self._pages(names).items()), masked(values)
        for start in range(first - first % BLOCK, first + len(values), BLOCK):
            rows = values[max(start - first, 0) : start + BLOCK - first]
            for at in range(0, len(pages), _ROWS_AT_ONCE):
                self._merge(
                    dict(pages[at : at + _ROWS_AT_ONCE]), start * step, step, max(first - start, 0), rows
                )
                self._pause()

    def scan(
        self, names: Sequence[str], since: float, until: float
    ) -> Iterator[tuple[list[int], Array, Array]]:
        """Block by block, both ends included: positions in `names`, times, and values [times, positions]."""
        table = self._blocks.c
        for page, (slots, columns) in self._pages(names).items():
            wanted = table.page == page, table.start <= until, table.start + BLOCK * table.step > since
            after = -math.inf, 0.0
            while True:
                later = sa.tuple_(table.start, table.step) > sa.tuple_(*after)
                query = self._blocks.select().where(*wanted, later).order_by(table.start, table.step)
                with self._engine.connect() as connection:
                    rows = connection.execute(query.limit(_ROWS_AT_ONCE)).all()
                for row in rows:
                    times = (round(row.start / row.step) + np.arange(BLOCK)) * row.step
                    inside = (times >= since) & (times <= until)
                    yield columns, times[inside], _unpack(row.body)[slots].T[inside]
                if len(rows) < _ROWS_AT_ONCE:
                    break
                after = rows[-1].start, rows[-1].step
                self._pause()

    def earliest(self) -> float | None:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(sa.func.min(self._blocks.c.start)))

    def size(self) -> int:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(sa.func.sum(sa.func.length(self._blocks.c.body)))) or 0

    def prune(self, before: float, max_bytes: int) -> None:
        """Drops the oldest blocks, until none is from before that time and the rest fit."""
        table, excess = self._blocks.c, self.size() - max_bytes
        oldest = sa.select(table.start, table.step).order_by(table.start).limit(1)
        while True:
            with self._writing() as connection:
                row = connection.execute(oldest).first()
                if row is None or (excess <= 0 and row.start + BLOCK * row.step > before):
                    return
                dropped = self._blocks.delete().where(table.start == row.start)
                excess -= sum(connection.scalars(dropped.returning(sa.func.length(table.body))))
            self._pause()

    def _register(self, names: Sequence[str]) -> None:
        new = {name: id for id, name in enumerate((n for n in names if n not in self._ids), len(self._ids))}
        if new:
            with self._writing() as connection:
                connection.execute(self._series.insert(), [{"id": id, "name": n} for n, id in new.items()])
            self._ids |= new

    def _pages(self, names: Sequence[str]) -> dict[int, tuple[list[int], list[int]]]:
        """For each page that holds any of the names: their slots in it, and their positions in `names`."""
        pages: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for column, name in enumerate(names):
            if name in self._ids:
                page, slot = divmod(self._ids[name], PAGE)
                pages[page][0].append(slot)
                pages[page][1].append(column)
        return pages

    def _merge(
        self,
        pages: dict[int, tuple[list[int], list[int]]],
        start: float,
        step: float,
        offset: int,
        rows: Array,
    ) -> None:
        table, span = self._blocks.c, slice(offset, offset + len(rows))
        pages = {page: place for page, place in pages.items() if not np.isnan(rows[:, place[1]]).all()}
        if not pages:
            return
        taken = self._blocks.delete().where(table.page.in_(pages), table.start == start, table.step == step)
        with self._writing() as connection:
            stored = {
                row.page: row.body for row in connection.execute(taken.returning(table.page, table.body))
            }
            merged = []
            for page, (slots, columns) in pages.items():
                block = _unpack(stored[page]) if page in stored else np.full((PAGE, BLOCK), np.nan, "<f4")
                block[slots, span] = np.where(
                    np.isnan(known := block[slots, span]), rows[:, columns].T, known
                )
                merged.append({"page": page, "start": start, "step": step, "body": _pack(block)})
            connection.execute(self._blocks.insert(), merged)


def _pack(block: Array) -> bytes:
    """Bytes of equal significance go together, where they make long runs."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(block.view(np.uint8).reshape(-1, 4).T.tobytes()) + packer.flush()


def _unpack(body: bytes) -> Array:
    planes = np.frombuffer(zlib.decompress(body), np.uint8).reshape(4, -1)
    return planes.T.copy().view("<f4").reshape(PAGE, BLOCK)

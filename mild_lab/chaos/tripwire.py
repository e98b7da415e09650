"""Stops a controller at a chosen moment of a change: before or after a commit, or after a message."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from mild_runtime.network.rules import Change
from mild_runtime.network.switches import Switches
from mild_runtime.store.database import Store


class Tripwire:
    def __init__(self, trip: Callable[[], None]) -> None:
        self.moments = 0
        self._trip = trip
        self._fatal: int | None = None

    @property
    def armed(self) -> bool:
        return self._fatal is not None

    def arm(self, moment: int | None) -> None:
        """Counts from now, and from one."""
        self.moments, self._fatal = 0, moment

    def tick(self) -> None:
        self.moments += 1
        if self.moments == self._fatal:
            self._trip()

    def cross_store(self, store: Store) -> None:
        writing = store.writing

        @contextmanager
        def watched() -> Iterator[sa.Connection]:
            with writing() as connection:
                yield connection
                self.tick()
            self.tick()

        store.writing = watched  # type: ignore[method-assign]

    def cross_switches(self, switches: Switches) -> None:
        change = switches.change

        def watched(changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
            faults: dict[int, str] = {}
            for dpid, own in changes.items():
                faults |= change({dpid: own})
                self.tick()
            return faults

        switches.change = watched  # type: ignore[method-assign]

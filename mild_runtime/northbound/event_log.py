"""Recent events as server-sent frames. Each is serialised once, for all listeners."""

import secrets
from collections import deque
from itertools import islice

from mild_runtime.northbound.schemas import encode

MAX_EVENTS = 4096
MAX_BYTES = 16_000_000


def frame(kind: str, data: object, id: str | None = None) -> bytes:
    head = f"id: {id}\nevent: {kind}" if id else f"event: {kind}"
    return b"%b\ndata: %b\n\n" % (head.encode(), encode(data))


class EventLog:
    def __init__(self) -> None:
        self.position = 0
        """The number of the latest event."""
        self._run = secrets.token_hex(4)
        self._frames: deque[tuple[str, bytes]] = deque()
        self._bytes = 0

    def id(self, position: int) -> str:
        return f"{self._run}-{position}"

    def position_of(self, id: str) -> int | None:
        """None if the id is another run's, or what followed it is no longer kept."""
        run, _, number = id.partition("-")
        known = run == self._run and number.isdecimal() and len(number) < 20
        return int(number) if known and self._reaches(int(number)) else None

    def add(self, kind: str, data: object) -> None:
        self.position += 1
        self._frames.append((kind, frame(kind, data, self.id(self.position))))
        self._bytes += len(self._frames[-1][1])
        while len(self._frames) > MAX_EVENTS or self._bytes > MAX_BYTES:
            self._bytes -= len(self._frames.popleft()[1])

    def after(self, position: int) -> list[tuple[str, bytes]] | None:
        """None if some are no longer kept."""
        if not self._reaches(position):
            return None
        return list(islice(reversed(self._frames), self.position - position))[::-1]

    def _reaches(self, position: int) -> bool:
        return 0 <= self.position - position <= len(self._frames)

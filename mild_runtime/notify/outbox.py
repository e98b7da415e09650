"""What waits for one destination, and when to try again."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import requests

from mild_runtime.telemetry.prometheus import Server

LOG = logging.getLogger(__name__)

MAX_WAITING = 1000
_TIMEOUT_S = 5.0
_MAX_PAUSE_S = 60.0


class Undelivered(Exception):
    """The message is logged, so it names no URL."""

    def __init__(self, why: str, final: bool = False) -> None:
        super().__init__(why)
        self.final = final


@dataclass(frozen=True)
class Destination:
    send: Callable[[Sequence[Any]], None]
    """Raises Undelivered."""
    batch: int = 1
    """The most items in one call."""
    rest_s: float = 0.0
    """The least time between calls."""


class Outbox:
    """Keeps order. When it is full the oldest item goes."""

    name: str
    """Its kind and its place in the configuration, since a URL may be a secret."""
    destination: Destination

    def __init__(self) -> None:
        self._waiting: deque[Any] = deque()
        self.sent = self.failures = self.dropped = 0
        self.failing = False
        self._sending: list[Any] = []
        self._due = self._pause = 0.0

    def __len__(self) -> int:
        return len(self._sending) + len(self._waiting)

    def put(self, item: object) -> None:
        if len(self) >= MAX_WAITING:
            self._waiting.popleft()
            self.dropped += 1
        self._waiting.append(item)

    def replace(self, item: object) -> None:
        """In place of all that waits. Not to be called during a flush."""
        self._waiting, self._sending = deque([item]), []

    def is_due(self, now: float) -> bool:
        return len(self) > 0 and now >= self._due

    def flush(self, now: float) -> None:
        while self.is_due(now):
            room = self.destination.batch - len(self._sending)
            self._sending += [self._waiting.popleft() for _ in range(min(room, len(self._waiting)))]
            fault: Undelivered | None = Undelivered("it did not answer in time")
            try:
                self.destination.send(self._sending)
                fault = None
            except Undelivered as error:
                fault = error
            except Exception as error:  # Its text may hold the URL.
                fault = Undelivered(type(error).__name__)
            finally:  # Also when the scheduler cuts the call short.
                self._settle(fault, now)

    def _settle(self, fault: Undelivered | None, now: float) -> None:
        if fault and not self.failing:
            LOG.warning("cannot notify %s: %s", self.name, fault)
        elif self.failing and not fault:
            LOG.info("%s takes notifications again", self.name)
        self.failing = fault is not None
        self.failures += self.failing
        if fault and not fault.final:
            self._pause = min(max(2 * self._pause, 1), _MAX_PAUSE_S)
            self._due = now + self._pause
            return
        if fault:
            self.dropped += len(self._sending)
        else:
            self.sent += len(self._sending)
        self._sending, self._pause, self._due = [], 0.0, now + self.destination.rest_s


def post(server: Server, url: str, body: object) -> None:
    """The reply's body is never read, and a redirect is never followed."""
    certificate = str(server.cert_file) if server.cert_file else None
    with requests.post(
        url,
        json=body,
        headers=server.request_headers(),
        verify=str(server.ca_file) if server.ca_file else True,
        cert=(certificate, str(server.key_file)) if certificate and server.key_file else certificate,
        timeout=_TIMEOUT_S,
        allow_redirects=False,
        stream=True,
    ) as reply:
        status = reply.status_code
    if status >= 300:
        raise Undelivered(f"HTTP {status}", final=status < 500 and status not in (401, 403, 408, 429))

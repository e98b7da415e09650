"""HTTP connections that a slow, silent or endless client cannot hold, and that leave time for the steps."""

import io
import logging
import time
from contextlib import suppress
from socket import SHUT_RDWR
from typing import Any, ClassVar

import eventlet
import eventlet.wsgi

from mild_runtime.northbound.problems import MAX_BODY_BYTES

LOG = logging.getLogger(__name__)

MAX_CONNECTIONS = 1000
IDLE_S = 60.0
"""For the next request to begin, and for the client to take more of an answer."""
REQUEST_S = 10.0
"""For a request to arrive, from its first byte to its last."""
# Enough for a client that sends a little too much to finish, and so to hear why it is refused.
_MAX_REQUEST_BYTES = 4 * MAX_BODY_BYTES
_PlainSocket = eventlet.patcher.original("socket").socket


class _Allowance(io.RawIOBase):
    """Eventlet bounds neither a request's time, nor its chunks' headers, nor a body that nobody wants."""

    def __init__(self, connection: Any) -> None:
        self.waiting = True
        self._connection = connection
        self.renew()

    def renew(self) -> None:
        self.renewed_at = time.monotonic()
        self._deadline, self._received = self.renewed_at + IDLE_S, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._received:
            eventlet.sleep(0)
        if (left_s := self._deadline - time.monotonic()) <= 0 or self._received > _MAX_REQUEST_BYTES:
            raise ConnectionAbortedError("the request is too slow or too long")
        self.waiting = True
        self._connection.settimeout(left_s)
        try:
            count = self._connection.recv_into(buffer)
        except ValueError:  # As the server stops, it takes TLS off the idle connections.
            return 0
        finally:
            self.waiting = False
            self._connection.settimeout(IDLE_S)
        if not self._received:
            self._deadline = time.monotonic() + REQUEST_S
        self._received += count
        return count


class Connection(eventlet.wsgi.HttpProtocol):
    _open: ClassVar[dict["Connection", _Allowance]] = {}
    rfile: Any

    def setup(self) -> None:
        super().setup()
        if len(self._open) >= MAX_CONNECTIONS:
            self._make_room()
        self.rfile.close()
        self._open[self] = self._allowance = _Allowance(self.connection)
        self.rfile = io.BufferedReader(self._allowance)

    def handle_one_request(self) -> None:
        # A client whose next request is always waiting would otherwise keep the steps from running.
        eventlet.sleep(0)
        self._allowance.renew()
        try:
            super().handle_one_request()
        except OSError as error:
            LOG.debug("an HTTP connection failed: %s", error)
            self.close_connection = 1

    def get_environ(self) -> dict[str, Any]:
        # Without this, Werkzeug takes a chunked body for an empty one.
        environ = super().get_environ()
        return environ | ({"wsgi.input_terminated": True} if environ["wsgi.input"].chunked_input else {})

    def finish(self) -> None:
        self._open.pop(self, None)
        with suppress(OSError):
            super().finish()

    def log_message(self, format: str, *args: Any) -> None:
        """It would print a malformed request's line, which may hold a token."""

    def _make_room(self) -> None:
        """Whoever has kept us waiting the longest goes, and one that is being answered only after those."""
        leaving, _ = min(self._open.items(), key=lambda each: (not each[1].waiting, each[1].renewed_at))
        del self._open[leaving]
        # Beneath TLS and eventlet, whose state belongs to that connection's own task.
        beneath = _PlainSocket(fileno=leaving.connection.fileno())
        with suppress(OSError):
            beneath.shutdown(SHUT_RDWR)
        beneath.detach()

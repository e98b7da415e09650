"""Carries connections from a socket outside the namespace to a port on the loopback inside it."""

import socket
import threading
from contextlib import suppress


def forward(listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_join, args=(listener.accept()[0], port), daemon=True).start()


def _join(outer: socket.socket, port: int) -> None:
    with outer, suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as inner:
        requests = threading.Thread(target=_copy, args=(outer, inner), daemon=True)
        requests.start()
        _copy(inner, outer)
        requests.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)

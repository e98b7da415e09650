"""HTTP between the lab's programs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from mild_lab.workload import PORTS

Routes = Mapping[str, Callable[[bytes], bytes]]
TIMEOUT = 2.0


class Peer:
    def __init__(self, service: str, address: str) -> None:
        self._pool = urllib3.HTTPConnectionPool(
            address, PORTS[service], maxsize=16, timeout=TIMEOUT, retries=False
        )

    def call(self, path: str, body: bytes | None = None) -> None:
        """A call that fails is given up: its cost shows in the caller's latency or throughput."""
        with suppress(urllib3.exceptions.HTTPError):
            self._pool.request("POST" if body else "GET", path, body=body)


def serve(service: str, routes: Routes) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1  # Headers and body leave in one packet.

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = routes[self.path](body) if self.path in routes else b""
            found = self.path in routes or self.path == "/healthz"
            self.send_response_only(HTTPStatus.OK if found else HTTPStatus.NOT_FOUND)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def server_bind(self) -> None:
            # HTTPServer would look its own name up, and the lab has no name server.
            self.socket.bind(self.server_address)

    Server(("", PORTS[service]), Handler).serve_forever()

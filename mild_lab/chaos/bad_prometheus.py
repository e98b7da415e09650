"""A stand-in for Prometheus on loopback, whose answers can be made late or wrong.

Run as a module, it takes a port, and a file that names its mood.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WRONG = ("nan", "infinite", "no_series", "two_series", "stale", "not_json", "refusing")
_HEALTHY = "20"
"""Meets every objective of a run, so a wrong answer that is believed reads as compliant."""
_VALUES = {"nan": ["NaN"], "infinite": ["+Inf"], "no_series": [], "two_series": [_HEALTHY] * 2}
_PATIENCE_S, _STALE_S = 30, 1000


def _answer(mood: str, asks_for_age: bool) -> tuple[int, str]:
    if mood == "not_json":
        return 200, "<html>Sign in</html>"
    if mood == "refusing":
        return 503, json.dumps({"status": "error", "error": "too many queries"})
    now = time.time()
    values = [str(now - _STALE_S * (mood == "stale"))] if asks_for_age else _VALUES.get(mood, [_HEALTHY])
    result = [{"metric": {"n": str(n)}, "value": [now, value]} for n, value in enumerate(values)]
    return 200, json.dumps({"status": "success", "data": {"resultType": "vector", "result": result}})


def bad_prometheus(port: int, mood: Callable[[], str]) -> ThreadingHTTPServer:
    """`slow` holds a request until the client gives up, and `down` hangs up on it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with suppress(OSError):
                if (now := mood()) == "slow":
                    self.connection.settimeout(_PATIENCE_S)
                    self.connection.recv(1)
                elif now != "down":
                    status, body = _answer(now, "timestamp" in self.path)
                    self.wfile.write(f"HTTP/1.0 {status} .\r\n\r\n{body}".encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    bad_prometheus(int(sys.argv[1]), Path(sys.argv[2]).read_text).serve_forever()

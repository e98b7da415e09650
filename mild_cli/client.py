"""The running controller's REST API, on http.client, since importing requests would double the start."""

import http.client
import json
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from mild_cli.failures import Failed, Unreachable
from mild_runtime.errors import InputError
from mild_runtime.store.folder import state_path

_PREFIX = "/api/v1/"
_CONNECT_S = 5.0
_BAD_INPUT = (400, 404, 405, 413, 414, 422)
_PAGE = 1000


def segment(name: object) -> str:
    """A name as one part of a route."""
    if not str(name):
        raise InputError("a name cannot be empty")
    return quote(str(name), safe="", errors="replace")


class Controller:
    """At MILD_URL with MILD_TOKEN, or else as the controller on this machine wrote in its state folder."""

    def __init__(self, timeout: float = 60) -> None:
        self._folder = state_path(os.environ.get("MILD_STATE_DIR"))
        self._timeout = timeout
        self._own_url = _read(self._folder / "url")
        given = os.environ.get("MILD_URL", "").strip()
        if not (url := given or self._own_url):
            raise Unreachable(
                f"no controller has run with its state in {self._folder}. Start one with "
                "`ryu-manager ryu_apps.mild_assurance`, or set MILD_STATE_DIR, or MILD_URL and MILD_TOKEN"
            )
        self.url = url.rstrip("/")
        try:
            self._parts = parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not re.fullmatch(r"[!-~]+", url) or re.search("[@?#]", url):
            source = "MILD_URL" if given else self._folder / "url"
            raise InputError(f"{source} must be a plain address, such as https://mild.example.net:8080")

    @cached_property
    def now(self) -> datetime:
        """By the controller's clock, which is the one that times are judged by."""
        return datetime.fromisoformat(self.get("status")["time"])

    def get(self, route: str, **query: object) -> Any:
        return self.call("GET", _with_query(route, query))

    def post(self, route: str, body: object = None) -> Any:
        return self.call("POST", route, body)

    def items(self, route: str, most: int | None = None, **query: object) -> list[Any]:
        """A list across its pages. `most` is for routes that take a limit."""

        def each() -> Iterator[Any]:
            page = self.get(route, limit=most and min(most, _PAGE), **query)
            yield from page["items"]
            while page.get("next"):
                page = self.get(page["next"].partition(_PREFIX)[2])
                yield from page["items"]

        return list(islice(each(), most))

    def call(
        self, method: str, route: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Any:
        return self.parsed(self.open(method, route, body, headers))

    def parsed(self, reply: http.client.HTTPResponse) -> Any:
        with self._explained():
            content = reply.read()
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise Unreachable(f"what answers at {self.url} is not a MILD controller") from None

    def lines(self, route: str, headers: dict[str, str] | None = None, **query: object) -> Iterator[str]:
        return self.lines_of(self.open("GET", _with_query(route, query), headers=headers))

    def lines_of(self, reply: http.client.HTTPResponse) -> Iterator[str]:
        """As they arrive."""
        with self._explained(), reply:
            yield from (line.decode(errors="replace").rstrip("\r\n") for line in reply)

    def open(
        self, method: str, route: str, body: object = None, headers: dict[str, str] | None = None
    ) -> http.client.HTTPResponse:
        sent = {"Authorization": f"Bearer {self._token}", "Connection": "close", **(headers or {})}
        content = None if body is None else json.dumps(body)
        if content:
            sent["Content-Type"] = "application/json"
        connection = self._connection()
        with self._explained():
            connection.connect()
            connection.sock.settimeout(self._timeout)
            connection.request(method, f"{self._parts.path}{_PREFIX}{route}", content, sent)
            reply = connection.getresponse()
        if reply.status >= 300:
            raise self._refusal(reply)
        return reply

    def _refusal(self, reply: http.client.HTTPResponse) -> Exception:
        try:
            problem = self.parsed(reply)
            detail = problem["detail"]
        except (Unreachable, KeyError, TypeError):
            return Unreachable(f"{self.url} answers HTTP {reply.status}; is it the active controller?")
        if instead := problem.get("suggestion"):
            detail += f"\nSuggested in its place: remediation {instead['id']}, {instead['summary']}"
        return InputError(detail) if reply.status in _BAD_INPUT else Failed(detail)

    @cached_property
    def _token(self) -> str:
        token = os.environ.get("MILD_TOKEN", "").strip()
        # The first token is this machine's, and is never shown to another.
        is_local = self._parts.hostname in ("127.0.0.1", "::1", "localhost", urlsplit(self._own_url).hostname)
        if not (token := token or (_read(self._folder / "admin.token") if is_local else "")):
            raise InputError(f"set MILD_TOKEN to a token for {self.url}; `mild token add` makes one")
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("a token is one word of printable ASCII; check MILD_TOKEN")
        return token

    def _connection(self) -> http.client.HTTPConnection:
        timeout = min(self._timeout, _CONNECT_S)
        if self._parts.scheme == "http":
            return http.client.HTTPConnection(self._parts.netloc, timeout=timeout)
        ca_file = os.environ.get("MILD_CA_FILE") or None
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            why = (
                "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise InputError(f"MILD_CA_FILE: {ca_file}: {why}") from None
        return http.client.HTTPSConnection(self._parts.netloc, timeout=timeout, context=context)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Failed(
                f"the certificate of {self.url} is not trusted: {error.verify_message}\n"
                "Set MILD_CA_FILE to its issuer, and MILD_URL to a name that it holds"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            why = "timed out" if isinstance(error, TimeoutError) else getattr(error, "strerror", None)
            raise Unreachable(
                f"the controller at {self.url} does not answer: {(why or 'the reply broke off').lower()}"
            ) from None


def _with_query(route: str, query: dict[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{route}?{urlencode(given, errors='replace')}" if given else route


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        if os.environ.get("MILD_URL") and os.environ.get("MILD_TOKEN"):
            return ""
        raise InputError(f"{file}: {error.strerror}; set MILD_URL and MILD_TOKEN instead") from None

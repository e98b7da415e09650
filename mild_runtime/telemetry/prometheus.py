"""Where Prometheus is, how to sign in to it, and its query API."""

import json
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from mild_runtime.telemetry.declarations import Url, http_url
from mild_runtime.telemetry.fetch import MAX_REPLY_BYTES, Fetcher, basic_authorization
from mild_runtime.telemetry.reading import NoData
from mild_runtime.yaml_files import Misplaced, Section

MAX_INSTANT_BYTES = 1_000_000
CONNECTIONS = 16
_MAX_SECRET_BYTES = 64_000
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]+")
_AT_ODDS = (
    ("token", "token_file"),
    ("password", "password_file"),
    ("username", "token"),
    ("username", "token_file"),
)
_NEEDS = (("password", "username"), ("password_file", "username"), ("key_file", "cert_file"))


def _beside_the_configuration(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")).absolute() / path.expanduser()


File = Annotated[Path, AfterValidator(_beside_the_configuration)]


class Server(Section):
    """The `prometheus` key: a URL, or a mapping."""

    url: Url
    token: SecretStr | None = None
    token_file: File | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: File | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: Any) -> Any:
        given = {"url": http_url(given)} if isinstance(given, str) else given
        try:
            parts = urlsplit(http_url(given["url"]))
        except (TypeError, KeyError, AttributeError, ValueError):
            return given  # The fields' own checks say what is wrong.
        if parts.username is None:
            return given
        if "username" in given or "password" in given:
            raise Misplaced(["url"], "holds a user name, so username and password cannot be given too")
        return given | {
            "url": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
            "username": unquote(parts.username),
            "password": unquote(parts.password or ""),
        }

    @field_validator("token", "password", "headers", mode="wrap")
    @classmethod
    def _without_quoting_the_secret(cls, given: Any, validate: Any) -> Any:
        try:
            return validate(given)
        except ValueError:
            raise ValueError("has the wrong shape; put a secret in quotes") from None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for one, other in _AT_ODDS:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise Misplaced([other], f"cannot be given with {one}")
        for key, needed in _NEEDS:
            if getattr(self, key) is not None and getattr(self, needed) is None:
                raise Misplaced([key], f"needs {needed} beside it")
        if (self.ca_file or self.cert_file) and urlsplit(self.url).scheme != "https":
            raise Misplaced(["url"], "must start with https:// for ca_file or cert_file to apply")
        self.request_headers()
        self.tls()
        return self

    def request_headers(self) -> dict[str, str]:
        """Files are read each time, so a secret that is rotated needs no reload."""
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
                raise Misplaced(["headers", name], "a header is one line of printable ASCII")
        if (token := self._secret("token")) is not None:
            if not _HEADER_VALUE.fullmatch(token):
                key = "token_file" if self.token_file else "token"
                raise Misplaced([key], "a token is one line of printable ASCII")
            headers["Authorization"] = f"Bearer {token}"
        elif self.username is not None:
            headers["Authorization"] = basic_authorization(self.username, self._secret("password") or "")
        return headers

    def tls(self) -> ssl.SSLContext | None:
        if not (self.ca_file or self.cert_file):
            return None
        key = "ca_file"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                key = "cert_file"
                # Without a password OpenSSL would ask the terminal for one.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except ssl.SSLError:
            wanted = "a certificate" if key == "ca_file" else "a certificate with its unencrypted key"
            raise Misplaced([key], f"{getattr(self, key)} is not {wanted} in PEM format") from None
        except OSError as error:
            files = self.ca_file if key == "ca_file" else f"{self.cert_file} or its key"
            raise Misplaced([key], f"{files}: {error.strerror}") from None
        return context

    def _secret(self, key: str) -> str | None:
        if (path := getattr(self, f"{key}_file")) is None:
            return None if (inline := getattr(self, key)) is None else inline.get_secret_value()
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_SECRET_BYTES + 1)
            if len(content) <= _MAX_SECRET_BYTES and (secret := content.decode("utf-8-sig").strip()):
                return secret
            cause = "it is empty, or too long for a secret"
        except OSError as error:
            cause = str(error.strerror)
        except UnicodeError:
            cause = "not UTF-8 text"
        raise Misplaced([f"{key}_file"], f"{path}: {cause}")


class Prometheus:
    """Every failure is a NoData, whose message holds no secret."""

    def __init__(self, server: Server, timeout: float) -> None:
        self._server = server
        self._timeout = timeout
        self._fetcher: Fetcher | None = None

    def query(self, promql: str) -> list[dict[str, Any]]:
        """Each series has its `value`, a time and a number as text. A scalar comes as one series."""
        return self._ask("query", {"query": promql}, MAX_INSTANT_BYTES)

    def query_range(self, promql: str, start: float, end: float, step: float) -> list[dict[str, Any]]:
        """Each series has its `values`. Prometheus refuses more than 11,000 steps at once."""
        span = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        return self._ask("query_range", {"query": promql, **span}, MAX_REPLY_BYTES)

    def _ask(self, route: str, params: dict[str, str], max_bytes: int) -> list[dict[str, Any]]:
        try:
            self._fetcher = self._fetcher or Fetcher(
                self._timeout, tls=self._server.tls(), connections=CONNECTIONS
            )
            headers = self._server.request_headers()
        except Misplaced as fault:
            raise NoData(f"prometheus.{fault.place[0]}: {fault}") from None
        url = f"{self._server.url.rstrip('/')}/api/v1/{route}"
        reply = self._fetcher.get(url, params | {"timeout": f"{self._timeout:.3f}"}, headers, max_bytes)
        if reply.status in (401, 403):
            fault_is = (
                "refuses the credentials" if "Authorization" in headers else "wants a token or a password"
            )
            raise NoData(f"Prometheus {fault_is} (HTTP {reply.status})")
        try:
            body = json.loads(reply.text)
            if body["status"] != "success":
                raise NoData(f"Prometheus refused the query: {str(body['error'])[:200]}")
            result = body["data"]["result"]
            return [{"value": result}] if body["data"]["resultType"] == "scalar" else list(map(dict, result))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise NoData(f"the answer (HTTP {reply.status}) is not a Prometheus query result") from None

"""HTTP GETs with a limit on size, whose failures name no URL, since one may hold a password."""

from collections.abc import Mapping
from typing import NamedTuple

import requests

from mild_runtime.telemetry.reading import NoData

MAX_REPLY_BYTES = 32_000_000


class Reply(NamedTuple):
    status: int
    content_type: str
    text: str


class Fetcher:
    def __init__(self, timeout: float, keep_alive: bool = True) -> None:
        self._timeout = timeout
        self._session = requests.Session()
        # As in Prometheus itself, a proxy meant for the internet is not used for local targets.
        self._session.trust_env = False
        if not keep_alive:
            self._session.headers["Connection"] = "close"

    def get(self, url: str, params: Mapping[str, str] | None = None) -> Reply:
        body = bytearray()
        try:
            with self._session.get(url, params=params, timeout=self._timeout, stream=True) as reply:
                for chunk in reply.iter_content(65536):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise NoData(f"the reply is larger than the limit of {MAX_REPLY_BYTES // 10**6} MB")
        except requests.Timeout:
            raise NoData(f"no answer within {self._timeout:g}s") from None
        except requests.exceptions.SSLError:
            raise NoData("the TLS handshake failed") from None
        except requests.RequestException as error:
            raise NoData(f"the request failed ({type(error).__name__})") from None
        return Reply(reply.status_code, reply.headers.get("Content-Type", ""), body.decode(errors="replace"))

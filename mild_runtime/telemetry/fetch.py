"""HTTP requests with limits on size and time, whose failures name no URL, since one may hold a password."""

import ssl
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote, urlencode, urljoin

import urllib3
from urllib3 import exceptions
from urllib3.util import make_headers, parse_url

from mild_runtime.telemetry.reading import NoData

MAX_REPLY_BYTES = 32_000_000
TIMED_OUT = "no answer within"
OUT_OF_REACH = ("the host's name", "the request failed", TIMED_OUT)
"""How the reasons begin when nothing answered."""
_MAX_REDIRECTS = 5
_MAX_QUERY_IN_URL = 4000
_PIECE_BYTES = 16_384


class Reply(NamedTuple):
    status: int
    content_type: str
    text: str


def give_way() -> None:
    """Tasks are cooperative, and one whose socket is never empty would keep the switches waiting."""
    time.sleep(0)


def basic_authorization(username: str, password: str) -> str:
    return make_headers(basic_auth=f"{username}:{password}", basic_auth_encoding="utf-8")["authorization"]


class Fetcher:
    """Built on urllib3, because requests reads the body of a redirect without any limit."""

    def __init__(
        self, timeout: float, keep_alive: bool = True, tls: ssl.SSLContext | None = None, connections: int = 1
    ) -> None:
        self._timeout = timeout
        self._pools = urllib3.PoolManager(ssl_context=tls, maxsize=connections)
        self._headers = {"Accept-Encoding": "gzip"} | ({} if keep_alive else {"Connection": "close"})

    def get(
        self,
        url: str,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_REPLY_BYTES,
        keep: Callable[[Iterator[bytes]], bytes] = b"".join,
    ) -> Reply:
        """Follows redirects that stay on the host and do not drop TLS. Any other is the reply.

        `keep` takes the body in pieces, so that what is not needed is never held. Long `params` are posted.
        """
        deadline = time.monotonic() + self._timeout
        with self._reasons():
            first = parse_url(url)
            sent = self._headers | dict(headers or {})
            if first.auth:
                username, _, password = first.auth.partition(":")
                sent["Authorization"] = basic_authorization(unquote(username), unquote(password))
            query = urlencode(params or {})
            if form := query if len(query) > _MAX_QUERY_IN_URL else None:  # Proxies refuse long URLs.
                query, sent["Content-Type"] = "", "application/x-www-form-urlencoded"
            target = first._replace(auth=None, query=query or first.query)
            for _ in range(_MAX_REDIRECTS + 1):
                with self._open(target.url, sent, form, deadline) as reply:
                    body = keep(_pieces(reply, max_bytes, deadline))
                location = reply.get_redirect_location()
                after = parse_url(urljoin(target.url, location)) if location else None
                if not after or after.host != first.host or after.scheme not in (target.scheme, "https"):
                    text = body.decode(errors="replace").removeprefix("\ufeff")
                    return Reply(reply.status, reply.headers.get("Content-Type", ""), text)
                target = after
        raise NoData(f"it redirects more than {_MAX_REDIRECTS} times")

    @contextmanager
    def _open(
        self, url: str, headers: dict[str, str], form: str | None, deadline: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        left = max(deadline - time.monotonic(), 1e-3)
        reply = self._pools.urlopen(
            "POST" if form else "GET",
            url,
            body=form,
            headers=headers,
            timeout=urllib3.Timeout(total=left),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            yield reply
        finally:
            reply.close()  # A reply that was read to its end has given its connection back by now.
            reply.release_conn()

    @contextmanager
    def _reasons(self) -> Iterator[None]:
        try:
            yield
        except exceptions.NameResolutionError:
            raise NoData("the host's name does not resolve") from None
        except exceptions.NewConnectionError as error:
            cause = getattr(error.__cause__, "strerror", None) or "no connection"
            raise NoData(f"the request failed: {cause.lower()}") from None
        except (exceptions.TimeoutError, TimeoutError):
            raise NoData(f"{TIMED_OUT} {self._timeout:g}s") from None
        except exceptions.SSLError as error:
            cause = getattr(error.args[0], "verify_message", None) or getattr(error.args[0], "reason", None)
            raise NoData(f"the TLS handshake failed{f': {cause}' if cause else ''}") from None
        except (exceptions.HTTPError, zlib.error, ValueError) as error:
            # urllib3's errors form cycles, which would hold a flood of headers until the next collection.
            traceback.clear_frames((error.__context__ or error).__traceback__)
            raise NoData("the reply is cut short, or is not valid HTTP") from None


def _pieces(reply: urllib3.BaseHTTPResponse, max_bytes: int, deadline: float) -> Iterator[bytes]:
    packed = reply.headers.get("Content-Encoding", "").lower() == "gzip"
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
    received = size = 0
    # read1 gives what has arrived, so a reply that drips cannot outlast the deadline by much.
    while piece := unpacker.unconsumed_tail or reply.read1(_PIECE_BYTES, decode_content=False):
        received += 0 if unpacker.unconsumed_tail else len(piece)
        piece = unpacker.decompress(piece, _PIECE_BYTES) if packed else piece
        size += len(piece)
        if unpacker.unused_data:
            raise zlib.error
        if max(received, size) > max_bytes:
            raise NoData(f"the reply is larger than the limit of {max_bytes // 10**6} MB")
        if time.monotonic() > deadline:
            raise TimeoutError
        yield piece
        give_way()
    if packed and received and not unpacker.eof:
        raise zlib.error

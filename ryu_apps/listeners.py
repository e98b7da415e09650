"""Sockets: safe defaults for Ryu's OpenFlow listener, and our HTTP server."""

import errno
import logging
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import eventlet
import eventlet.wsgi
from eventlet.green import ssl
from ryu import cfg
from ryu.lib import hub

from mild_runtime.errors import InputError
from ryu_apps.http_connections import IDLE_S, MAX_CONNECTIONS, Connection

LOG = logging.getLogger(__name__)


def set_openflow_defaults() -> None:
    """Flags and `--config-file` still win over these."""
    cfg.CONF.set_default("ofp_listen_host", "127.0.0.1")
    # Otherwise a frozen switch is never noticed.
    cfg.CONF.set_default("echo_request_interval", 5.0)
    cfg.CONF.set_default("maximum_unreplied_echo_requests", 3)
    hub.StreamServer.serve_forever = _surviving(_naming_failed_handshakes(hub.StreamServer.serve_forever))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses its own "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def claim_openflow_address() -> str:
    """Eventlet listens with SO_REUSEPORT, so a second controller would silently take half the switches."""
    host = cfg.CONF.ofp_listen_host
    if bool(cfg.CONF.ctl_privkey) != bool(cfg.CONF.ctl_cert) or (cfg.CONF.ca_certs and not cfg.CONF.ctl_cert):
        # Ryu would fall back to plain TCP without a word.
        raise InputError("OpenFlow over TLS takes both --ctl-cert and --ctl-privkey")
    if tls := bool(cfg.CONF.ctl_cert):
        _tls_context(cfg.CONF.ctl_cert, cfg.CONF.ctl_privkey, "--ctl-cert and --ctl-privkey")
        if not cfg.CONF.ca_certs:
            LOG.warning("any switch may connect over TLS; admit only your own with --ca-certs")
    port = (cfg.CONF.ofp_ssl_listen_port if tls else cfg.CONF.ofp_tcp_listen_port) or 6653
    if "/" not in host:
        _listen(host, port, "OpenFlow", "--ofp-tcp-listen-port").close()
    return f"{'ssl' if tls else 'tcp'}:{host}:{port}"


def listen_http(address: str) -> Any:
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        port = None
    if port is None:
        raise InputError(f"MILD_LISTEN: {address!r} is not a host and a port, such as 127.0.0.1:8080")
    tls = _http_tls()
    listener = _listen(host, port, "HTTP", "MILD_LISTEN")
    if tls:
        return tls.wrap_socket(listener, server_side=True)
    if not ip_address(listener.getsockname()[0]).is_loopback:
        LOG.warning("tokens cross the network in the clear; set MILD_TLS_CERT and MILD_TLS_KEY")
    return listener


def http_url(listener: Any) -> str:
    """As a client on this machine would write it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if isinstance(listener, ssl.SSLSocket) else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def serve_http(listener: Any, app: Any) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    quiet = logging.getLogger("eventlet.wsgi")
    quiet.setLevel(logging.CRITICAL)  # It quotes requests, and any client could fill the log.
    listener.accept = _surviving(listener.accept)
    eventlet.wsgi.server(
        listener,
        app,
        log=quiet,
        log_output=False,
        protocol=Connection,
        max_size=2 * MAX_CONNECTIONS,  # Those that are being shown out still count.
        minimum_chunk_size=1,  # Or events would wait in a buffer.
        socket_timeout=IDLE_S,
        debug=False,
    )


def _http_tls() -> Any:
    certificate, key = os.environ.get("MILD_TLS_CERT"), os.environ.get("MILD_TLS_KEY")
    if key and not certificate:
        raise InputError("MILD_TLS_KEY needs MILD_TLS_CERT beside it")
    return _tls_context(certificate, key or None, "MILD_TLS_CERT and MILD_TLS_KEY") if certificate else None


def _tls_context(certificate: str, key: str | None, settings: str) -> Any:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")  # Without one, OpenSSL would prompt.
    except OSError as error:
        unfit = "they must be a PEM certificate and its own key, without a passphrase"
        why = unfit if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"{settings}: cannot use {certificate} with {key or 'the key in it'}: {why}"
        ) from None
    return context


def _naming_failed_handshakes(serve_forever: Callable[[Any], None]) -> Callable[[Any], None]:
    """Ryu would print a traceback that does not say which switch has the wrong certificate."""

    def serve(server: Any) -> None:
        handle = server.handle

        def shake_hands(connection: Any, address: Any) -> None:
            try:
                handle(connection, address)
            except (ssl.SSLError, ConnectionError) as error:
                LOG.warning("OpenFlow from %s failed: %s", address and address[0], error.strerror or error)
                connection.close()

        server.handle = shake_hands
        try:
            serve_forever(server)
        finally:
            server.handle = handle

    return serve


def _surviving(accept: Callable[..., Any]) -> Callable[..., Any]:
    """A listener would otherwise die for good at the limit of open files, or when a TLS client resets."""

    def patient(*arguments: Any) -> Any:
        while True:
            try:
                return accept(*arguments)
            except (ConnectionError, ssl.SSLError):
                continue
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
                LOG.warning("cannot accept a connection: %s", error.strerror)
                eventlet.sleep(1)

    return patient


def _listen(host: str, port: int, purpose: str, setting: str) -> Any:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return eventlet.listen((host, port), family, backlog=1024, reuse_port=False)
    except OSError as error:
        raise InputError(
            f"cannot listen for {purpose} on {host}:{port}: {error.strerror}; choose another with {setting}"
        ) from None

"""Sockets: safe defaults for Ryu's OpenFlow listener, and our HTTP server."""

import errno
import logging
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import eventlet
import eventlet.wsgi
from ryu import cfg
from ryu.lib import hub

from mild_runtime.errors import InputError

LOG = logging.getLogger(__name__)


def set_openflow_defaults() -> None:
    """Flags and `--config-file` still win over these."""
    cfg.CONF.set_default("ofp_listen_host", "127.0.0.1")
    # Otherwise a frozen switch is never noticed.
    cfg.CONF.set_default("echo_request_interval", 5.0)
    cfg.CONF.set_default("maximum_unreplied_echo_requests", 3)
    hub.StreamServer.serve_forever = _surviving(hub.StreamServer.serve_forever)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses its own "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def claim_openflow_address() -> str:
    """Eventlet listens with SO_REUSEPORT, so a second controller would silently take half the switches."""
    host = cfg.CONF.ofp_listen_host
    tls = cfg.CONF.ctl_privkey and cfg.CONF.ctl_cert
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
    return _listen(host, port, "HTTP", "MILD_LISTEN")


def serve_http(listener: Any, app: Any) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    quiet = logging.getLogger("eventlet.wsgi")
    quiet.setLevel(logging.WARNING)
    listener.accept = _surviving(listener.accept)
    eventlet.wsgi.server(listener, app, log=quiet, log_output=False, socket_timeout=60, debug=False)


def _surviving(accept: Callable[..., Any]) -> Callable[..., Any]:
    """At the limit of open files a listener would otherwise die for good."""

    def patient(*arguments: Any) -> Any:
        while True:
            try:
                return accept(*arguments)
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE, errno.ECONNABORTED):
                    raise
                LOG.warning("cannot accept a connection: %s", error.strerror)
                eventlet.sleep(1)

    return patient


def _listen(host: str, port: int, purpose: str, setting: str) -> Any:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return eventlet.listen((host, port), family, backlog=128, reuse_port=False)
    except OSError as error:
        raise InputError(
            f"cannot listen for {purpose} on {host}:{port}: {error.strerror}; choose another with {setting}"
        ) from None

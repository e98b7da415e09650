"""The real controller on loopback, with HTTP clients that are slow, silent, endless or many."""

import signal
import socket
import ssl
import struct
from contextlib import ExitStack, suppress
from itertools import product

import pytest
from controller.served import Served

from mild_lab.waiting import wait_for

SMALL_LIMITS = """
from ryu_apps import http_connections
http_connections.MAX_CONNECTIONS, http_connections.REQUEST_S = 10, 3
"""


def is_cut_off(client, more):
    try:
        client.sendall(more)
    except (ConnectionError, ssl.SSLError):
        return True
    return False


@pytest.mark.parametrize("tls", [False, True])
def test_no_client_keeps_others_out_or_the_controller_from_stopping(tmp_path, tls):
    with ExitStack() as stack:
        (tmp_path / "small_limits.py").write_text(SMALL_LIMITS)
        served = Served(tmp_path, stack, tls, flags=["--user-flags", tmp_path / "small_limits.py"])
        stream = stack.enter_context(served.call("GET", "events?types=changed", stream=True))
        signed = f"POST /api/v1/intents HTTP/1.1\r\nAuthorization: Bearer {served.token}\r\n"

        # As a load balancer's check does, and before the controller has accepted it.
        served.process.send_signal(signal.SIGSTOP)
        for first, port in product(("", "x"), (served.port, served.openflow)):
            with served.connect(first, False, port) as abrupt:
                abrupt.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        served.process.send_signal(signal.SIGCONT)
        for first in ("", "this is neither TLS nor OpenFlow"):
            served.connect(first, False, served.openflow)
        assert served.connect(port=served.openflow).recv(2) == b"\x04\x00", "OpenFlow 1.3's hello"

        silent = [served.connect(shake_hands=number % 2) for number in range(30)]
        assert served.call("POST", "pause").ok
        assert silent[0].recv(1) == b""
        lines = stream.iter_lines(chunk_size=None)
        assert any(b'"pause"' in line for line in lines)

        slow = [served.connect(signed + head) for head in ("X-Slow: ", "Content-Length: 9999\r\n\r\n")]
        wait_for(lambda: sum(is_cut_off(each, b" ") for each in slow) == 2, "the slow to go", every=0.1)

        for head in (
            "POST /api/v1/intents HTTP/1.1\r\nContent-Length: 1000000000000\r\n\r\n",
            f"{signed}Transfer-Encoding: chunked\r\n\r\n",
            f"{signed}Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n",
        ):
            endless = served.connect(head)
            assert any(is_cut_off(endless, b"1" * 100_000) for _ in range(500)), head

        for body in (b" " * 1_500_000, iter([b"{}", b" " * 1_500_000])):
            assert served.call("POST", "intents/x/suspend", data=body).status_code == 413
        assert served.call("POST", "tokens", data=iter([b'{"name":"a",', b'"role":"viewer"}'])).ok
        assert b" 400 " in served.connect(f"{signed}Transfer-Encoding: chunked\r\n\r\nzz\r\n").recv(100)
        with suppress(ConnectionError):
            served.connect(f"GET /?token={served.token} and more HTTP/1.1\r\n\r\n").recv(100)

        assert served.call("GET", "status").json()["paused"]
        served.process.terminate()
        assert served.process.wait(30) == 0
    assert served.token not in served.log.read_text() and "Traceback" not in served.log.read_text()

"""The real controller on loopback, with HTTP clients that are slow, silent, endless or many."""

import os
import signal
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, suppress
from itertools import product

import pytest
import requests
from controller.networks import APP
from controller.test_odd_peers import free_port
from controller.test_tls import certify

from mild_lab.machine.namespace import search_path
from mild_lab.waiting import wait_for

SMALL_LIMITS = """
from ryu_apps import http_connections
http_connections.MAX_CONNECTIONS, http_connections.REQUEST_S = 10, 3
"""


class Served:
    def __init__(self, folder, tls, stack):
        self.port, self.log, self._stack = free_port(), folder / "log", stack
        key, self.certificate = certify(folder, "ours") if tls else (None, None)
        (folder / "small_limits.py").write_text(SMALL_LIMITS)
        (folder / "mild.yaml").write_text("step: 200ms")
        env = {"PATH": search_path(), "MILD_LISTEN": f"127.0.0.1:{self.port}", "MILD_STATE_DIR": folder}
        env |= {"MILD_CONFIG": folder / "mild.yaml"}
        env |= {"MILD_TLS_CERT": self.certificate, "MILD_TLS_KEY": key} if tls else {}
        self.openflow = free_port()
        flags = ["--user-flags", folder / "small_limits.py"]
        flags += [f"--ofp-{'ssl' if tls else 'tcp'}-listen-port={self.openflow}"]
        flags += ["--ctl-privkey", key, "--ctl-cert", self.certificate] if tls else []
        log = stack.enter_context(self.log.open("w"))
        self.process = subprocess.Popen(["ryu-manager", *flags, APP], env=os.environ | env, stderr=log)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        wait_for(lambda: "first token" in self.log.read_text(), "the controller", timeout=90)
        self.token = (folder / "admin.token").read_text().strip()

    def call(self, method, path, **options):
        url = f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}/api/v1/{path}"
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, url, headers=headers, verify=self.certificate, timeout=30, **options)

    def connect(self, first="", shake_hands=True, port=None):
        client = socket.create_connection(("127.0.0.1", port or self.port), timeout=30)
        if self.certificate and shake_hands:
            context = ssl.create_default_context(cafile=self.certificate)
            client = context.wrap_socket(client, server_hostname="127.0.0.1")
        client.sendall(first.encode())
        return self._stack.enter_context(client)


def is_cut_off(client, more):
    try:
        client.sendall(more)
    except (ConnectionError, ssl.SSLError):
        return True
    return False


@pytest.mark.parametrize("tls", [False, True])
def test_no_client_keeps_others_out_or_the_controller_from_stopping(tmp_path, tls):
    with ExitStack() as stack:
        served = Served(tmp_path, tls, stack)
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

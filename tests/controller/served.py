"""The real controller on loopback, without switches, for tests of its listeners."""

import os
import socket
import ssl
import subprocess

import requests
from controller.networks import APP
from controller.test_tls import certify

from mild_lab.machine.namespace import search_path
from mild_lab.speed.contenders import free_port
from mild_lab.waiting import wait_for


class Served:
    def __init__(self, folder, stack, tls=False, config="step: 200ms", flags=()):
        self.port, self.log, self._stack = free_port(), folder / "log", stack
        key, self.certificate = certify(folder, "ours") if tls else (None, None)
        (folder / "mild.yaml").write_text(config)
        env = {"PATH": search_path(), "MILD_LISTEN": f"127.0.0.1:{self.port}", "MILD_STATE_DIR": folder}
        env |= {"MILD_CONFIG": folder / "mild.yaml"}
        env |= {"MILD_TLS_CERT": self.certificate, "MILD_TLS_KEY": key} if tls else {}
        self.openflow = free_port()
        flags = [*flags, f"--ofp-{'ssl' if tls else 'tcp'}-listen-port={self.openflow}"]
        flags += ["--ctl-privkey", key, "--ctl-cert", self.certificate] if tls else []
        log = stack.enter_context(self.log.open("w"))
        self.process = subprocess.Popen(["ryu-manager", *flags, APP], env=os.environ | env, stderr=log)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        wait_for(lambda: "first token" in self.log.read_text(), "the controller", timeout=90)
        self.token = (folder / "admin.token").read_text().strip()

    def call(self, method, path, **options):
        path = path if path.startswith("/") else f"/api/v1/{path}"
        url = f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}{path}"
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, url, headers=headers, verify=self.certificate, timeout=30, **options)

    def connect(self, first="", shake_hands=True, port=None):
        client = socket.create_connection(("127.0.0.1", port or self.port), timeout=30)
        if self.certificate and shake_hands:
            context = ssl.create_default_context(cafile=self.certificate)
            client = context.wrap_socket(client, server_hostname="127.0.0.1")
        client.sendall(first.encode())
        return self._stack.enter_context(client)

"""The real controller on loopback, and a switch that can be made to misbehave."""

import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress

import requests
from controller.networks import APP

from mild_lab.machine.namespace import search_path
from mild_lab.rest import Rest
from mild_lab.sim.openflow import HEADER, MULTIPART, PORT, Dump, Message, frame
from mild_lab.speed.contenders import free_port


class Controller:
    def __init__(self, folder, config):
        (folder / "mild.yaml").write_text(config)
        self.port, http = free_port(), f"127.0.0.1:{free_port()}"
        self.env = os.environ | {"PATH": search_path(), "MILD_LISTEN": http}
        self.env |= {"MILD_CONFIG": str(folder / "mild.yaml"), "MILD_STATE_DIR": str(folder)}
        self.argv = ["ryu-manager", "--ofp-tcp-listen-port", str(self.port), APP]
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.argv, env=self.env, stderr=log)
        self.rest = Rest(f"http://{http}", folder / "admin.token")

    def metrics(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.rest.url}/metrics", timeout=30).text
        return ""


class Switch:
    """Has one port, no meters and no groups. `dumps` and `refuse` make it misbehave."""

    def __init__(self, controller, dpid, dumps=None, refuse=False):
        self.socket = socket.create_connection(("127.0.0.1", controller.port))
        self.dpid, self.refuse, self._sending = dpid, refuse, threading.Lock()
        self.flow_mods = self.polls = self.echoes = 0
        whole = {Dump.PORTS: PORT.pack(1, bytes(6), b"eth1", 0, 0), Dump.FLOWS: b"", Dump.PORT_STATS: b""}
        self.dumps = {kind: lambda xid, k=kind, b=body: part(xid, k, b) for kind, body in whole.items()}
        self.dumps |= dumps or {}
        threading.Thread(target=self.serve, daemon=True).start()

    def send(self, data):
        with self._sending:
            self.socket.sendall(data)

    def leave(self):
        self.socket.shutdown(socket.SHUT_RDWR)

    def serve(self):
        with suppress(OSError, struct.error), self.socket.makefile("rb") as stream:
            self.send(frame(Message.HELLO, 0))
            while True:
                _, kind, length, xid = HEADER.unpack(stream.read(HEADER.size))
                self.send(self.answer(kind, xid, stream.read(length - HEADER.size)))

    def answer(self, kind, xid, body):
        self.flow_mods += kind == Message.FLOW_MOD
        self.echoes += kind == Message.ECHO_REPLY
        if kind == Message.MULTIPART_REQUEST:
            self.polls += MULTIPART.unpack_from(body)[0] == Dump.PORT_STATS
            dump = self.dumps.get(MULTIPART.unpack_from(body)[0])
            return dump(xid) if dump else frame(Message.ERROR, xid, struct.pack("!HH", 1, 2))
        if kind == Message.FLOW_MOD and self.refuse:
            return frame(Message.ERROR, xid, struct.pack("!HH", 5, 1))
        return {
            Message.FEATURES_REQUEST: frame(Message.FEATURES_REPLY, xid, struct.pack("!Q16x", self.dpid)),
            Message.ECHO_REQUEST: frame(Message.ECHO_REPLY, xid),
            Message.BARRIER_REQUEST: frame(Message.BARRIER_REPLY, xid),
        }.get(kind, b"")


def part(xid, kind, body, more=False):
    return frame(Message.MULTIPART_REPLY, xid, MULTIPART.pack(kind, more) + body)

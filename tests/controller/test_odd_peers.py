"""The real controller on loopback, with switches and exporters that misbehave."""

import resource
import signal
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
import requests
from controller.peers import Controller, Switch, part

from mild_lab.sim.openflow import Dump
from mild_lab.waiting import wait_for


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(config="step: 500ms"):
            controller = Controller(tmp_path, config)
            stack.callback(controller.process.wait)
            stack.callback(controller.process.kill)
            wait_for(controller.metrics, "the controller", timeout=90)
            return controller

        yield start


def test_odd_switches_are_dealt_with_one_by_one(start):
    controller = start()

    def in_three_parts(xid):
        first, second, third = (struct.pack("!I100xII", port, 2**32 - 1, 0) for port in (1, 2, 3))
        stranger = part(xid + 10**6, Dump.PORT_STATS, struct.pack("!I108x", 9))
        stats = Dump.PORT_STATS
        return (
            part(xid, stats, first, True)
            + stranger
            + part(xid, stats, second, True)
            + part(xid, stats, third)
        )

    Switch(controller, 1, {Dump.PORT_STATS: in_three_parts})
    unfinished = Switch(controller, 2, {Dump.FLOWS: lambda xid: part(xid, Dump.FLOWS, b"", more=True)})
    Switch(controller, 3, refuse=True)
    garbled = Switch(controller, 4, {Dump.FLOWS: lambda xid: part(xid, Dump.FLOWS, bytes(20))})

    def switches():
        return {each["dpid"]: each for each in controller.rest.get("topology")["switches"]}

    wait_for(lambda: 'dpid="1",port="3"' in controller.metrics(), "the last part")
    assert 'dpid="1",port="1"' in controller.metrics() and 'port="9"' not in controller.metrics()
    wait_for(lambda: switches()["1"]["in_sync"], "the sound switch")
    wait_for(lambda: "TABLE_FULL" in (switches()["3"]["fault"] or ""), "the refusal")
    assert not switches()["1"]["has_meters"]
    assert unfinished.flow_mods == garbled.flow_mods == 0
    assert "not in sync" in requests.get(f"{controller.rest.url}/readyz").text


def test_an_exporter_that_never_finishes_delays_nothing_else(start):
    def drip(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, suppress(OSError):
                    peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                    while not threading.Event().wait(0.05):
                        peer.sendall(b"#")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        controller = start(f"step: 500ms\nkpis: {{slow: {{scrape: '{url}', metric: x}}}}")
        Switch(controller, 1)
        wait_for(lambda: controller.rest.get("kpis")["t"] > 3 and controller.rest.ready(), "steps")
        assert "no answer within 0.4s" in controller.rest.get("kpis")["kpis"]["slow"]["reason"]


def test_the_listeners_survive_the_limit_of_open_files_and_a_signal_stops_them(start):
    controller = start()
    resource.prlimit(controller.process.pid, resource.RLIMIT_NOFILE, (40, 40))
    with ExitStack() as crowd:
        for port in (controller.port, int(controller.rest.url.rsplit(":", 1)[1])):
            for _ in range(40):
                crowd.enter_context(socket.create_connection(("127.0.0.1", port)))
        wait_for(lambda: controller.log.read_text().count("cannot accept") > 2, "the limit")
    Switch(controller, 1)
    wait_for(lambda: "\nmild_switches_connected 1" in controller.metrics(), "a switch", timeout=60)
    controller.process.send_signal(signal.SIGTERM)
    assert controller.process.wait(30) == 0


def test_the_greeting_is_text_to_mininets_check(start):
    with socket.create_connection(("127.0.0.1", start().port), timeout=30) as peer:
        assert peer.makefile("rb").read(8).decode("ascii").startswith("\x04\x00")


def test_a_second_controller_or_a_bad_configuration_is_refused(start, tmp_path):
    controller = start()
    (tmp_path / "bad.yaml").write_text("step: 5s\nmood: auto")
    for change, message in (
        ({"MILD_STATE_DIR": str(tmp_path / "other")}, "cannot listen for OpenFlow"),
        ({"MILD_CONFIG": str(tmp_path / "bad.yaml")}, "bad.yaml:2: mood: unknown key; did you mean 'mode'?"),
    ):
        second = subprocess.run(controller.argv, env=controller.env | change, capture_output=True, text=True)
        assert second.returncode == 2 and message in second.stderr and "Traceback" not in second.stderr

"""The real controller, over TCP, on simulated switches."""

import random
import struct

import pytest

from mild_lab import demo
from mild_lab.bench.sites import lab_site
from mild_lab.faults import Fault
from mild_lab.sim import openflow
from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.live import simulated_lab
from mild_lab.sim.openflow import Message
from mild_lab.sim.tcp_switch import TcpSwitch


def test_the_demo_closes_the_loop_on_simulated_switches(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "CONGESTION", Fault("cross_traffic", size=1.4, ramp=10, link="s1:1"))
    said = []
    with simulated_lab("edge_cloud", tmp_path, {"mode": "propose"}) as lab:
        demo.Demo(lab, said.append, consent=lambda: True).run()
        assert list(lab.detour_rules()) == ["s1", "s3", "s4"]
        (reroute,) = lab.rest.items("remediations?state=applied")
        assert reroute["verdict"] == "helped"
        assert lab.faults.world.kpis["api_latency"] < 100
    assert "Latency is back" in said[-1]
    assert lab.controller.poll() is not None
    for complaint in ("Traceback", "refused", "someone else"):
        assert complaint not in lab.log.read_text()


@pytest.mark.parametrize(
    ("kind", "body"),
    [(24, bytes(16)), (Message.FLOW_MOD, bytes(5)), (Message.MULTIPART_REQUEST, struct.pack("!H6x", 12))],
    ids=["a role request", "a flow-mod cut short", "table features"],
)
def test_a_switch_answers_what_it_lacks_with_an_error(kind, body):
    network = Dataplane(lab_site().layout, random.Random(0))
    reply = TcpSwitch(network, 1, lambda: (0, 0), print).answer(openflow.frame(kind, 77, body))
    assert openflow.HEADER.unpack_from(reply) == (4, Message.ERROR, len(reply), 77)
    assert not network.tables[1].flows

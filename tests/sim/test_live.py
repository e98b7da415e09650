"""The simulated switch that the real controller reaches over TCP."""

import random
import struct

import pytest

from mild_lab.bench.sites import lab_site
from mild_lab.sim import openflow
from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.openflow import Message
from mild_lab.sim.tcp_switch import TcpSwitch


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

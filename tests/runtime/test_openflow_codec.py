"""Our own packing and reading of OpenFlow: against Ryu's, and against damaged input."""

import random
import struct
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

import pytest

from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.openflow import packet_in, split
from mild_lab.sim.tcp_switch import TcpSwitch
from mild_lab.speed.shapes import ring
from mild_runtime.network import frames
from mild_runtime.network.rules import (
    CONTROLLER,
    COOKIE,
    IN_PORT,
    Bucket,
    Flow,
    FlowKey,
    SetFlow,
    SetGroup,
    SetMeter,
    match,
)
from mild_runtime.network.switches import PortStatsReply
from mild_runtime.telemetry.port_counters import PortCounters
from ryu_apps.launcher import name_os_ken_ryu

name_os_ken_ryu()
decoding, messages = import_module("ryu_apps.decoding"), import_module("ryu_apps.messages")
ofp, parser = import_module("ryu.ofproto.ofproto_v1_3"), import_module("ryu.ofproto.ofproto_v1_3_parser")

MAC = "02:00:00:00:00:01"
FLOWS = {
    FlowKey(0, 1, ()): Flow(COOKIE, goto=1),
    FlowKey(4, 10, match(eth_dst=MAC, vlan_vid=0x1005)): Flow(COOKIE, output=3, metadata=(3, 255), goto=5),
    FlowKey(4, 30, match(in_port=2)): Flow(COOKIE, set_destination=MAC, copy_to=(1, CONTROLLER)),
    FlowKey(5, 3, match(metadata=7 << 32 | 1)): Flow(COOKIE, meter=0xE001, goto=6),
    FlowKey(6, 2, match(metadata=(1, 2**32 - 1))): Flow(COOKIE, group=0x4D000001),
    FlowKey(3, 9, match(eth_type=0x800, ip_proto=6, tcp_dst=80, ipv4_src=("10.1.0.0", "255.255.0.0"))): Flow(
        1
    ),
    FlowKey(3, 9, match(eth_type=0x86DD, ipv6_dst="::ffff:a00:1", ipv6_src=("fd00::", "ff00::"))): Flow(2),
}
BUCKETS = (Bucket(1, 1), Bucket(2, IN_PORT, MAC))


@pytest.fixture(scope="module")
def dumps():
    """The bodies that a switch answers with, once it has been sent the rules above."""
    switch = TcpSwitch(Dataplane(ring(3, 4), random.Random(0)), 1, lambda: (5, 0), print)

    def ask(request):
        return b"".join(part[16:] for part in split(switch.answer(messages.framed([request], 1)))[0])

    for change in (
        SetMeter(0xE001, 500, False),
        SetGroup(0x4D000001, BUCKETS, False),
        *map(SetFlow._make, FLOWS.items()),
    ):
        assert ask(messages.encode_change(change)) == b""
    kinds = {"meters": ofp.OFPMP_METER_CONFIG, "groups": ofp.OFPMP_GROUP_DESC, "ports": ofp.OFPMP_PORT_STATS}
    asked = {name: messages.dump_request(kind) for name, kind in kinds.items()} | {
        "flows": messages.flows_request()
    }
    return {name: ask(request) for name, request in asked.items()}


def test_what_is_sent_is_read_back_the_same(dumps):
    assert decoding.decode_flows(dumps["flows"]) == FLOWS
    assert decoding.decode_meters(dumps["meters"]) == {0xE001: 500}
    assert decoding.decode_groups(dumps["groups"]) == {0x4D000001: BUCKETS}
    assert [metadata for metadata, _, _ in decoding.decode_counts(dumps["flows"])] == [7 << 32 | 1, 1]


@pytest.mark.parametrize("key", FLOWS, ids=range(len(FLOWS)))
def test_ryu_packs_what_it_reads_of_our_flow_mod_into_the_same_bytes(key):
    ours = messages.framed([messages.encode_change(SetFlow(key, FLOWS[key]))], 9)
    read = parser.OFPFlowMod.parser(SimpleNamespace(ofproto=ofp), 4, ofp.OFPT_FLOW_MOD, len(ours), 9, ours)
    read.match = parser.OFPMatch(**dict(key.match))
    read.serialize()
    assert read.buf == ours


def test_anothers_flow_with_vendor_fields_and_actions_is_read_as_foreign():
    fields, actions = bytearray(), bytearray()
    parser.OFPMatch(in_port=1, reg0=5, ct_state=(1, 1)).serialize(fields, 0)
    others = [parser.OFPActionPopVlan(), parser.OFPActionGroup(7), parser.NXActionResubmitTable(table_id=2)]
    parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, others).serialize(actions, 0)
    record = struct.pack("!HB9xHH8xQ16x", 48 + len(fields + actions), 2, 5, 60, 1) + fields + actions
    key = FlowKey(2, 5, match(in_port=1, reg0=5, ct_state=(1, 1)))
    assert decoding.decode_flows(record) == {key: Flow(1, expires=True, other=True)}
    assert decoding.decode_used_by_others(record) == (set(), {7})


def damaged(sound, chance):
    data = bytearray(sound)
    for _ in range(chance.randint(1, 4)):
        at, size = chance.randrange(len(data) + 1), chance.choice([1, 1, 2, 2, 4, 30])
        fill = chance.choice(
            [bytes(size), b"\xff" * size, chance.randbytes(size), chance.randrange(40).to_bytes(size)]
        )
        end = chance.choices([at + size, at, len(data)], [8, 1, 1])[0]
        data[at:end] = fill if chance.random() < 0.9 else b""
    return bytes(data)


@pytest.mark.parametrize(
    ("decoder", "dump"),
    [
        ("decode_flows", "flows"),
        ("decode_counts", "flows"),
        ("decode_used_by_others", "flows"),
        ("decode_meters", "meters"),
        ("decode_groups", "groups"),
    ],
)
def test_a_damaged_dump_is_read_or_refused(dumps, decoder, dump):
    chance, read = random.Random(decoder), 0
    for _ in range(2000):
        with suppress(decoding.Malformed):
            getattr(decoding, decoder)(damaged(dumps[dump], chance))
            read += 1
    assert 0 < read < 2000


def test_damaged_packets_counters_and_errors_raise_nothing(dumps):
    chance, counters, sightings = random.Random(0), PortCounters(), 0
    arp = Dataplane(ring(3, 4), chance).greeting("h1")
    solicitation = arp[:12] + b"\x81\x00\x00\x05\x86\xdd" + bytes(6) + b"\x3a" + b"\x20" * 33 + b"\x87"
    for number in range(3000):
        message = damaged(
            packet_in(1, 0, chance.choice([arp, solicitation, frames.probe_frame(bytes(12))])), chance
        )
        if packet := decoding.decode_packet_in(message):
            frames.read_probe(packet[1]), frames.read_ryu_lldp(packet[1])
            sightings += bool(frames.read_sender(packet[1]))
        assert decoding.describe_error(message[: chance.randrange(8, 14)]).startswith("it refused")
        decoding.decode_features(message, message)
        if number % 5 == 0:
            counters.update({1: PortStatsReply(number, damaged(dumps["ports"], chance))})
            assert not (counters.rates < 0).any()
    assert sightings

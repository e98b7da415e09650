"""One controller, under a cap on memory, keeps serving a sound switch whatever other connections send."""

import random
import resource
import socket
import struct
from contextlib import suppress
from pathlib import Path

import pytest
from controller.peers import Controller, Switch, part

from mild_lab.sim.openflow import HEADER, PORT, Dump, Message, frame, packet_in
from mild_lab.waiting import wait_for
from mild_runtime.network import frames
from mild_runtime.network.rules import COOKIE

SPARE_BYTES = 400_000_000
PINNED = range(1, 30)
ARP = b"\xff" * 6 + b"\x02\x00\x00\x00\x00\x01\x08\x06" + bytes(28)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    names = ", ".join(f"s{dpid}: {{dpid: {dpid}}}" for dpid in PINNED)
    (folder / "net.yaml").write_text(f"pinned: true\nswitches: {{{names}}}")
    controller = Controller(folder, "step: 200ms\nnetwork: {file: net.yaml}")
    try:
        wait_for(controller.metrics, "the controller", timeout=90)
        pid = controller.process.pid
        cap = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_BYTES
        resource.prlimit(pid, resource.RLIMIT_AS, (cap, cap))
        yield controller, Switch(controller, 1)
    finally:
        controller.process.kill()
        controller.process.wait()


@pytest.fixture
def controller(running):
    """After the test, the sound switch must still be polled on its first connection."""
    controller, sound = running
    yield controller
    polls = sound.polls
    wait_for(lambda: sound.polls > polls + 1 and view(controller, 1)["in_sync"], "the sound switch's polls")
    log = controller.log.read_text()
    assert "Traceback" not in log and "s1 disconnected" not in log and len(log) < 50_000


def view(controller, dpid):
    return next(
        (each for each in controller.rest.get("topology")["switches"] if each["dpid"] == str(dpid)), {}
    )


def joined(controller, dpid):
    switch = Switch(controller, dpid)
    wait_for(lambda: switch.polls, "the switch to be polled")
    return switch


def logged(controller, text):
    return wait_for(lambda: text in controller.log.read_text(), f"{text!r} in the log")


@pytest.mark.parametrize(
    ("first_words", "reason"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "does not speak OpenFlow 1.3"),
        (HEADER.pack(4, Message.HELLO, 3, 0), "less than a header"),
        (frame(Message.HELLO, 0, struct.pack("!HH4x", 1, 0)), "claims a length of 0"),
    ],
    ids=["another protocol", "a length below the header's", "a hello that Ryu would parse for ever"],
)
def test_a_connection_that_cannot_be_followed_is_closed(controller, first_words, reason):
    with socket.create_connection(("127.0.0.1", controller.port), timeout=30) as peer:
        peer.sendall(first_words)
        while peer.recv(4096):
            pass
    assert logged(controller, reason)


def test_a_message_that_never_ends_holds_up_nobody(controller):
    switch = joined(controller, 2)
    switch.send(HEADER.pack(4, Message.PACKET_IN, 65_535, 0) + bytes(100))
    switch.leave()
    assert logged(controller, "s2 disconnected")


def test_messages_of_any_type_and_content_are_survived(controller):
    switch, chance = joined(controller, 3), random.Random(0)
    for_ever = [
        part(7, Dump.FLOWS, bytes(64)),
        frame(23, 7, bytes(32)),
        frame(Message.PACKET_IN, 7, bytes(65_527)),
    ]
    bodies = (chance.choice([bytes, chance.randbytes])(chance.randrange(120)) for _ in range(3000))
    switch.send(b"".join([*for_ever, *(frame(chance.randrange(1, 32), 7, body) for body in bodies)]))
    polls = switch.polls
    wait_for(lambda: switch.polls > polls + 1, "the same switch's next polls")
    assert logged(controller, "messages that cannot be read")


def test_a_dump_that_never_ends_is_cut_off(controller):
    def endless(xid):
        for _ in range(600):
            switch.send(part(xid, Dump.FLOWS, bytes(65_000), more=True))
        return b""

    switch = Switch(controller, 4, {Dump.FLOWS: endless})
    wait_for(lambda: switch.polls > 2, "polls after the dump")
    assert switch.flow_mods == 0 and not view(controller, 4)["in_sync"]
    switch.leave()


def test_a_list_of_ports_that_never_ends_is_cut_off(controller):
    ports = PORT.pack(1, bytes(6), b"eth1", 0, 0) * 1000
    Switch(controller, 5, {Dump.PORTS: lambda xid: part(xid, Dump.PORTS, ports, more=True) * 100})
    assert logged(controller, "over 8192 ports") and not view(controller, 5).get("ports")


def test_a_flood_of_packet_ins_is_shed_and_forged_probes_make_no_link(controller):
    switch, chance = joined(controller, 7), random.Random(0)
    # Hosts that are seen while a port is still being sorted are forgotten.
    wait_for(lambda: view(controller, 7)["in_sync"], "its port to be sorted")
    senders = (ARP[:7] + chance.randbytes(5) + ARP[12:] for _ in range(30_000))
    forged = (frames.probe_frame(chance.randbytes(12)) for _ in range(30_000))
    switch.send(
        b"".join(packet_in(1, COOKIE, each) for pair in zip(senders, forged, strict=True) for each in pair)
    )
    assert logged(controller, "packets a second of one port") and logged(controller, "too many hosts")
    wait_for(lambda: len(controller.rest.get("topology")["hosts"]) == 4096, "the hosts that fit")
    assert controller.rest.get("topology")["links"] == []


def test_a_flood_of_other_messages_is_read_more_slowly(controller):
    switch = joined(controller, 8)
    with suppress(OSError):
        switch.send(frame(Message.BARRIER_REPLY, 7) * 20_000)
    assert logged(controller, "read more slowly")


def test_a_switch_that_is_not_pinned_gets_no_rule_and_teaches_nothing(controller):
    stranger = Switch(controller, 99)
    logged(controller, "switch 99 is ignored")
    stranger.send(packet_in(1, COOKIE, ARP) * 1000 + frame(Message.ECHO_REQUEST, 7))
    wait_for(lambda: stranger.echoes, "an answer to the echo behind its packets")
    assert (stranger.flow_mods, stranger.polls, view(controller, 99)) == (0, 0, {})
    assert "02:00:00:00:00:01" not in str(controller.rest.get("topology")["hosts"])

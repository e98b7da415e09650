"""What a host can and cannot make the controller believe, and probing on a budget."""

from mild_runtime.network import frames, hosts
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.graph import LinkState, Network, Port, Role
from mild_runtime.network.hosts import HostKey, Sighting
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.prober import TICK_S, Prober

HOST, OTHER_HOST = Endpoint(1, 3), Endpoint(3, 3)


class Line:
    """Switches in a row, each with a host port, and the frames that have left each port."""

    def __init__(self, switches=3):
        self.network, self.now, self.sent = Network(Description(), None, 0), 100.0, {}
        for dpid in range(1, switches + 1):
            self.network.connect(dpid, {number: Port("", up=True) for number in (1, 2, 3)}, self.now)
        self.cables = {Endpoint(dpid, 1): Endpoint(dpid + 1, 2) for dpid in range(1, switches)}
        self.cables |= {far: near for near, far in self.cables.items()}
        self.prober, self.listening = (
            Prober(self.network, self, PortCounters()),
            frozenset(self.network.switches),
        )
        self.run(3)

    def emit(self, dpid, frame, sources):
        for port, source in sources.items():
            self.sent[dpid, port] = frame[:6] + source + frame[12:]
            if far := self.cables.get((dpid, port)):
                self.inject(far, self.sent[dpid, port])
        return True

    def inject(self, end, frame):
        self.prober.receive(*frames.read_probe(frame), end, self.now)

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.now += TICK_S
            self.prober.tick(self.listening, self.now)


def test_a_host_cannot_forge_or_replay_a_probe():
    line = Line()
    version, own, of_a_link = line.network.version, line.sent[HOST], line.sent[1, 1]
    assert len(line.network.links) == 2 and line.network.port(HOST).role is Role.EDGE
    # Its own; one with a guessed address; a link's nonce under its own address; a link's, overheard.
    for frame in (own, own[:11] + bytes([own[11] ^ 1]) + own[12:], own[:12] + of_a_link[12:], of_a_link):
        line.inject(HOST, frame)
    line.run(11)
    line.inject(OTHER_HOST, own)
    line.run(1)
    assert line.network.version == version


def test_a_fresh_probe_that_is_carried_between_host_ports_shows_a_link():
    line = Line()
    line.inject(OTHER_HOST, line.sent[HOST])
    line.run(TICK_S)
    assert line.network.link_at[HOST].b == OTHER_HOST


def test_ryus_unsigned_discovery_counts_only_when_heard_both_ways():
    network = Line().network
    network.hear_claim(OTHER_HOST, HOST, 200)
    network.hear_claim(Endpoint(1, 1), HOST, 200)
    assert len(network.links) == 2 and HOST not in network.link_at
    network.hear_claim(HOST, OTHER_HOST, 200)
    network.hear_claim(OTHER_HOST, HOST, 200)
    assert HOST in network.link_at


def test_a_silent_link_is_found_soon_although_rounds_are_seconds_apart():
    line, end = Line(switches=700), Endpoint(5, 1)
    line.run(15)
    del line.cables[line.cables.pop(end)]
    line.run(25)  # Ten rounds would take 70 s.
    assert [link.a for link in line.network.links if link.state is not LinkState.UP] == [end]


def test_made_up_senders_on_one_port_leave_room_for_other_ports_hosts(monkeypatch):
    monkeypatch.setattr(hosts, "MAX_HOST_RULES", 3 * 80)
    known = Line().network.hosts
    for number in range(500):
        known.see(Sighting(HostKey(number.to_bytes(6).hex(":"), None), None, False), HOST, True, 0)
    known.see(Sighting(HostKey("02:00:00:00:00:01", None), None, False), OTHER_HOST, True, 0)
    assert [host.at for host in known] == [HOST] * 10 + [OTHER_HOST]

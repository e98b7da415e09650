"""Random networks with random intents, and troubles from which the real planner makes plans."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import permutations

from hypothesis import assume
from hypothesis import strategies as st

from mild_lab.layout import Layout
from mild_lab.sim.dataplane import ethernet_fields
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.config import Config
from mild_runtime.intents.settings import Settings
from mild_runtime.network.trace import trace
from mild_runtime.remediation.remediation import Stage

CAPACITY = 1e6
SERVICE_PORT = 80


@dataclass(frozen=True)
class Draw:
    switches: int
    cables: list[tuple[int, int, int]]
    """Two switches and a cost."""
    host_switches: list[int]
    """The first host is every intent's user, and the last one sends bulk traffic."""
    selectors: list[tuple[bool, bool]]
    """For the intent towards each host in between: whether it names its source, and its port."""
    troubles: list[str]
    seed: int


@st.composite
def draws(draw):
    count = draw(st.integers(3, 7))
    switch, cost = st.integers(1, count), st.integers(1, 3)
    tree = [(draw(st.integers(1, new - 1)), new, draw(cost)) for new in range(2, count + 1)]
    # Parallel links and self-loops are among these.
    spare = draw(st.lists(st.tuples(switch, switch, cost), min_size=count // 2, max_size=count + 1))
    servers = draw(st.lists(st.integers(2, count), min_size=1, max_size=3))
    return Draw(
        count,
        tree + spare,
        [1, *servers, 1],
        [draw(st.tuples(st.booleans(), st.booleans())) for _ in servers],
        draw(st.lists(st.sampled_from(["loss", "congestion"]), min_size=1, max_size=3)),
        draw(st.integers(0, 2**32)),
    )


def layout_of(drawn):
    ports = Counter()

    def free_port(switch):
        ports[switch] += 1
        return f"s{switch}:{ports[switch]}"

    links = [
        {"ends": [free_port(one), free_port(other)], "cost": cost, "capacity": f"{CAPACITY:.0f}bit/s"}
        for one, other, cost in drawn.cables
    ]
    hosts = {
        f"h{n}": {"at": free_port(at), "ip": f"10.0.0.{n}"} for n, at in enumerate(drawn.host_switches, 1)
    }
    switches = {f"s{number}": {"dpid": number} for number in range(1, drawn.switches + 1)}
    return Layout.model_validate({"switches": switches, "links": links, "hosts": hosts})


def config_of(drawn):
    intents = {}
    for number, (from_one, by_port) in enumerate(drawn.selectors, 2):
        traffic = {"to": f"10.0.0.{number}", "from": "10.0.0.1" if from_one else None}
        traffic["tcp_port"] = SERVICE_PORT if by_port else None
        intents[f"to_h{number}"] = {"objective": "snet > 60", "for": 1, "traffic": traffic}
    bulk = {"from": f"10.0.0.{len(drawn.host_switches)}", "udp_port": 9}
    keys = {"step": "1s", "network": {"forwarding": "managed"}}
    return Config.model_validate(keys | {"intents": intents, "limitable": {"bulk": bulk}})


class Site:
    """Sees every change on its way to a switch, in a random order within its phase."""

    def __init__(self, drawn, prepare=lambda network: None):
        self.drawn = drawn
        self.chance = random.Random(drawn.seed)
        world = World(layout_of(drawn), drawn.seed)
        self.network = world.network
        prepare(self.network)
        self.simulation = Simulation(world, Settings(config_of(drawn), world.layout))
        self.simulation.run(3)
        self.sent, self._changing_for = [], None
        self.after_each_change = lambda: None
        self._change, self.simulation.switches.change = self.simulation.switches.change, self._change_singly
        self._bulk = self.network.add_stream(list(self.network.places)[-1], "h2", "udp", (9, 9))
        self._in_flight, self._latest, self._checked_at = {}, {}, 0.0

    @property
    def assurance(self):
        return self.simulation.assurance

    def in_force(self):
        return {each.id for each in self.assurance.desk.live.values() if each.state is Stage.APPLIED}

    def tables(self):
        return self.simulation.switches.read_tables(self.network.tables)

    def suggestions(self):
        """One for each trouble that the planner can answer. An example without any is discarded."""
        found = False
        for trouble in self.drawn.troubles:
            self._make(trouble)
            for _ in range(5):
                self.simulation.step()
                waiting = [
                    each for each in self.assurance.desk.live.values() if each.state is Stage.SUGGESTED
                ]
                if waiting:
                    found = True
                    yield waiting[0]
                    break
        assume(found)

    def assert_no_loop(self):
        for source, _, packet in self._packets():
            assert not self.network.walk(source, packet).looped

    def assert_all_delivered_once(self):
        """Broadcasts too, and packets that are on a link because they left before the latest changes."""
        network, now = self.network, self.simulation.clock.now()
        if now > self._checked_at:
            # Time has passed, so only those sent under the rules just before this change are under way.
            self._in_flight = {key: dict(links) for key, links in self._latest.items()}
        self._checked_at = now
        for source, destination, packet in self._packets():
            walked = network.walk(source, packet)
            if destination is None:
                assert _arrivals(walked) == sorted(set(network.places.values()) - {network.places[source]})
                continue
            assert _arrivals(walked) == [network.places[destination]]
            links = self._latest[source, destination] = {hop.port: hop.packet for hop in walked.hops}
            in_flight = self._in_flight.setdefault((source, destination), {})
            for hop in in_flight.keys() - links.keys():
                onward = trace(network.tables, network.far_end, network.far_end[hop], in_flight[hop])
                assert _arrivals(onward) == [network.places[destination]]
            in_flight |= links

    def _packets(self):
        """Between all hosts, and to all. If the latest change was for one host, only those to that host."""
        network, packets = self.network, []
        for source, destination in permutations(network.places, 2):
            ports = (40_000, SERVICE_PORT) if source < destination else (SERVICE_PORT, 40_000)
            packets.append((source, destination, network.packet(source, destination, "tcp", ports)))
        packets += [(host, None, ethernet_fields(network.greeting(host))) for host in network.places]
        return [each for each in packets if each[2]["eth_dst"] == self._changing_for] or packets

    def _make(self, trouble):
        if trouble == "congestion":
            self._bulk.bits_per_second = 1.5 * CAPACITY
        else:
            hops = sorted(
                self.assurance.situation().routes.hops_of(
                    self.chance.choice(list(self.assurance.config.intents))
                )
            )
            self.network.lanes[self.chance.choice(hops)].loss = 0.45

    def _change_singly(self, changes):
        listed = [(dpid, change) for dpid, own in changes.items() for change in own]
        self.chance.shuffle(listed)
        for dpid, change in listed:
            self._change({dpid: [change]})
            self.sent.append(change)
            self._changing_for = hasattr(change, "key") and dict(change.key.match).get("eth_dst")
            self.after_each_change()
        self._changing_for = None
        return {}


def _arrivals(walked):
    assert not walked.looped
    return sorted(each.port for each in walked.delivered)

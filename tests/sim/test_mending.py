"""Paths and rules that are mended after each change must equal those worked out from nothing."""

import random

import networkx as nx
import pytest

from mild_runtime.intents.config import Config
from mild_runtime.network.blueprint import Blueprint
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.frames import read_sender
from mild_runtime.network.graph import Features, LinkState, Network, Port
from mild_runtime.network.paths import Paths

PORTS, HOSTS = 6, 5
PAIRS = {f"to{n}": {"traffic": {"from": "10.0.0.1", "to": f"10.0.0.{n}"}} for n in range(2, HOSTS + 1)}
CONFIG = Config.model_validate({"intents": PAIRS})


def arp_from(number):
    mac = bytes([2, 0, 0, 0, 0, number])
    return read_sender(bytes(6) + mac + b"\x08\x06" + bytes(14) + bytes([10, 0, 0, number]) + bytes(10))


def changing_network(seed):
    """Yields the same network after each random event."""
    chance, network = random.Random(seed), Network(Description(), None, 0)
    dpids = range(1, chance.randint(4, 10))
    for dpid in dpids:
        network.connect(dpid, {n: Port("", up=True) for n in range(1, PORTS + 1)}, 0)
        network.set_transit(dpid, True)
        network.set_features(dpid, Features(failover=True))
        network.settle_as_edge(Endpoint(dpid, PORTS))

    def end():
        return Endpoint(chance.choice(dpids), chance.randrange(1, PORTS))

    def link():
        return chance.choice(network.links)

    def flap(now):
        chosen = link()
        for up in (False, True)[: chance.randint(1, 2)]:
            network.set_port(chosen.a, Port("", up), now)
        network.hear(chosen.a, chosen.b, now)

    def move_host(now):
        network.hosts.see(
            arp_from(chance.randint(1, HOSTS)), Endpoint(chance.choice(dpids), PORTS), True, now
        )

    events = [
        lambda now: network.hear(end(), end(), now),
        lambda now: network.hear(end(), end(), now),
        move_host,
        flap,
        network.age,
        lambda now: network.set_port(end(), Port("", up=True), now),
        lambda now: network.set_silent(link(), chance.random() < 0.4, now),
        lambda now: network.set_transit(chance.choice(dpids), chance.random() < 0.8),
        lambda now: network.set_drained(frozenset([end()]), frozenset()),
        lambda now: network.hosts.forget_at(Endpoint(chance.choice(dpids), PORTS)),
    ]
    for number in range(100):
        for _ in range(chance.randint(1, 3)):
            chance.choice(events[:3] if number < 15 or not network.links else events)(3.0 * number + 10)
        yield network


@pytest.mark.parametrize("seed", range(8))
def test_mended_rules_are_the_rules_of_a_restart(seed):
    blueprint, protected = None, False
    for network in changing_network(seed):
        blueprint = blueprint or Blueprint(CONFIG, network)
        assert blueprint.rules() == Blueprint(CONFIG, network).rules()
        protected |= any(tables.groups for tables in blueprint.rules().values())
    assert protected


@pytest.mark.parametrize("seed", range(4))
def test_paths_and_ways_round_a_link_are_as_short_as_networkx_finds(seed):
    for network in changing_network(seed):
        sound = [
            link
            for link in network.links
            if link.state is LinkState.UP
            and not network.is_drained(link)
            and all(network.switches[end.dpid].transit for end in (link.a, link.b))
        ]
        paths, graph = (
            Paths(network),
            nx.MultiGraph([(link.a.dpid, link.b.dpid, link.a, {}) for link in sound]),
        )
        for target in list(graph)[:1]:
            for source, length in nx.shortest_path_length(graph, target).items():
                hops = paths.hops(source, target)
                assert len(hops) == length
                if hops:
                    link = network.link_at[hops[0]]
                    rest = nx.restricted_view(graph, [], [(link.a.dpid, link.b.dpid, link.a)])
                    way = paths.around(hops[0], target)
                    assert (way and len(way)) == nx.shortest_path_length(rest, target).get(source)

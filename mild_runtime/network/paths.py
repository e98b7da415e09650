"""Shortest paths and the flooding tree over one state of the network."""

from collections.abc import Container
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import networkx as nx

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Link, LinkState, Network

_LAST_RESORT = 1e6


class NextHop(NamedTuple):
    port: int
    distance: int


class Paths:
    """Costs are made unequal by a hash, so each path is unique, repeatable and the same both ways."""

    def __init__(self, network: Network, avoid: Container[Endpoint] = ()) -> None:
        self.graph: nx.MultiGraph[int] = nx.MultiGraph()
        self.graph.add_nodes_from(network.switches)
        self.far_end: dict[Endpoint, Endpoint] = {}
        self._cheapest: dict[tuple[int, int], tuple[float, int]] = {}
        self._trees: dict[int, dict[int, NextHop]] = {}
        self._ways_around: dict[tuple[Endpoint, int], tuple[Endpoint, ...] | None] = {}
        for link in network.links:
            if link.state is LinkState.DOWN or link.a in avoid or link.b in avoid:
                continue
            cost = _cost(network, link)
            self.graph.add_edge(link.a.dpid, link.b.dpid, link=link, weight=cost)
            for near, far in ((link.a, link.b), (link.b, link.a)):
                self.far_end[near] = far
                offer = (cost, near.port)
                self._cheapest[near.dpid, far.dpid] = min(
                    offer, self._cheapest.get((near.dpid, far.dpid), offer)
                )

    def towards(self, target: int) -> dict[int, NextHop]:
        """Each other switch's way to the target."""
        if target not in self._trees:
            tree: dict[int, NextHop] = {}
            if target in self.graph:
                nearer, costs = nx.dijkstra_predecessor_and_distance(
                    self.graph, target, weight=lambda u, v, _: self._cheapest[u, v][0]
                )
                for dpid in sorted(nearer.keys() - {target}, key=costs.__getitem__):
                    via = min(nearer[dpid])
                    distance = tree[via].distance + 1 if via != target else 1
                    tree[dpid] = NextHop(self._cheapest[dpid, via][1], distance)
            self._trees[target] = tree
        return self._trees[target]

    def hops(self, source: int, target: int) -> tuple[Endpoint, ...] | None:
        """The ports by which a packet leaves each switch before the target."""
        tree, hops = self.towards(target), []
        while source != target:
            if source not in tree:
                return None
            hops.append(Endpoint(source, tree[source].port))
            source = self.far_end[hops[-1]].dpid
        return tuple(hops)

    def around(self, hop: Endpoint, target: int) -> tuple[Endpoint, ...] | None:
        """The hops from a link's near end to the target, over sound links other than that one."""

        def usable(near: int, far: int) -> list[tuple[float, Endpoint]]:
            edges = ((data["weight"], data["link"]) for data in self.graph[near][far].values())
            return [
                (cost, link.a if link.a.dpid == near else link.b)
                for cost, link in edges
                if cost < _LAST_RESORT and hop not in (link.a, link.b)
            ]

        def weight(near: int, far: int, _: object) -> float | None:
            return min(offers)[0] if (offers := usable(near, far)) else None

        if (hop, target) not in self._ways_around:
            try:
                _, switches = nx.bidirectional_dijkstra(self.graph, hop.dpid, target, weight)
                self._ways_around[hop, target] = tuple(min(usable(*pair))[1] for pair in pairwise(switches))
            except nx.NetworkXNoPath:
                self._ways_around[hop, target] = None
        return self._ways_around[hop, target]

    @cached_property
    def flooding_ports(self) -> set[Endpoint]:
        edges = nx.minimum_spanning_edges(self.graph, keys=False)
        return {end for _, _, data in edges for end in (data["link"].a, data["link"].b)}

    def is_only_way(self, hops: tuple[Endpoint, ...]) -> bool:
        return all(frozenset((hop.dpid, self.far_end[hop].dpid)) in self._bridges for hop in hops)

    @cached_property
    def _bridges(self) -> set[frozenset[int]]:
        return {frozenset(edge) for edge in nx.bridges(self.graph)}


def _cost(network: Network, link: Link) -> float:
    facts = network.facts(link)
    doubts = (
        (link.state is LinkState.HELD) + 3 * network.is_drained(link) + 100 * (link.state is LinkState.SILENT)
    )
    doubts += sum(10 * (not network.switches[end.dpid].transit) for end in (link.a, link.b))
    tie_break = crc32(repr((*link.a, *link.b)).encode()) / 2**32 * 1e-4
    return (facts.cost if facts else 1) + tie_break + doubts * _LAST_RESORT

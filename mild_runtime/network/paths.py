"""Shortest paths and the flooding tree over one state of the network."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import blake2s
from heapq import heapify, heappop, heappush
from typing import NamedTuple
from zlib import crc32

import networkx as nx

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Link, LinkState, Network

# Costs are whole numbers, so that a mended tree is the very tree that a restart grows from nothing.
_UNIT = 10_000 << 64
_LAST_RESORT = 1_000_000 * _UNIT
_STUCK_DOUBTS = 10
Hops = tuple[Endpoint, ...]


class NextHop(NamedTuple):
    port: int
    distance: int


class _Exit(NamedTuple):
    cost: int
    neighbour: int
    near: Endpoint
    far: Endpoint


@dataclass
class _Tree:
    costs: dict[int, int]
    ways: dict[int, NextHop] = field(default_factory=dict)
    hops: dict[int, Hops] = field(default_factory=dict)


class Paths:
    """Costs are made unequal by a hash, so each path is unique, repeatable and the same both ways.

    Given the paths of an earlier state, it keeps all that the changes since cannot have altered.
    """

    def __init__(
        self, network: Network, avoid: Container[Endpoint] = (), before: "Paths | None" = None
    ) -> None:
        self.version = network.wiring_version
        self.far_end: dict[Endpoint, Endpoint] = dict(before.far_end) if before else {}
        self._exits: dict[int, list[_Exit]] = dict(before._exits) if before else {}
        self._trees: dict[int, _Tree] = {}
        self._ways_around: dict[tuple[Endpoint, int], Hops | None] = {}
        self._flooding: set[Endpoint] | None = None
        self._stuck = {dpid for dpid, switch in network.switches.items() if not switch.transit}
        worse: set[Endpoint] = set()
        better: list[_Exit] = []
        for dpid in network.changed_since(before.version) if before else network.switches:
            old = {each.near: each for each in self._exits.get(dpid, ())}
            exits = self._exits[dpid] = list(_exits(network, dpid, avoid))
            for near in old:
                del self.far_end[near]
            for each in exits:
                self.far_end[each.near] = each.far
                was = old.get(each.near)
                if not was or was.far != each.far or was.cost > each.cost:
                    better.append(each)
            worse.update(each.near for each in set(old.values()).difference(exits))
        if before and len(better) <= len(self.far_end) // 4:
            self._inherit(before, worse, better)

    def towards(self, target: int) -> dict[int, NextHop]:
        """Each other switch's way to the target. It stays the same object while it is unchanged."""
        return self._tree(target).ways

    def hops(self, source: int, target: int) -> Hops | None:
        """The ports by which a packet leaves each switch before the target."""
        tree = self._tree(target)
        if source not in tree.hops:
            if source not in tree.costs:
                return None
            hops, at = [], source
            while at != target:
                hops.append(Endpoint(at, tree.ways[at].port))
                at = self.far_end[hops[-1]].dpid
            tree.hops[source] = tuple(hops)
        return tree.hops[source]

    def around(self, hop: Endpoint, target: int) -> Hops | None:
        """The hops from a link's near end to the target, over sound links other than that one."""
        try:
            return self._ways_around[hop, target]
        except KeyError:
            return self._ways_around.setdefault((hop, target), self._search_around(hop, target))

    @property
    def flooding_ports(self) -> set[Endpoint]:
        """Both ends of the links of a minimum spanning forest."""
        if self._flooding is None:
            exits, stuck = self._exits, self._stuck
            if any(each.neighbour in stuck for dpid in stuck for each in exits.get(dpid, ())):
                exits = _as_left(exits, stuck)
            self._flooding = _spanning_forest(exits)
        return self._flooding

    def is_only_way(self, hops: Hops) -> bool:
        return all(frozenset((hop.dpid, self.far_end[hop].dpid)) in self._bridges for hop in hops)

    @cached_property
    def _bridges(self) -> set[frozenset[int]]:
        graph: nx.MultiGraph[int] = nx.MultiGraph(
            [(near.dpid, far.dpid) for near, far in self.far_end.items() if near < far]
        )
        return {frozenset(edge) for edge in nx.bridges(graph)}

    def _inherit(self, before: "Paths", worse: set[Endpoint], better: list[_Exit]) -> None:
        for target, tree in before._trees.items():
            costs = tree.costs
            cut = {end.dpid for end in worse if (way := tree.ways.get(end.dpid)) and way.port == end.port}
            gaining = {
                near.dpid
                for cost, via, near, _ in better
                if via in costs and (near.dpid not in costs or costs[via] + cost < costs[near.dpid])
            }
            self._trees[target] = self._mended(tree, cut, gaining) if cut or gaining else tree
        if all(each.cost >= _LAST_RESORT for each in better):
            self._ways_around = {
                key: way for key, way in before._ways_around.items() if not way or worse.isdisjoint(way)
            }
        if before._flooding and not (better or self._stuck) and worse.isdisjoint(before._flooding):
            self._flooding = before._flooding

    def _tree(self, target: int) -> _Tree:
        if target not in self._trees:
            offers = [(cost, dpid, far.port, target) for cost, dpid, _, far in self._exits.get(target, ())]
            self._trees[target] = self._grown(_Tree({target: 0}), offers)
        return self._trees[target]

    def _mended(self, old: _Tree, cut: set[int], gaining: set[int]) -> _Tree:
        """Takes off the branches behind the `cut` switches, and lets them and the `gaining` choose anew."""
        tree, orphans = _Tree(dict(old.costs), dict(old.ways)), list(cut)
        for dpid in orphans:
            del tree.costs[dpid], tree.ways[dpid]
            for _, child, _, far in self._exits[dpid]:
                if child not in cut and (way := old.ways.get(child)) and way.port == far.port:
                    orphans.append(child)
        offers = [
            (tree.costs[via] + cost, dpid, near.port, via)
            for dpid in gaining.union(orphans)
            for cost, via, near, _ in self._exits[dpid]
            if via in tree.costs
        ]
        return self._grown(tree, offers)

    def _grown(self, tree: _Tree, offers: list[tuple[int, int, int, int]]) -> _Tree:
        """Dijkstra's method. An offer is a cost, a switch, its port, and the neighbour behind that port."""
        costs, ways = tree.costs, tree.ways
        best = dict(costs)
        heapify(offers)
        while offers:
            total, dpid, port, via = heappop(offers)
            if dpid in costs and costs[dpid] <= total:
                continue
            costs[dpid] = best[dpid] = total
            ways[dpid] = _next_hop(port, ways[via].distance + 1 if via in ways else 1)
            for cost, other, _, far in self._exits[dpid]:
                if other not in best or total + cost < best[other]:
                    best[other] = total + cost
                    heappush(offers, (total + cost, other, far.port, dpid))
        return tree

    def _search_around(self, hop: Endpoint, target: int) -> Hops | None:
        """A*, guided by the tree, up to the first switch whose ordinary path does without the link."""
        tree, link = self._tree(target), (hop, self.far_end.get(hop))
        if hop.dpid not in tree.costs:
            return None
        offers: list[tuple[int, int, int, Hops]] = [(0, 0, hop.dpid, ())]
        blocked: set[int] = set()
        while offers:
            estimate, spent, dpid, so_far = heappop(offers)
            if estimate >= _LAST_RESORT:
                break
            if dpid in blocked:
                continue
            way = tree.ways.get(dpid)
            if not way or self.far_end[Endpoint(dpid, way.port)].dpid not in blocked:
                onward = self.hops(dpid, target) or ()
                if link[0] not in onward and link[1] not in onward:
                    return so_far + onward if spent + tree.costs[dpid] < _LAST_RESORT else None
            blocked.add(dpid)
            for cost, other, near, _ in self._exits[dpid]:
                if other not in blocked and near not in link:
                    heappush(offers, (spent + cost + tree.costs[other], spent + cost, other, (*so_far, near)))
        return None


_next_hop = lru_cache(maxsize=65536)(NextHop)


def _exits(network: Network, dpid: int, avoid: Container[Endpoint]) -> Iterable[_Exit]:
    for near, link in network.links_of(dpid).items():
        if link.state is not LinkState.DOWN and link.a not in avoid and link.b not in avoid:
            far = link.far_end(near)
            yield _Exit(_cost(network, link), far.dpid, near, far)


def _spanning_forest(exits: dict[int, list[_Exit]]) -> set[Endpoint]:
    """By Prim's method."""
    ends: set[Endpoint] = set()
    reached = set()
    for root, own in exits.items():
        offers = [] if root in reached else sorted(own)
        reached.add(root)
        while offers:
            _, dpid, near, far = heappop(offers)
            if dpid not in reached:
                reached.add(dpid)
                ends.update((near, far))
                for each in exits[dpid]:
                    if each.neighbour not in reached:
                        heappush(offers, each)
    return ends


def _as_left(exits: dict[int, list[_Exit]], stuck: set[int]) -> dict[int, list[_Exit]]:
    """A link between two switches that we cannot change stays open to floods, or closed, as it was."""

    def before(each: _Exit) -> _Exit:
        doubts = _STUCK_DOUBTS * ((each.near.dpid in stuck) + (each.neighbour in stuck))
        return each._replace(cost=each.cost - doubts * _LAST_RESORT)

    was_open = _spanning_forest({dpid: list(map(before, own)) for dpid, own in exits.items()})
    return exits | {
        dpid: [
            each._replace(cost=0) if each.neighbour in stuck else each
            for each in exits[dpid]
            if each.neighbour not in stuck or each.near in was_open
        ]
        for dpid in stuck & exits.keys()
    }


def _cost(network: Network, link: Link) -> int:
    facts, switches = network.facts(link), network.switches
    doubts = (
        (link.state is LinkState.HELD) + 3 * network.is_drained(link) + 100 * (link.state is LinkState.SILENT)
    )
    doubts += _STUCK_DOUBTS * (2 - switches[link.a.dpid].transit - switches[link.b.dpid].transit)
    declared = round(facts.cost * 10**6) * _UNIT // 10**6 if facts else _UNIT
    return declared + _tie_break(link.a, link.b) + doubts * _LAST_RESORT


@lru_cache(maxsize=65536)
def _tie_break(a: Endpoint, b: Endpoint) -> int:
    """The checksums of similar names can add up to the same sum, which the second half settles."""
    name = repr((*a, *b)).encode()
    return crc32(name) << 32 | int.from_bytes(blake2s(name, digest_size=4).digest())

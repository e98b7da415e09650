"""Where each class of traffic goes, given base forwarding and the detours in force."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mild_runtime.network.classes import Classes, TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState, Network
from mild_runtime.network.hosts import HostKey
from mild_runtime.network.paths import Hops, Paths


@dataclass(frozen=True)
class Route:
    """One class of traffic from one host port to one host."""

    traffic: int
    enters: Endpoint
    host: HostKey | None
    leaves: Endpoint
    hops: tuple[Endpoint, ...] | None
    """The port that it leaves by on each link; None when there is no path, or none that we know."""

    @property
    def key(self) -> tuple[int, Endpoint, HostKey | None]:
        return self.traffic, self.enters, self.host

    @property
    def switches(self) -> list[int]:
        return [hop.dpid for hop in (*(self.hops or ()), self.leaves)]

    def steps(self, paths: Paths) -> Iterator[tuple[Endpoint, Endpoint, int]]:
        """In each switch, the way in, the way out and the number of links still to go."""
        hops = self.hops or ()
        entries = [self.enters, *(paths.far_end[hop] for hop in hops)]
        return zip(entries, [*hops, self.leaves], range(len(hops), -1, -1), strict=True)


@dataclass(frozen=True)
class Limit:
    """A meter on one class of traffic as it leaves by one port."""

    traffic: int
    hop: Endpoint
    bits_per_second: float


def is_whole(detour: Route, network: Network) -> bool:
    """Whether a detour would still deliver its packets."""
    return has_its_host(detour, network) and not why_cut(detour, network)


def has_its_host(detour: Route, network: Network) -> bool:
    host = network.hosts.get(detour.host) if detour.host else None
    return host is not None and host.at == detour.leaves


def why_cut(detour: Route, network: Network) -> str | None:
    for hop, next_switch in zip(detour.hops or (), detour.switches[1:], strict=True):
        link = network.link_at.get(hop)
        if not link or link.state is not LinkState.UP or link.far_end(hop).dpid != next_switch:
            return f"the link at {network.port_name(hop)} has failed"
        if network.is_drained(link):
            return f"the link at {network.port_name(hop)} is under maintenance"
    for dpid in detour.switches[1:-1]:
        if not network.switches[dpid].transit:
            return f"switch {network.name(dpid)} is not answering"
    return None


class _Reach(NamedTuple):
    routes: list[Route]
    hops: set[Endpoint]
    ports: set[Endpoint]
    dpids: set[int]
    paths: frozenset[Hops | None]


class Routes:
    """`external` finds the other app's path, where another app forwards."""

    def __init__(
        self,
        network: Network,
        classes: Classes,
        paths: Paths,
        detours: Iterable[Route] = (),
        external: Callable[[Route], tuple[Endpoint, ...] | None] | None = None,
        before: "Routes | None" = None,
    ) -> None:
        self.paths = paths
        self.managed = external is None
        self._external = external
        self._reaches: dict[str, _Reach] = {}
        self._network = network
        self._classes = classes
        self._routes: dict[int, list[Route]] = {}
        self._ends = (classes, network.hosts.version)
        self._earlier = before._routes if before and before._ends == self._ends else {}
        """Routes between the same hosts, which are kept where their path is the same."""
        self.detours: dict[tuple[int, Endpoint, HostKey | None], Route] = {}
        """Oldest first: where two share a rule, the newer one's is written last and wins."""
        for detour in detours:
            self.detours.pop(detour.key, None)
            self.detours[detour.key] = detour

    def of_class(self, traffic: TrafficClass) -> list[Route]:
        if traffic.id in self._routes:
            return self._routes[traffic.id]
        if (ends := self._earlier.get(traffic.id)) is None:
            hosts = self._network.hosts
            entries = dict.fromkeys(source.at for source in hosts.within(traffic.pattern.source))
            ends = [
                Route(traffic.id, enters, host, leaves, None)
                for leaves, host in hosts.within(traffic.pattern.destination)
                for enters in entries
                if enters != leaves
            ]
        routes = self._routes[traffic.id] = list(map(self.present if self.detours else self.base, ends))
        return routes

    def of_intent(self, name: str) -> list[Route]:
        return self._reach(name).routes

    def hops_of(self, intent: str) -> set[Endpoint]:
        return self._reach(intent).hops

    def ports_of(self, intent: str) -> set[Endpoint]:
        """Its hops, and the ports by which it reaches its hosts."""
        return self._reach(intent).ports

    def _reach(self, intent: str) -> _Reach:
        if intent not in self._reaches:
            routes = [
                route for each in self._classes.of_intent.get(intent, ()) for route in self.of_class(each)
            ]
            hops = {hop for route in routes for hop in route.hops or ()}
            ports = hops | {route.leaves for route in routes}
            dpids = {end.dpid for end in ports} | {route.enters.dpid for route in routes}
            self._reaches[intent] = _Reach(
                routes, hops, ports, dpids, frozenset(route.hops for route in routes)
            )
        return self._reaches[intent]

    @cached_property
    def switches(self) -> set[int]:
        """Those that declared traffic passes through."""
        routes = (route for traffic in self._classes.by_id.values() for route in self.of_class(traffic))
        return {dpid for route in routes for dpid in route.switches}

    def watched(self, intent: str) -> list[Route]:
        """None while a switch on them is away. Traffic from or to anywhere does without its hosts."""
        if self._network.away.isdisjoint(self._reach(intent).dpids):
            return self.of_intent(intent)

        def away(*dpids: int) -> bool:
            return any(dpid in self._network.away or dpid not in self._network.switches for dpid in dpids)

        routes = [
            route
            for traffic in self._classes.of_intent[intent]
            for route in self.of_class(traffic)
            if (traffic.pattern.source or not away(route.enters.dpid))
            and (traffic.pattern.destination or not away(route.leaves.dpid))
        ]
        return [] if any(away(route.enters.dpid, *route.switches) for route in routes) else routes

    def watched_paths(self, intent: str) -> frozenset[Hops | None]:
        watched, reach = self.watched(intent), self._reach(intent)
        return reach.paths if watched is reach.routes else frozenset(route.hops for route in watched)

    def base(self, route: Route) -> Route:
        """The way that the same packets take with no detour."""
        if self._external:
            hops = self._external(route)
        else:
            hops = self.paths.hops(route.enters.dpid, route.leaves.dpid)
        return (
            route
            if hops == route.hops
            else Route(route.traffic, route.enters, route.host, route.leaves, hops)
        )

    def present(self, route: Route) -> Route:
        return self.detours.get(route.key) or self.base(route)

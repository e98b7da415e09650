"""Beside another forwarding app: finding its paths, and detours that it never sees."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from mild_runtime.intents.config import Config
from mild_runtime.network.classes import Classes, TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network
from mild_runtime.network.hosts import HostKey
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Route
from mild_runtime.network.rules import Flow, FlowKey, Kind, Tables, cookie, match
from mild_runtime.network.trace import Untraceable, trace

_DETOUR_PRIORITY = 0xFD00
Hops = tuple[Endpoint, ...]


class ExternalPaths:
    """The other app's own flows come first, then a declared path, then a path that has no alternative."""

    def __init__(
        self, config: Config, network: Network, classes: Classes, paths: Paths, tables: Mapping[int, Tables]
    ) -> None:
        self._config = config
        self._network = network
        self._classes = classes
        self._paths = paths
        self._theirs = {dpid: each.theirs() for dpid, each in tables.items()}
        self._far_end = {end: link.far_end(end) for end, link in network.link_at.items()}

    def __call__(self, route: Route) -> Hops | None:
        if traffic := self._classes.by_id.get(route.traffic):
            for find in (self._traced, self._declared):
                if (hops := find(route, traffic)) is not None:
                    return hops
        hops = self._paths.hops(route.enters.dpid, route.leaves.dpid)
        return hops if hops is not None and self._paths.is_only_way(hops) else None

    def _traced(self, route: Route, traffic: TrafficClass) -> Hops | None:
        """Known only if all the senders at the port go one way."""
        senders = [
            key for at, key in self._network.hosts.within(traffic.pattern.source) if at == route.enters
        ]
        ways = set()
        for sender in senders:
            if not sender or not route.host:
                return None
            try:
                walked = trace(
                    self._theirs, self._far_end, route.enters, self._packet(traffic, sender, route.host)
                )
            except Untraceable:
                return None
            if walked.looped or [each.port for each in walked.delivered] != [route.leaves]:
                return None
            ways.add(tuple(each.port for each in walked.hops))
        return ways.pop() if len(ways) == 1 else None

    def _packet(self, traffic: TrafficClass, sender: HostKey, receiver: HostKey) -> dict[str, Any]:
        fields = {name: value for name, value in traffic.pattern.matches()[0] if not isinstance(value, tuple)}
        for side, key in (("src", sender), ("dst", receiver)):
            host = self._network.hosts.get(key)
            addresses = [str(address) for address in host.addresses if address.version == 4] if host else []
            if len(addresses) == 1:
                fields.setdefault(f"ipv4_{side}", addresses[0])
        return fields | {"eth_src": sender.mac, "eth_dst": receiver.mac, "vlan_vid": receiver.vlan_vid}

    def _declared(self, route: Route, traffic: TrafficClass) -> Hops | None:
        for name in traffic.intents:
            declared = self._config.intents[name].path
            for names in (declared, declared[::-1]) if declared else ():
                if [names[0], names[-1]] == [
                    self._network.name(end.dpid) for end in (route.enters, route.leaves)
                ]:
                    links = [self._links_between(*pair) for pair in pairwise(names)]
                    return tuple(each[0] for each in links) if all(len(each) == 1 for each in links) else None
        return None

    def _links_between(self, near: str, far: str) -> list[Endpoint]:
        name = self._network.name
        return [
            end for end, other in self._far_end.items() if (name(end.dpid), name(other.dpid)) == (near, far)
        ]


def external_rules(classes: Classes, paths: Paths, detours: Iterable[Route]) -> dict[int, Tables]:
    """A detour owns every hop up to the host's port, in the first table, above the other app's flows."""
    tables: dict[int, Tables] = defaultdict(Tables)
    for detour in detours:
        assert detour.host
        pattern = classes.by_id[detour.traffic].pattern
        for entry, way_out, distance in detour.steps(paths):
            frame = {"in_port": entry.port, "eth_dst": detour.host.mac, "vlan_vid": detour.host.vlan_vid}
            for fields in pattern.matches():
                key = FlowKey(0, _DETOUR_PRIORITY + pattern.specificity, match(**dict(fields), **frame))
                tables[entry.dpid].flows[key] = Flow(cookie(Kind.DETOUR, distance), copy_to=(way_out.port,))
    return tables

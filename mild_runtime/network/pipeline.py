"""The rules that we want in each switch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from mild_runtime.network import frames
from mild_runtime.network.classes import Classes, TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.failover import Failover
from mild_runtime.network.graph import Network, Role
from mild_runtime.network.hosts import Host
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Limit, Route, Routes
from mild_runtime.network.rules import (
    CLASS_BITS,
    CONTROLLER,
    METER_IDS,
    PORT_BITS,
    Flow,
    FlowKey,
    Kind,
    Match,
    Table,
    Tables,
    cookie,
    free_id,
    match,
)

# Changes nothing. A last rule with no instruction would forward too, but is dumped as "actions=drop".
_DONE = (0, PORT_BITS)
_FIRST_ROUTE_DEPTH = 2


PROBE_KEY = FlowKey(Table.PORT, 0xFFFF, match(eth_dst=frames.PROBE_DESTINATION))
PROBE_FLOW = Flow(cookie(Kind.PROBE), copy_to=(CONTROLLER,))


def probe_rules(dpids: Iterable[int]) -> dict[int, Tables]:
    """All that we install where we do not forward."""
    return {dpid: Tables({PROBE_KEY: PROBE_FLOW}) for dpid in dpids}


def base_rules(network: Network, paths: Paths) -> dict[int, Tables]:
    """Forwarding by destination, which knows nothing of intents."""
    pipeline = _Pipeline(network, paths, probe_rules(network.switches))
    for dpid in network.switches:
        pipeline.add_switch(dpid)
    for host in network.hosts:
        pipeline.add_host(host)
    return dict(pipeline.tables)


def managed_rules(
    base: Mapping[int, Tables],
    network: Network,
    classes: Classes,
    routes: Routes,
    limits: Iterable[Limit],
    caps: Mapping[int, float],
) -> dict[int, Tables]:
    pipeline = _Pipeline(
        network, routes.paths, {dpid: Tables(dict(each.flows)) for dpid, each in base.items()}
    )
    failover = Failover(network, routes.paths, pipeline.tables)
    for traffic in classes.by_id.values():
        # The base route keeps its rules under a detour, so applying one only ever adds.
        present = routes.of_class(traffic)
        own = present + [routes.base(route) for route in present if route.key in routes.detours]
        pipeline.add_class(traffic, own)
        for route in own if traffic.intents else ():
            failover.protect(route)
    for detour in routes.detours.values():
        pipeline.add_detour(detour)
    for number, rate in caps.items():
        pipeline.add_cap(classes.by_id[number], rate)
    for limit in limits:
        pipeline.add_limit(limit)
    return dict(pipeline.tables)


class _Pipeline:
    def __init__(self, network: Network, paths: Paths, start: dict[int, Tables]) -> None:
        self.tables: dict[int, Tables] = defaultdict(Tables, start)
        self._network = network
        self._paths = paths

    def add_switch(self, dpid: int) -> None:
        def put(table: Table, priority: int, fields: Match, depth: int = 0, **effect: Any) -> None:
            self._put(dpid, table, priority, fields, Flow(cookie(Kind.PIPELINE, depth), **effect))

        # Copies, so that a host's first packet waits for nobody, even with the controller away.
        report: dict[str, Any] = {"copy_to": (CONTROLLER,), "goto": Table.CAP}
        put(Table.LEARN, 1, (), **report)
        put(Table.LEARN, 3, match(eth_type=frames.ARP), **report)
        for kind in frames.NEIGHBOUR_DISCOVERY:
            put(
                Table.LEARN,
                3,
                match(eth_type=frames.IPV6, ip_proto=frames.ICMPV6, icmpv6_type=kind),
                **report,
            )
        put(Table.LEARN, 4, match(eth_type=frames.LLDP))
        put(Table.CAP, 1, (), goto=Table.CLASSIFY)
        put(Table.CLASSIFY, 0, (), goto=Table.FORWARD)
        put(Table.EGRESS, 1, (), 1, goto=Table.FAILOVER)
        put(Table.FAILOVER, 1, (), metadata=_DONE)

        flood = []
        for number, port in sorted(self._network.switches[dpid].ports.items()):
            if not port.up or port.role is Role.NEW:
                continue
            is_edge = port.role is Role.EDGE
            put(Table.PORT, 1, match(in_port=number), 1, goto=Table.LEARN if is_edge else Table.CLASSIFY)
            if is_edge or (dpid, number) in self._paths.flooding_ports:
                flood.append(number)
            else:
                # Depth 0: a link is closed to floods before another opens, so no cycle ever exists.
                put(Table.FORWARD, 2, match(in_port=number))
        put(Table.FORWARD, 1, (), 1, copy_to=tuple(flood))

    def add_host(self, host: Host) -> None:
        dpid, port = host.at
        source = {"in_port": port, "eth_src": host.key.mac, "vlan_vid": host.key.vlan_vid}
        known = Flow(cookie(Kind.PIPELINE, 1), goto=Table.CAP)
        self._put(dpid, Table.LEARN, 2, match(**source), known)
        if not any(address.version == 4 for address in host.addresses):
            # Hosts with static ARP tables reveal their address only in ordinary packets.
            unnamed = match(**source, eth_type=frames.IPV4)
            self._put(dpid, Table.LEARN, 3, unnamed, known._replace(copy_to=(CONTROLLER,)))
        fields = match(eth_dst=host.key.mac, vlan_vid=host.key.vlan_vid)
        self._put(dpid, Table.FORWARD, 10, fields, _forward(Kind.DESTINATION, port, 0))
        for other, (towards, distance) in self._paths.towards(dpid).items():
            self._put(other, Table.FORWARD, 10, fields, _forward(Kind.DESTINATION, towards, distance))

    def add_class(self, traffic: TrafficClass, routes: list[Route]) -> None:
        mark = Flow(cookie(Kind.CLASS), metadata=(traffic.id << 32, CLASS_BITS), goto=Table.FORWARD)
        matches = traffic.pattern.matches()
        for dpid in {dpid for route in routes if route.hops is not None for dpid in route.switches}:
            for fields in matches:
                self._put(dpid, Table.CLASSIFY, traffic.priority, fields, mark)
        count = Flow(cookie(Kind.COUNT, 1), goto=Table.FAILOVER)
        for hop in {hop for route in routes if route.hops is not None for hop in (*route.hops, route.leaves)}:
            self._put(hop.dpid, Table.EGRESS, 2, match(metadata=(hop.port, PORT_BITS)), count)
            self._put(hop.dpid, Table.EGRESS, 3, _leaving(traffic.id, hop), count)

    def add_detour(self, detour: Route) -> None:
        """Matching the input port means that a packet already on its old path is never turned back."""
        assert detour.host and detour.hops
        for entry, way_out, distance in detour.steps(self._paths):
            fields = match(
                metadata=(detour.traffic << 32, CLASS_BITS),
                in_port=entry.port,
                eth_dst=detour.host.mac,
                vlan_vid=detour.host.vlan_vid,
            )
            self._put(entry.dpid, Table.FORWARD, 20, fields, _forward(Kind.DETOUR, way_out.port, distance))

    def add_cap(self, traffic: TrafficClass, bits_per_second: float) -> None:
        for dpid in {source.at.dpid for source in self._network.hosts.within(traffic.pattern.source)}:
            if meter := self._meter(dpid, (traffic.id,), bits_per_second):
                capped = Flow(cookie(Kind.LIMIT), meter=meter, goto=Table.CLASSIFY)
                for fields in traffic.pattern.matches():
                    self._put(dpid, Table.CAP, traffic.priority + 1, fields, capped)

    def add_limit(self, limit: Limit) -> None:
        dpid, port = limit.hop
        if meter := self._meter(dpid, (limit.traffic, port), limit.bits_per_second):
            self._put(
                dpid,
                Table.EGRESS,
                3,
                _leaving(limit.traffic, limit.hop),
                Flow(cookie(Kind.LIMIT, 1), meter, goto=Table.FAILOVER),
            )

    def _meter(self, dpid: int, purpose: tuple[int, ...], bits_per_second: float) -> int | None:
        switch, meters = self._network.switches.get(dpid), self.tables[dpid].meters
        if not switch or not switch.features.meters or len(meters) == len(METER_IDS):
            return None
        number = free_id(METER_IDS, purpose, lambda taken: taken not in meters)
        meters[number] = min(max(1, round(bits_per_second / 1000)), 2**32 - 1)
        return number

    def _put(self, dpid: int, table: Table, priority: int, fields: Match, flow: Flow) -> None:
        self.tables[dpid].flows[FlowKey(table, priority, fields)] = flow


def _forward(kind: Kind, port: int, distance: int) -> Flow:
    depth = _FIRST_ROUTE_DEPTH + distance
    return Flow(cookie(kind, depth), output=port, metadata=(port, PORT_BITS), goto=Table.EGRESS)


def _leaving(traffic: int, hop: Endpoint) -> Match:
    return match(metadata=traffic << 32 | hop.port)

"""The rules that we want in each switch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any
from zlib import crc32

from mild_runtime.network import frames
from mild_runtime.network.classes import Classes, TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network, Role
from mild_runtime.network.hosts import Host, HostKey
from mild_runtime.network.routes import Limit, Route, Routes
from mild_runtime.network.rules import (
    CONTROLLER,
    METER_IDS,
    Flow,
    FlowKey,
    Kind,
    Match,
    Tables,
    cookie,
    match,
)

# Metadata carries the class in its high half and the output port in its low half.
CLASS_BITS, PORT_BITS = 0xFFFFFFFF << 32, 0xFFFFFFFF
# Changes nothing. A last rule with no instruction would forward too, but is dumped as "actions=drop".
_DONE = (0, PORT_BITS)
_VLAN_PRESENT = 0x1000
_FIRST_ROUTE_DEPTH = 2


class Table(IntEnum):
    PORT = 0
    LEARN = 1
    CAP = 2
    CLASSIFY = 3
    FORWARD = 4
    EGRESS = 5


PROBE_KEY = FlowKey(Table.PORT, 0xFFFF, match(eth_dst=frames.PROBE_DESTINATION))
PROBE_FLOW = Flow(cookie(Kind.PROBE), copy_to=(CONTROLLER,))


def probe_rules(dpids: Iterable[int]) -> dict[int, Tables]:
    """All that we install where we do not forward."""
    return {dpid: Tables({PROBE_KEY: PROBE_FLOW}) for dpid in dpids}


def managed_rules(
    network: Network, classes: Classes, routes: Routes, limits: Iterable[Limit], caps: Mapping[int, float]
) -> dict[int, Tables]:
    pipeline = _Pipeline(network, routes)
    for dpid in network.switches:
        pipeline.add_switch(dpid)
    for host in network.hosts:
        pipeline.add_host(host)
    for traffic in classes.by_id.values():
        pipeline.add_class(traffic)
    for detour in routes.detours.values():
        pipeline.add_detour(detour)
    for number, rate in caps.items():
        pipeline.add_cap(classes.by_id[number], rate)
    for limit in limits:
        pipeline.add_limit(limit)
    return dict(pipeline.tables)


class _Pipeline:
    def __init__(self, network: Network, routes: Routes) -> None:
        self.tables: dict[int, Tables] = defaultdict(Tables, probe_rules(network.switches))
        self._network = network
        self._routes = routes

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
        put(Table.EGRESS, 1, (), metadata=_DONE)

        flood = []
        for number, port in sorted(self._network.switches[dpid].ports.items()):
            if not port.up or port.role is Role.NEW:
                continue
            is_edge = port.role is Role.EDGE
            put(Table.PORT, 1, match(in_port=number), 1, goto=Table.LEARN if is_edge else Table.CLASSIFY)
            if is_edge or (dpid, number) in self._routes.paths.flooding_ports:
                flood.append(number)
            else:
                # Depth 0: a link is closed to floods before another opens, so no cycle ever exists.
                put(Table.FORWARD, 2, match(in_port=number))
        put(Table.FORWARD, 1, (), 1, copy_to=tuple(flood))

    def add_host(self, host: Host) -> None:
        dpid, port = host.at
        source = {"in_port": port, "eth_src": host.key.mac, "vlan_vid": _vlan_vid(host.key)}
        known = Flow(cookie(Kind.PIPELINE, 1), goto=Table.CAP)
        self._put(dpid, Table.LEARN, 2, match(**source), known)
        if not any(address.version == 4 for address in host.addresses):
            # Hosts with static ARP tables reveal their address only in ordinary packets.
            unnamed = match(**source, eth_type=frames.IPV4)
            self._put(dpid, Table.LEARN, 3, unnamed, known._replace(copy_to=(CONTROLLER,)))
        fields = match(eth_dst=host.key.mac, vlan_vid=_vlan_vid(host.key))
        self._put(dpid, Table.FORWARD, 10, fields, _forward(Kind.DESTINATION, port, 0))
        for other, (towards, distance) in self._routes.paths.towards(dpid).items():
            self._put(other, Table.FORWARD, 10, fields, _forward(Kind.DESTINATION, towards, distance))

    def add_class(self, traffic: TrafficClass) -> None:
        routes = self._routes.of_class(traffic)
        mark = Flow(cookie(Kind.CLASS), metadata=(traffic.id << 32, CLASS_BITS), goto=Table.FORWARD)
        matches = traffic.pattern.matches()
        for dpid in {dpid for route in routes if route.hops for dpid in route.switches}:
            for fields in matches:
                self._put(dpid, Table.CLASSIFY, traffic.priority, fields, mark)
        count = Flow(cookie(Kind.COUNT), metadata=_DONE)
        for hop in {hop for route in routes for hop in route.hops or ()}:
            self._put(hop.dpid, Table.EGRESS, 2, match(metadata=(hop.port, PORT_BITS)), count)
            self._put(hop.dpid, Table.EGRESS, 3, _leaving(traffic.id, hop), count)

    def add_detour(self, detour: Route) -> None:
        """Matching the input port means that a packet already on its old path is never turned back."""
        assert detour.host and detour.hops
        exits = [*detour.hops, detour.leaves]
        entries = [detour.enters, *(self._routes.paths.far_end[hop] for hop in detour.hops)]
        for distance, (entry, way_out) in enumerate(zip(entries[::-1], exits[::-1], strict=True)):
            fields = match(
                metadata=(detour.traffic << 32, CLASS_BITS),
                in_port=entry.port,
                eth_dst=detour.host.mac,
                vlan_vid=_vlan_vid(detour.host),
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
                Flow(cookie(Kind.LIMIT), meter, metadata=_DONE),
            )

    def _meter(self, dpid: int, purpose: tuple[int, ...], bits_per_second: float) -> int | None:
        switch, meters = self._network.switches.get(dpid), self.tables[dpid].meters
        if not switch or not switch.has_meters or len(meters) == len(METER_IDS):
            return None
        index = crc32(repr(purpose).encode())
        while (number := METER_IDS[index % len(METER_IDS)]) in meters:
            index += 1
        meters[number] = min(max(1, round(bits_per_second / 1000)), 2**32 - 1)
        return number

    def _put(self, dpid: int, table: Table, priority: int, fields: Match, flow: Flow) -> None:
        self.tables[dpid].flows[FlowKey(table, priority, fields)] = flow


def _forward(kind: Kind, port: int, distance: int) -> Flow:
    depth = _FIRST_ROUTE_DEPTH + distance
    return Flow(cookie(kind, depth), output=port, metadata=(port, PORT_BITS), goto=Table.EGRESS)


def _leaving(traffic: int, hop: Endpoint) -> Match:
    return match(metadata=traffic << 32 | hop.port)


def _vlan_vid(host: HostKey) -> int:
    return 0 if host.vlan is None else _VLAN_PRESENT | host.vlan

"""The rules that we want in each switch: base forwarding, each class of traffic, and the plans in force."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mild_runtime.network.base_rules import PROBE_FLOW, PROBE_KEY, BaseRules, Flows
from mild_runtime.network.classes import Classes, TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.failover import Backup, Backups, Guard, add_groups, add_labels
from mild_runtime.network.graph import Network
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Limit, Route, Routes
from mild_runtime.network.rules import (
    CLASS_BITS,
    METER_IDS,
    PORT_BITS,
    Flow,
    FlowKey,
    Kind,
    Table,
    Tables,
    cookie,
    forward,
    free_id,
    match,
)

_COUNT = Flow(cookie(Kind.COUNT, 1), goto=Table.FAILOVER)


def probe_rules(dpids: Iterable[int]) -> dict[int, Tables]:
    """All that we install where we do not forward."""
    return {dpid: Tables({PROBE_KEY: PROBE_FLOW}) for dpid in dpids}


class _ClassRules(NamedTuple):
    made_from: object
    flows: dict[int, Flows]
    guards: dict[int, list[Guard]]


class ManagedRules:
    """Keeps each part with what it was made from, and gives the same `Tables` for an unchanged switch."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._base = BaseRules(network)
        self._classes: dict[int, _ClassRules] = {}
        self._classes_at: dict[int, set[int]] = defaultdict(set)
        self._of_classes: dict[int, Tables] = {}
        self._plans: dict[int, Tables] = {}
        self._tables: dict[int, Tables] = {}

    def build(
        self, classes: Classes, routes: Routes, limits: Iterable[Limit], caps: Mapping[int, float]
    ) -> dict[int, Tables]:
        stale = self._base.update(routes.paths) | self._update_classes(classes, routes)
        plans = _Plans(self._network)
        for detour in routes.detours.values():
            plans.add_detour(detour, routes.paths)
        for number, rate in caps.items():
            plans.add_cap(classes.by_id[number], rate)
        for limit in limits:
            plans.add_limit(limit)
        before, after = self._plans, dict(plans.tables)
        stale |= {dpid for dpid in before.keys() | after.keys() if before.get(dpid) != after.get(dpid)}
        self._plans = after
        self._tables = {
            dpid: self._assemble(dpid) if dpid in stale else self._tables[dpid]
            for dpid in self._network.switches
        }
        return self._tables

    def _assemble(self, dpid: int) -> Tables:
        classes, plans = self._of_classes.get(dpid, Tables()), self._plans.get(dpid, Tables())
        flows = self._base.remote[dpid].copy()
        for part in (self._base.local[dpid], classes.flows, plans.flows):
            flows.update(part)
        return Tables(flows, plans.meters, classes.groups)

    def _update_classes(self, classes: Classes, routes: Routes) -> set[int]:
        """Gives the switches whose rules may have changed."""
        backups, stale = Backups(self._network, routes.paths), set()
        for number in self._classes.keys() - classes.by_id.keys():
            stale |= self._replace(number, None)
        for number, traffic in classes.by_id.items():
            own = routes.of_class(traffic)
            if routes.detours:
                # The base route keeps its rules under a detour, so applying one only ever adds.
                own = own + [routes.base(route) for route in own if route.key in routes.detours]
            ways = [backups.of(route) if traffic.intents else [] for route in own]
            made_from = (traffic.pattern, traffic.priority, own, ways)
            if number not in self._classes or self._classes[number].made_from != made_from:
                stale |= self._replace(number, _class_rules(made_from, traffic, zip(own, ways, strict=True)))
        for dpid in stale:
            tables, guards = Tables(), list[Guard]()
            for number in sorted(self._classes_at[dpid]):
                tables.flows.update(self._classes[number].flows[dpid])
                guards += self._classes[number].guards.get(dpid, ())
            add_groups(tables, guards)
            self._of_classes[dpid] = tables
        return stale

    def _replace(self, number: int, new: _ClassRules | None) -> set[int]:
        old = self._classes.pop(number, _ClassRules(None, {}, {}))
        for dpid in old.flows:
            self._classes_at[dpid].remove(number)
        if not new:
            return set(old.flows)
        self._classes[number] = new
        for dpid in new.flows:
            self._classes_at[dpid].add(number)
        return {
            dpid
            for dpid in old.flows.keys() | new.flows.keys()
            if (old.flows.get(dpid), old.guards.get(dpid)) != (new.flows.get(dpid), new.guards.get(dpid))
        }


def _class_rules(
    made_from: object, traffic: TrafficClass, routes: Iterable[tuple[Route, list[Backup]]]
) -> _ClassRules:
    flows: dict[int, Flows] = defaultdict(dict)
    guards: dict[int, list[Guard]] = defaultdict(list)
    hops: set[Endpoint] = set()
    for route, backups in routes:
        if route.hops is not None:
            hops.update(route.hops, [route.leaves])
        add_labels(route, backups, flows, guards)
    mark = Flow(cookie(Kind.CLASS), metadata=(traffic.id << 32, CLASS_BITS), goto=Table.FORWARD)
    marks = {FlowKey(Table.CLASSIFY, traffic.priority, fields): mark for fields in traffic.pattern.matches()}
    for hop in hops:
        own = flows[hop.dpid]
        own.update(marks)
        own[FlowKey(Table.EGRESS, 2, match(metadata=(hop.port, PORT_BITS)))] = _COUNT
        own[_leaving(traffic.id, hop)] = _COUNT
    return _ClassRules(made_from, dict(flows), dict(guards))


class _Plans:
    """Detours, limits and caps, which are few enough to work out afresh each time."""

    def __init__(self, network: Network) -> None:
        self.tables: dict[int, Tables] = defaultdict(Tables)
        self._network = network

    def add_detour(self, detour: Route, paths: Paths) -> None:
        """Matching the input port means that a packet already on its old path is never turned back."""
        assert detour.host and detour.hops
        for entry, way_out, distance in detour.steps(paths):
            fields = match(
                metadata=(detour.traffic << 32, CLASS_BITS),
                in_port=entry.port,
                eth_dst=detour.host.mac,
                vlan_vid=detour.host.vlan_vid,
            )
            flow = forward(Kind.DETOUR, way_out.port, distance)
            self.tables[entry.dpid].flows[FlowKey(Table.FORWARD, 20, fields)] = flow

    def add_cap(self, traffic: TrafficClass, bits_per_second: float) -> None:
        for dpid in {source.at.dpid for source in self._network.hosts.within(traffic.pattern.source)}:
            if meter := self._meter(dpid, (traffic.id,), bits_per_second):
                capped = Flow(cookie(Kind.LIMIT), meter=meter, goto=Table.CLASSIFY)
                for fields in traffic.pattern.matches():
                    self.tables[dpid].flows[FlowKey(Table.CAP, traffic.priority + 1, fields)] = capped

    def add_limit(self, limit: Limit) -> None:
        dpid, port = limit.hop
        if meter := self._meter(dpid, (limit.traffic, port), limit.bits_per_second):
            flow = Flow(cookie(Kind.LIMIT, 1), meter, goto=Table.FAILOVER)
            self.tables[dpid].flows[_leaving(limit.traffic, limit.hop)] = flow

    def _meter(self, dpid: int, purpose: tuple[int, ...], bits_per_second: float) -> int | None:
        switch, meters = self._network.switches.get(dpid), self.tables[dpid].meters
        if not switch or not switch.features.meters or len(meters) == len(METER_IDS):
            return None
        number = free_id(METER_IDS, purpose, lambda taken: taken not in meters)
        meters[number] = min(max(1, round(bits_per_second / 1000)), 2**32 - 1)
        return number


def _leaving(traffic: int, hop: Endpoint) -> FlowKey:
    return FlowKey(Table.EGRESS, 3, match(metadata=traffic << 32 | hop.port))

"""Fast-failover groups, with which a switch steers round a dead link before we have even heard of it.

The backup bucket replaces the destination address with a label that names one fixed path, and the last
switch puts the address back. A labelled packet never meets a group or a destination rule again, so no
set of failures can make it loop; and unlike a tag, a label leaves the frame's size alone.
"""

from collections.abc import Iterable
from hashlib import blake2s
from typing import NamedTuple

from mild_runtime.network.base_rules import Flows
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network
from mild_runtime.network.paths import Hops, Paths
from mild_runtime.network.routes import Route
from mild_runtime.network.rules import (
    GROUP_IDS,
    IN_PORT,
    PORT_BITS,
    Bucket,
    Flow,
    FlowKey,
    Group,
    Kind,
    Table,
    Tables,
    cookie,
    free_id,
    match,
)

MAX_BACKUP_RULES = 100_000
_LABEL_PRIORITY = 30
_GUARD_COOKIE = cookie(Kind.PIPELINE)
Backup = tuple[Endpoint, Endpoint, Hops]
"""A route's way into a switch, its way out, and the way round that link."""


class Guard(NamedTuple):
    key: FlowKey
    buckets: Group
    group: int
    """The ID that it gets unless another group of the switch has it."""


class Backups:
    def __init__(self, network: Network, paths: Paths) -> None:
        self._paths = paths
        self._able = {dpid for dpid, switch in network.switches.items() if switch.features.failover}
        self._rules = 0
        self._counted: set[tuple[Endpoint, object]] = set()

    def of(self, route: Route) -> list[Backup]:
        backups = []
        entry, target = route.enters, route.leaves.dpid
        for hop in route.hops or () if route.host else ():
            counted = (rule := (hop, route.host)) in self._counted
            allowed = hop.dpid in self._able and (counted or self._rules < MAX_BACKUP_RULES)
            if allowed and (way := self._paths.around(hop, target)):
                backups.append((entry, hop, way))
                if not counted:
                    self._counted.add(rule)
                    self._rules += len(way) + 1
            entry = self._paths.far_end[hop]
        return backups


def add_labels(
    route: Route, backups: Iterable[Backup], flows: dict[int, Flows], guards: dict[int, list[Guard]]
) -> None:
    """The rules act only on packets already bound for a link, so they change no path by themselves."""
    for entry, hop, way in backups:
        assert route.host
        label = _add_label(route.host.mac, way, route.leaves, flows)
        fields = {
            "metadata": (hop.port, PORT_BITS),
            "eth_dst": route.host.mac,
            "vlan_vid": route.host.vlan_vid,
        }
        guards[hop.dpid].append(_guard(hop, 2, fields, Bucket(way[0].port, way[0].port, label)))
        if way[0] == entry:
            # A switch sends a packet back the way it came only when told so in as many words.
            turning = fields | {"in_port": entry.port}
            guards[hop.dpid].append(_guard(hop, 3, turning, Bucket(entry.port, IN_PORT, label)))


def add_groups(tables: Tables, guards: Iterable[Guard]) -> None:
    groups = tables.groups
    for key, buckets, number in guards:
        while groups.setdefault(number, buckets) != buckets:
            number = GROUP_IDS[(GROUP_IDS.index(number) + 1) % len(GROUP_IDS)]
        # In an action set, a group overrides the output.
        tables.flows[key] = Flow(_GUARD_COOKIE, group=number)


def _add_label(mac: str, way: Hops, leaves: Endpoint, flows: dict[int, Flows]) -> str:
    # Named by its content, so a label never changes its meaning while packets carry it.
    named = repr((mac, *map(tuple, (*way, leaves)))).encode()
    label = (b"\x06" + blake2s(named, digest_size=5).digest()).hex(":")
    key = FlowKey(Table.FORWARD, _LABEL_PRIORITY, match(eth_dst=label))
    for onward in way[1:]:
        flows[onward.dpid][key] = Flow(cookie(Kind.BACKUP), copy_to=(onward.port,))
    flows[leaves.dpid][key] = Flow(cookie(Kind.BACKUP), set_destination=mac, copy_to=(leaves.port,))
    return label


def _guard(hop: Endpoint, priority: int, fields: dict[str, object], backup: Bucket) -> Guard:
    buckets = (Bucket(hop.port, hop.port), backup)
    key = FlowKey(Table.FAILOVER, priority, match(**fields))
    return Guard(key, buckets, free_id(GROUP_IDS, buckets, lambda _: True))

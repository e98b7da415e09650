"""Fast-failover groups, with which a switch steers round a dead link before we have even heard of it.

The backup bucket replaces the destination address with a label that names one fixed path, and the last
switch puts the address back. A labelled packet never meets a group or a destination rule again, so no
set of failures can make it loop; and unlike a tag, a label leaves the frame's size alone.
"""

from hashlib import blake2s

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Route
from mild_runtime.network.rules import (
    GROUP_IDS,
    IN_PORT,
    PORT_BITS,
    Bucket,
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

MAX_PROTECTED_HOPS = 2000
_LABEL_PRIORITY = 30


class Failover:
    def __init__(self, network: Network, paths: Paths, tables: dict[int, Tables]) -> None:
        self._network = network
        self._paths = paths
        self._tables = tables
        self._protected: set[tuple[Endpoint, int]] = set()

    def protect(self, route: Route) -> None:
        """The rules act only on packets already bound for a link, so they change no path by themselves."""
        if not route.host or not route.hops:
            return
        for entry, hop, distance in route.steps(self._paths):
            if not distance or not (backup := self._backup(hop, route.leaves.dpid)):
                continue
            label = self._add_label(route.host.mac, backup, route.leaves)
            fields = {
                "metadata": (hop.port, PORT_BITS),
                "eth_dst": route.host.mac,
                "vlan_vid": route.host.vlan_vid,
            }
            self._add_group(hop, 2, match(**fields), Bucket(backup[0].port, backup[0].port, label))
            if backup[0] == entry:
                # A switch sends a packet back the way it came only when told so in as many words.
                self._add_group(
                    hop, 3, match(**fields, in_port=entry.port), Bucket(entry.port, IN_PORT, label)
                )

    def _backup(self, hop: Endpoint, target: int) -> tuple[Endpoint, ...] | None:
        within_limit = (hop, target) in self._protected or len(self._protected) < MAX_PROTECTED_HOPS
        if not within_limit or not self._network.switches[hop.dpid].features.failover:
            return None
        self._protected.add((hop, target))
        return self._paths.around(hop, target)

    def _add_label(self, mac: str, backup: tuple[Endpoint, ...], leaves: Endpoint) -> str:
        # Named by its content, so a label never changes its meaning while packets carry it.
        named = repr((mac, *map(tuple, (*backup, leaves)))).encode()
        label = (b"\x06" + blake2s(named, digest_size=5).digest()).hex(":")
        key = FlowKey(Table.FORWARD, _LABEL_PRIORITY, match(eth_dst=label))
        for onward in backup[1:]:
            self._tables[onward.dpid].flows[key] = Flow(cookie(Kind.BACKUP), copy_to=(onward.port,))
        self._tables[leaves.dpid].flows[key] = Flow(
            cookie(Kind.BACKUP), set_destination=mac, copy_to=(leaves.port,)
        )
        return label

    def _add_group(self, hop: Endpoint, priority: int, fields: Match, backup: Bucket) -> None:
        tables, buckets = self._tables[hop.dpid], (Bucket(hop.port, hop.port), backup)
        number = free_id(GROUP_IDS, buckets, lambda taken: tables.groups.get(taken, buckets) == buckets)
        tables.groups[number] = buckets
        # In an action set, a group overrides the output.
        tables.flows[FlowKey(Table.FAILOVER, priority, fields)] = Flow(cookie(Kind.PIPELINE), group=number)

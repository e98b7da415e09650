"""Forwarding by destination, which knows nothing of intents."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from mild_runtime.network import frames
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network, Role
from mild_runtime.network.hosts import HostKey
from mild_runtime.network.paths import NextHop, Paths
from mild_runtime.network.rules import (
    CONTROLLER,
    PORT_BITS,
    Flow,
    FlowKey,
    Kind,
    Match,
    Table,
    cookie,
    forward,
    match,
)

PROBE_KEY = FlowKey(Table.PORT, 0xFFFF, match(eth_dst=frames.PROBE_DESTINATION))
PROBE_FLOW = Flow(cookie(Kind.PROBE), copy_to=(CONTROLLER,))
Flows = dict[FlowKey, Flow]


class _Resident(NamedTuple):
    key: HostKey
    port: int
    has_ipv4: bool


class _Target(NamedTuple):
    """The hosts of one switch, and the other switches' ways to it."""

    keys: dict[FlowKey, None]
    ways: dict[int, NextHop]


class BaseRules:
    """There is a rule for each host in each switch, so only those that change are worked out again."""

    def __init__(self, network: Network) -> None:
        self.local: dict[int, Flows] = {}
        """For each switch's own ports and hosts."""
        self.remote: dict[int, Flows] = defaultdict(dict)
        """For the hosts of other switches."""
        self._network = network
        self._wiring_version = self._hosts_version = -1
        self._residents: dict[int, list[_Resident]] = {}
        self._targets: dict[int, _Target] = {}
        self._flooding: set[Endpoint] = set()

    def update(self, paths: Paths) -> set[int]:
        """Gives the switches whose rules may have changed."""
        network, rehoused = self._network, self._rehouse()
        stale = network.changed_since(self._wiring_version) | rehoused
        self._wiring_version = network.wiring_version
        if paths.flooding_ports is not self._flooding:
            stale |= {end.dpid for end in paths.flooding_ports ^ self._flooding}
            self._flooding = paths.flooding_ports
        for dpid in stale & network.switches.keys():
            self.local[dpid] = self._local(dpid)
        return stale | self._point_at_hosts(paths, rehoused)

    def _rehouse(self) -> set[int]:
        """Gives the switches whose hosts have changed."""
        hosts = self._network.hosts
        if self._hosts_version == hosts.version:
            return set()
        before, after = self._residents, defaultdict(list)
        for host in hosts:
            has_ipv4 = any(address.version == 4 for address in host.addresses)
            after[host.at.dpid].append(_Resident(host.key, host.at.port, has_ipv4))
        self._hosts_version, self._residents = hosts.version, dict(after)
        return {dpid for dpid in before.keys() | after.keys() if before.get(dpid) != after.get(dpid)}

    def _point_at_hosts(self, paths: Paths, rehoused: set[int]) -> set[int]:
        changed: set[int] = set()
        additions: list[tuple[dict[FlowKey, None], Iterable[tuple[int, NextHop]]]] = []
        for target in self._targets.keys() | self._residents.keys():
            old = new = self._targets.pop(target, _Target({}, {}))
            if target in rehoused:
                known = {key: key for key in old.keys}
                keys = (to_host(each.key) for each in self._residents.get(target, ()))
                new = _Target({known.get(key, key): None for key in keys}, {})
            if new.keys:
                new = self._targets[target] = _Target(new.keys, paths.towards(target))
            if new.ways is not old.ways:
                turned = {dpid for dpid, _ in old.ways.items() ^ new.ways.items()}
                changed |= self._remove(old.keys, turned - new.ways.keys())
                additions.append((new.keys, [(dpid, new.ways[dpid]) for dpid in turned & new.ways.keys()]))
            if new.keys is not old.keys:
                changed |= self._remove(old.keys.keys() - new.keys.keys(), old.ways)
                if added := dict.fromkeys(new.keys.keys() - old.keys.keys()):
                    additions.append((added, new.ways.items()))
        # After every removal, since a host that has moved has one key under two targets.
        for keys_, ways in additions:
            for dpid, (port, distance) in ways:
                self.remote[dpid].update(dict.fromkeys(keys_, forward(Kind.DESTINATION, port, distance)))
                changed.add(dpid)
        return changed

    def _remove(self, keys: Iterable[FlowKey], dpids: Iterable[int]) -> set[int]:
        for key in keys:
            for dpid in dpids:
                self.remote[dpid].pop(key, None)
        return set(dpids) if keys else set()

    def _local(self, dpid: int) -> Flows:
        flows, flood = dict(_EVERYWHERE), []
        for number, port in sorted(self._network.switches[dpid].ports.items()):
            if not port.up or port.role is Role.NEW:
                continue
            admit, drop = port_keys(number)
            flows[admit] = _FROM_HOSTS if port.role is Role.EDGE else _FROM_LINK
            if port.role is Role.EDGE or (dpid, number) in self._flooding:
                flood.append(number)
            else:
                flows[drop] = _CLOSED
        flows[FlowKey(Table.FORWARD, 1, ())] = _fixed(1, copy_to=tuple(flood))
        for key, at, has_ipv4 in self._residents.get(dpid, ()):
            source = {"in_port": at, "eth_src": key.mac, "vlan_vid": key.vlan_vid}
            flows[FlowKey(Table.LEARN, 2, match(**source))] = _KNOWN
            if not has_ipv4:
                # Hosts with static ARP tables reveal their address only in ordinary packets.
                unnamed = FlowKey(Table.LEARN, 3, match(**source, eth_type=frames.IPV4))
                flows[unnamed] = _KNOWN._replace(copy_to=(CONTROLLER,))
            flows[to_host(key)] = forward(Kind.DESTINATION, at, 0)
        return flows


def to_host(key: HostKey) -> FlowKey:
    return FlowKey(Table.FORWARD, 10, match(eth_dst=key.mac, vlan_vid=key.vlan_vid))


@lru_cache(maxsize=4096)
def port_keys(number: int) -> tuple[FlowKey, FlowKey]:
    """Of the rule that admits a port, and of the one that closes it to floods."""
    return FlowKey(Table.PORT, 1, match(in_port=number)), FlowKey(Table.FORWARD, 2, match(in_port=number))


def _fixed(depth: int = 0, **effect: Any) -> Flow:
    return Flow(cookie(Kind.PIPELINE, depth), **effect)


def _neighbour_discovery(kind: int) -> Match:
    return match(eth_type=frames.IPV6, ip_proto=frames.ICMPV6, icmpv6_type=kind)


_FROM_HOSTS = _fixed(1, goto=Table.LEARN)
# After the floods have been redirected, since a link that opens may need another to have closed.
_FROM_LINK = _fixed(2, goto=Table.CLASSIFY)
_KNOWN = _fixed(1, goto=Table.CAP)
# Depth 0: a link is closed to floods before another opens, so no cycle ever exists.
_CLOSED = _fixed()
# A copy, so that a host's first packet waits for nobody, even with the controller away.
_REPORT = _fixed(copy_to=(CONTROLLER,), goto=Table.CAP)
_EVERYWHERE = {
    PROBE_KEY: PROBE_FLOW,
    FlowKey(Table.LEARN, 1, ()): _REPORT,
    FlowKey(Table.LEARN, 3, match(eth_type=frames.ARP)): _REPORT,
    **{FlowKey(Table.LEARN, 3, _neighbour_discovery(kind)): _REPORT for kind in frames.NEIGHBOUR_DISCOVERY},
    FlowKey(Table.LEARN, 4, match(eth_type=frames.LLDP)): _fixed(),
    FlowKey(Table.CAP, 1, ()): _fixed(goto=Table.CLASSIFY),
    FlowKey(Table.CLASSIFY, 0, ()): _fixed(goto=Table.FORWARD),
    FlowKey(Table.EGRESS, 1, ()): _fixed(1, goto=Table.FAILOVER),
    # Changes nothing. A last rule with no instruction would forward too, but is dumped as "actions=drop".
    FlowKey(Table.FAILOVER, 1, ()): _fixed(metadata=(0, PORT_BITS)),
}

"""Where a packet would go, according to the switches' tables."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple

from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import CONTROLLER, IN_PORT, LOCAL, Flow, FlowKey, Match, Tables

Packet = Mapping[str, Any]
"""Header fields by their Ryu names, with `vlan_vid` 0 when there is no tag."""
_ALL_BITS = 2**128 - 1


class Untraceable(Exception):
    """A flow does something, or looks at something, that cannot be followed."""


class Departure(NamedTuple):
    port: Endpoint
    packet: Packet
    flows: tuple[tuple[FlowKey, Flow], ...]
    """Those that it met in this switch, with their meters."""


@dataclass
class Trace:
    hops: list[Departure] = field(default_factory=list)
    """Onto links, nearest first."""
    delivered: list[Departure] = field(default_factory=list)
    """Out of ports that are not links."""
    looped: bool = False


def trace(
    tables: Mapping[int, Tables],
    far_end: Mapping[Endpoint, Endpoint],
    enters: Endpoint,
    packet: Packet,
    down: Container[Endpoint] = (),
) -> Trace:
    """Follows every copy but the controller's. `down` holds the ports without carrier."""
    result = Trace()
    arrivals: list[tuple[Endpoint, Packet, frozenset[tuple[Endpoint, object]]]] = [
        (enters, packet, frozenset())
    ]
    for at, arrived, been in arrivals:
        if (state := (at, arrived.get("eth_dst"))) in been:
            result.looped = True
            break
        for departure in departures(tables.get(at.dpid, Tables()), at, arrived, down):
            if departure.port in far_end:
                result.hops.append(departure)
                arrivals.append((far_end[departure.port], departure.packet, been | {state}))
            elif departure.port.port != CONTROLLER:
                result.delivered.append(departure)
    return result


def departures(
    tables: Tables, at: Endpoint, packet: Packet, down: Container[Endpoint] = ()
) -> list[Departure]:
    """One switch's pipeline, as OpenFlow 1.3 defines it. A table miss drops."""
    met: tuple[tuple[FlowKey, Flow], ...] = ()
    sent: list[Departure] = []
    table: int | None = 0
    metadata, output, group = 0, None, None

    def send(port: int, frame: Packet) -> None:
        if port > IN_PORT and port not in (CONTROLLER, LOCAL):
            raise Untraceable("a flow floods, or leaves the choice to the switch")
        way_out = at if port == IN_PORT else Endpoint(at.dpid, port)
        if port != at.port and way_out not in down:
            sent.append(Departure(way_out, frame, met))

    while table is not None:
        key = _best(tables, table, {**packet, "in_port": at.port, "metadata": metadata})
        if key is None:
            return sent
        flow = tables.flows[key]
        if flow.other:
            raise Untraceable("a flow has actions other than output")
        met += ((key, flow),)
        packet = {**packet, "eth_dst": flow.set_destination} if flow.set_destination else packet
        for port in flow.copy_to:
            send(port, packet)
        output, group, table = flow.output or output, flow.group or group, flow.goto
        if flow.metadata:
            metadata = metadata & ~flow.metadata[1] | flow.metadata[0] & flow.metadata[1]
    if group is not None:
        if not (buckets := tables.groups.get(group)):
            raise Untraceable("a flow uses a group that is not a fast-failover group")
        if live := next((each for each in buckets if (at.dpid, each.watch) not in down), None):
            send(live.output, {**packet, "eth_dst": live.set_destination} if live.set_destination else packet)
    elif output is not None:
        send(output, packet)
    return sent


def overlap(one: Match, other: Match) -> bool:
    """Whether some packet could fit both."""
    theirs = dict(other)
    return all(name not in theirs or _agree(value, theirs[name]) for name, value in one)


def _best(tables: Tables, table: int, fields: Packet) -> FlowKey | None:
    best, highest = None, -1
    for key in tables.flows:
        if key.table == table and key.priority > highest:
            for name, value in key.match:
                if (own := fields.get(name, value)) != value and not _agree(value, own):
                    break
            else:
                best, highest = key, key.priority
    if best and any(name not in fields for name, _ in best.match):
        raise Untraceable("the path depends on a field that the traffic's declaration leaves open")
    return best


def _agree(one: Any, other: Any) -> bool:
    (value, mask), (other_value, other_mask) = _bits(one), _bits(other)
    return (value ^ other_value) & mask & other_mask == 0


@lru_cache(maxsize=65536)
def _bits(value: Any) -> tuple[int, int]:
    if isinstance(value, tuple):
        return _bits(value[0])[0], _bits(value[1])[0]
    if isinstance(value, str):
        is_mac = len(value) == 17 and value[2::3] == ":::::"
        return int(value.replace(":", ""), 16) if is_mac else int(ip_address(value)), _ALL_BITS
    return value if isinstance(value, int) else int.from_bytes(value), _ALL_BITS

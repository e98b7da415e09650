"""Switches and cables. Traffic goes where the installed rules send it, and through their meters."""

import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mild_lab.sim.lanes import Lane, Tally, Way
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.frames import ARP, IPV4, IPV6
from mild_runtime.network.rules import (
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    FlowKey,
    SetFlow,
    Table,
    Tables,
)
from mild_runtime.network.trace import Departure, Packet, Trace, trace

_PROTOCOLS = {"tcp": 6, "udp": 17}
# A walk has to know every field that a rule looks at, even those of other protocols.
_UNSET = {"vlan_vid": 0, "icmpv6_type": 0, "ipv4_src": 0, "ipv4_dst": 0, "ipv6_src": 0, "ipv6_dst": 0}
_UNSET |= {f"{protocol}_{side}": 0 for protocol in _PROTOCOLS for side in ("src", "dst")}
_BROADCAST = "ff:ff:ff:ff:ff:ff"


def ethernet_fields(frame: bytes) -> Packet:
    """Enough of a frame that is not IPv4 for a walk through the tables."""
    addresses = {"eth_dst": frame[:6].hex(":"), "eth_src": frame[6:12].hex(":")}
    return _UNSET | addresses | {"eth_type": int.from_bytes(frame[12:14]), "ip_proto": 0}


@dataclass(slots=True, eq=False)
class _Meter:
    bits_per_second: float
    offered: float = 0.0
    passing: float = 1.0
    """From the second before, which stands in for the bucket that lets a burst through."""


class _Leg(NamedTuple):
    counters: list[Tally]
    meters: list[_Meter]
    lane: Lane | None


@dataclass(eq=False)
class Stream:
    source: str
    destination: str
    packet: Packet
    bursty: bool
    bits_per_second: float = 0.0
    metered: float = 0.0
    """The bits that meters have dropped so far."""
    legs: list[_Leg] = field(default_factory=list)
    lanes: list[Lane] | None = None
    """None while it does not arrive."""
    traced: int = -1


class Dataplane:
    def __init__(self, description: Description, chance: random.Random) -> None:
        self.description = description
        self.tables = {switch.dpid: Tables() for switch in description.switches.values()}
        self.far_end: dict[Endpoint, Endpoint] = {}
        self.lanes: dict[Endpoint, Lane] = {}
        self.sent: dict[Endpoint, Tally] = {}
        self.received: dict[Endpoint, Tally] = {}
        for link in description.links:
            ends = [description.endpoint(end) for end in link.ends]
            for near, far in (ends, ends[::-1]):
                self.far_end[near] = far
                self.lanes[near] = Lane(link.capacity, link.delay or 0, random.Random(chance.random()))
                self.sent[near] = self.received[far] = self.lanes[near].sent
        self.places = {name: description.endpoint(host.at) for name, host in description.hosts.items()}
        for place in self.places.values():
            self.sent[place], self.received[place] = Tally(), Tally()
        self.ports: dict[int, list[Endpoint]] = {dpid: [] for dpid in self.tables}
        for end in sorted(self.sent):
            self.ports[end.dpid].append(end)
        self.down: set[Endpoint] = set()
        self.flow_counters: dict[int, dict[FlowKey, tuple[float, Tally]]] = defaultdict(dict)
        """Each flow's birth and traffic."""
        self.streams: list[Stream] = []
        self.version = 0
        self._macs = {name: (2 << 40 | n).to_bytes(6).hex(":") for n, name in enumerate(self.places, 1)}
        self._meters: dict[tuple[int, int], _Meter] = {}
        self._counting: set[Tally] = set()

    def packet(self, source: str, destination: str, protocol: str, ports: tuple[int, int]) -> Packet:
        sender, receiver = (self.description.hosts[name].ip.ip for name in (source, destination))
        return _UNSET | {
            "eth_src": self._macs[source],
            "eth_dst": self._macs[destination],
            "eth_type": IPV4 if sender.version == 4 else IPV6,
            f"ipv{sender.version}_src": str(sender),
            f"ipv{sender.version}_dst": str(receiver),
            "ip_proto": _PROTOCOLS[protocol],
            f"{protocol}_src": ports[0],
            f"{protocol}_dst": ports[1],
        }

    def greeting(self, host: str) -> bytes:
        """A frame from which the controller learns a host and its address."""
        address = self.description.hosts[host].ip.ip
        head = bytes.fromhex((_BROADCAST + self._macs[host]).replace(":", ""))
        if address.version == 4:
            return head + ARP.to_bytes(2) + bytes.fromhex("0001080006040001") + head[6:] + address.packed * 4
        return head + IPV6.to_bytes(2) + bytes.fromhex("6000000000003bff") + address.packed * 2

    def add_stream(
        self, source: str, destination: str, protocol: str, ports: tuple[int, int], bursty: bool = False
    ) -> Stream:
        self.streams.append(
            Stream(source, destination, self.packet(source, destination, protocol, ports), bursty)
        )
        return self.streams[-1]

    def walk(self, source: str, packet: Packet) -> Trace:
        return trace(self.tables, self.far_end, self.places[source], packet, self.down)

    def apply(self, dpid: int, change: Change, now: float) -> None:
        tables = self.tables[dpid]
        match change:
            case SetFlow(key, _):
                self.flow_counters[dpid].setdefault(key, (now, Tally()))
            case DeleteFlow(key):
                self.flow_counters[dpid].pop(key, None)
            case DeleteMeter(number) | DeleteGroup(number):
                # As in OpenFlow, the flows that use it go too.
                use = "meter" if isinstance(change, DeleteMeter) else "group"
                for key in [key for key, flow in tables.flows.items() if getattr(flow, use) == number]:
                    self.apply(dpid, DeleteFlow(key), now)
        tables.apply(change)
        self.version += 1

    def set_up(self, end: Endpoint, up: bool) -> None:
        for each in (end, self.far_end[end]):
            self.lanes[each].up = up
            self.down = self.down - {each} if up else self.down | {each}
        self.version += 1

    def advance(self) -> None:
        """Carries every stream for the coming second."""
        for counter in self._counting:
            counter.rate = 0.0
        for stream in self.streams:
            if stream.bits_per_second:
                self._carry(stream)
        for meter in self._meters.values():
            meter.passing = min(1.0, meter.bits_per_second / meter.offered) if meter.offered else 1.0
            meter.offered = 0.0
        for lane in self.lanes.values():
            lane.advance()

    def way(self, stream: Stream, chance: random.Random) -> Way:
        self._follow(stream)
        metered = 1.0
        for leg in stream.legs if self._meters else ():
            for meter in leg.meters:
                metered *= meter.passing
        return Way(stream.lanes, metered, chance)

    def _carry(self, stream: Stream) -> None:
        self._follow(stream)
        bits = stream.bits_per_second
        for counters, meters, lane in stream.legs:
            for counter in counters:
                counter.rate += bits
                counter.total += bits
            for meter in meters:
                meter.offered += bits
                stream.metered += bits * (1 - meter.passing)
                bits *= meter.passing
            if lane is None:
                continue
            if stream.bursty:
                lane.bursty += bits
            else:
                lane.smooth += bits
            # A burst that overflows a queue loses its own tail, and leaves room for others' packets.
            bits *= lane.passing if stream.bursty else 1 - lane.packet_loss

    def _follow(self, stream: Stream) -> None:
        if stream.traced == self.version:
            return
        walked, place = self.walk(stream.source, stream.packet), self.places[stream.destination]
        arrivals = [each for each in walked.delivered if each.port == place]
        hops = self._leading_to(place.dpid, walked.hops) if arrivals else walked.hops
        stream.legs = [_Leg([self.received[self.places[stream.source]]], [], None)]
        stream.legs += map(self._leg, [*hops, *arrivals[:1]])
        stream.legs += [_Leg([self.sent[place]], [], None)] if arrivals else []
        stream.lanes = [self.lanes[hop.port] for hop in hops] if arrivals else None
        stream.traced = self.version
        self._counting.update(counter for leg in stream.legs for counter in leg.counters)

    def _leading_to(self, dpid: int, hops: Iterable[Departure]) -> list[Departure]:
        """Of a flood, only the branch that arrives is carried."""
        branch = []
        for hop in reversed(list(hops)):
            if self.far_end[hop.port].dpid == dpid:
                branch.append(hop)
                dpid = hop.port.dpid
        return branch[::-1]

    def _leg(self, departure: Departure) -> _Leg:
        dpid, meters = departure.port.dpid, []
        for number in (flow.meter for _, flow in departure.flows if flow.meter is not None):
            meters.append(self._meters.setdefault((dpid, number), _Meter(0)))
            meters[-1].bits_per_second = 1000 * self.tables[dpid].meters[number]
        # The controller reads the counters of no other table.
        counters = [
            self.flow_counters[dpid][key][1] for key, _ in departure.flows if key.table == Table.EGRESS
        ]
        return _Leg(counters, meters, self.lanes.get(departure.port))

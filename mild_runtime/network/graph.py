"""What is known of switches, ports, links and hosts, and how evidence changes it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mild_runtime.network.description import MAX_PORT, Description, Endpoint, LinkDescription
from mild_runtime.network.hosts import Host, Hosts

LOG = logging.getLogger(__name__)

HOLD_DOWN_S = 10.0
# Both are longer than Open vSwitch's slowest retry, 8 s, so that a switch that comes back reroutes nothing.
RECONNECT_GRACE_S = 10.0
START_GRACE_S = 20.0
FORGET_SWITCH_S = 86400.0
MAX_SWITCHES, MAX_PORTS_A_SWITCH = 5000, 8192


class Role(StrEnum):
    NEW = "new"
    """Not yet known to lead to hosts. It carries nothing, so an unseen loop cannot storm."""
    EDGE = "edge"
    LINK = "link"


class LinkState(StrEnum):
    UP = "up"
    HELD = "held"
    """Back after a failure, and a last resort until it has stayed up."""
    SILENT = "silent"
    """Its ports are up but nothing arrives. Also a last resort, in case the probes are wrong."""
    DOWN = "down"


@dataclass(slots=True)
class Port:
    name: str
    up: bool
    role: Role = Role.NEW


class Features(NamedTuple):
    meters: bool = False
    failover: bool = False


@dataclass
class Switch:
    ports: dict[int, Port] = field(default_factory=dict)
    transit: bool = False
    """Whether paths may pass through it. Not while we cannot change its rules."""
    lost_at: float | None = None
    features: Features = field(default_factory=Features)

    @property
    def connected(self) -> bool:
        return self.lost_at is None


@dataclass(slots=True)
class Link:
    a: Endpoint
    b: Endpoint
    state: LinkState = LinkState.UP
    since: float = 0.0

    def far_end(self, near: Endpoint) -> Endpoint:
        return self.b if near == self.a else self.a


@dataclass
class Snapshot:
    """All that base forwarding depends on, so that a restart wants the same rules."""

    switches: dict[int, Switch]
    links: list[Link]
    hosts: list[Host]


class Network:
    def __init__(self, description: Description, snapshot: Snapshot | None, now: float) -> None:
        snapshot = snapshot or Snapshot({}, [], [])
        self.switches = snapshot.switches
        self.link_at = {end: link for link in snapshot.links for end in (link.a, link.b)}
        self.hosts = Hosts(description, snapshot.hosts, now)
        self.names = {switch.dpid: name for name, switch in description.switches.items()}
        self.declared: dict[Endpoint, tuple[Endpoint, LinkDescription]] = {}
        for declared in description.links:
            a, b = map(description.endpoint, declared.ends)
            self.declared |= {a: (b, declared), b: (a, declared)}
        self.description = description
        self.drained: tuple[frozenset[Endpoint], frozenset[int]] = (frozenset(), frozenset())
        self.wiring_version = 0
        """Like `version`, but blind to hosts."""
        self.reserved: set[Endpoint] = set()
        """Ports that a switch's rules show to be links, whose far switches may yet connect."""
        self.away = {dpid for dpid, switch in self.switches.items() if not switch.connected}
        self.away |= self.names.keys() - self.switches.keys()
        """Switches that are known or declared, and not connected."""
        self._held = {link.a: link for link in snapshot.links if link.state is LinkState.HELD}
        for link in self._held.values():
            link.since = min(link.since, now)  # The clock may have been put back since it was stored.
        self._heard: dict[Endpoint, float] = {}
        self._claims: dict[Endpoint, Endpoint] = {}
        self._changed_at = dict.fromkeys(self.switches, 0)

    @property
    def version(self) -> int:
        """Grows with every change that may alter a path or a rule."""
        return self.wiring_version + self.hosts.version

    @property
    def links(self) -> list[Link]:
        return [link for end, link in self.link_at.items() if end == link.a]

    def links_of(self, dpid: int) -> dict[Endpoint, Link]:
        """By the switch's own end. A link whose port has been deleted is left out."""
        ends = (
            [Endpoint(dpid, number) for number in self.switches[dpid].ports] if dpid in self.switches else []
        )
        return {end: self.link_at[end] for end in ends if end in self.link_at}

    def changed_since(self, wiring_version: int) -> set[int]:
        """The switches whose ports, features or links have changed, or that have been forgotten."""
        return {dpid for dpid, version in self._changed_at.items() if version > wiring_version}

    def snapshot(self) -> Snapshot:
        return Snapshot(self.switches, self.links, list(self.hosts))

    def name(self, dpid: int) -> str:
        return self.names.get(dpid, str(dpid))

    def port_name(self, end: Endpoint) -> str:
        return f"{self.name(end.dpid)}:{end.port if end.port <= MAX_PORT else 'local'}"

    def link_name(self, link: Link) -> str:
        return f"{self.port_name(link.a)}-{self.port_name(link.b)}"

    def facts(self, link: Link) -> LinkDescription | None:
        far, declared = self.declared.get(link.a, (None, None))
        return declared if far == link.b else None

    def is_edge(self, end: Endpoint) -> bool:
        port = self.port(end)
        return port is not None and port.role is Role.EDGE

    def ends(self, end: Endpoint) -> set[Endpoint]:
        """Both ends of the link at this port, or the port alone if hosts are behind it."""
        link = self.link_at.get(end)
        return {link.a, link.b} if link else {end}

    def port(self, end: Endpoint) -> Port | None:
        switch = self.switches.get(end.dpid)
        return switch.ports.get(end.port) if switch else None

    def await_switches(self, now: float) -> None:
        """After a restart, the switches of the snapshot are away but expected."""
        for dpid in self.switches:
            self.disconnect(dpid, now + START_GRACE_S - RECONNECT_GRACE_S)

    def admits(self, dpid: int) -> bool:
        if self.description.pinned:
            return dpid in self.names
        return dpid in self.switches or len(self.switches) < MAX_SWITCHES

    def connect(self, dpid: int, ports: dict[int, Port], now: float) -> None:
        switch = self.switches.setdefault(dpid, Switch())
        switch.lost_at = None
        self.away.discard(dpid)
        for number in switch.ports.keys() | ports.keys():
            self._heard.pop(Endpoint(dpid, number), None)
            self.set_port(Endpoint(dpid, number), ports.get(number), now)
        self.hosts.make_room_for(len(self.switches))
        self._changed(dpid)

    def disconnect(self, dpid: int, now: float) -> None:
        self.switches[dpid].lost_at = now
        self.away.add(dpid)

    def start_afresh(self, dpid: int) -> None:
        """For a switch that has lost our rules: it may have been rebuilt with other cabling."""
        self.set_transit(dpid, False)
        ports = {Endpoint(dpid, number) for number in self.switches[dpid].ports}
        for end in ports | {end for end in self.link_at if end.dpid == dpid}:
            self._forget_cabling(end)

    def set_transit(self, dpid: int, transit: bool) -> None:
        if self.switches[dpid].transit != transit:
            self.switches[dpid].transit = transit
            self._changed_with_neighbours(dpid)

    def set_features(self, dpid: int, features: Features) -> None:
        if self.switches[dpid].features != features:
            self.switches[dpid].features = features
            self._changed(dpid)

    def set_drained(self, ports: frozenset[Endpoint], switches: frozenset[int]) -> None:
        for dpid in {end.dpid for end in ports ^ self.drained[0]} | (switches ^ self.drained[1]):
            self._changed_with_neighbours(dpid)
        self.drained = (ports, switches)

    def is_drained(self, link: Link) -> bool:
        """Under maintenance, itself or a switch at its end."""
        ports, switches = self.drained
        return link.a in ports or link.b in ports or link.a.dpid in switches or link.b.dpid in switches

    def set_port(self, end: Endpoint, port: Port | None, now: float) -> None:
        """Takes a port's description, or None when it is deleted."""
        ports = self.switches[end.dpid].ports
        known = ports.get(end.port)
        if known and port and (known.name, known.up) == (port.name, port.up):
            return
        ports.pop(end.port, None)
        if port:
            ports[end.port] = Port(port.name, port.up, Role.EDGE if end.port > MAX_PORT else Role.NEW)
        self.hosts.forget_at(end)
        if link := self.link_at.get(end):
            self._set_state(link, LinkState.DOWN, now)
        self._changed(end.dpid)

    def hear(self, sender: Endpoint, receiver: Endpoint, now: float) -> None:
        """A frame that left `sender` came in at `receiver`."""
        ports = [self.port(sender), self.port(receiver)]
        if sender == receiver or not all(port and port.up for port in ports):
            return
        link = self.link_at.get(sender)
        if link is None or link.far_end(sender) != receiver:
            ends = [end for end in (sender, receiver) if end in self.link_at]
            # Three ports on one hub hear each other: the first pair stays, the third stays shut.
            if any(now - self._heard.get(end, 0) < 1 for end in ends):
                for end in {sender, receiver}.difference(ends):
                    self._forget_cabling(end)
                return
            link = self._add_link(sender, receiver, now)
        self._heard[sender] = self._heard[receiver] = now
        if link.state is LinkState.DOWN:
            self._set_state(link, LinkState.HELD, now)

    def hear_claim(self, sender: Endpoint, receiver: Endpoint, now: float) -> None:
        """A frame that anyone could have made. One host can forge one direction of a link, but not both."""
        if self.port(receiver):
            self._claims[receiver] = sender
            if self._claims.get(sender) == receiver:
                self.hear(sender, receiver, now)

    def assume_declared_links(self, now: float) -> None:
        """Without probes, the topology file is believed wherever both ports are up."""
        for near, (far, _) in self.declared.items():
            self.hear(near, far, now)

    def set_silent(self, link: Link, silent: bool, now: float) -> None:
        if (
            silent
            and link.state is not LinkState.SILENT
            and link.a not in self._heard
            and not self.facts(link)
        ):
            # Known only from before a reconnection, so it may have been recabled unseen.
            self._forget_cabling(link.a)
        elif silent and link.state in (LinkState.UP, LinkState.HELD):
            self._set_state(link, LinkState.SILENT, now)
        elif not silent and link.state is LinkState.SILENT:
            self._set_state(link, LinkState.HELD, now)

    def settle_as_edge(self, end: Endpoint) -> None:
        """No switch heard this port's probes."""
        if end not in self.declared and end not in self.reserved:
            self._forget_cabling(end)
            self._set_role([end], Role.EDGE)

    def age(self, now: float) -> None:
        for link in [each for each in self._held.values() if now - each.since >= HOLD_DOWN_S]:
            del self._held[link.a]
            if link.state is LinkState.HELD and self.link_at.get(link.a) is link:
                self._set_state(link, LinkState.UP, now)
        for dpid in sorted(self.away & self.switches.keys()):
            away = now - (self.switches[dpid].lost_at or 0)
            if away >= RECONNECT_GRACE_S:
                self.set_transit(dpid, False)
            if away >= FORGET_SWITCH_S:
                self.start_afresh(dpid)
                del self.switches[dpid]
                self._changed(dpid)

    def _changed(self, *dpids: int) -> None:
        self.wiring_version += 1
        for dpid in dpids:
            self._changed_at[dpid] = self.wiring_version

    def _changed_with_neighbours(self, dpid: int) -> None:
        self._changed(dpid, *(link.far_end(end).dpid for end, link in self.links_of(dpid).items()))

    def _add_link(self, one: Endpoint, other: Endpoint, now: float) -> Link:
        link = Link(min(one, other), max(one, other), since=now)
        for end in (one, other):
            self._forget_cabling(end)
            self.link_at[end] = link
            if end in self.declared and not self.facts(link):
                LOG.warning("%s is not cabled as the topology file says", self.port_name(end))
        self._set_role([one, other], Role.LINK)
        self._changed(one.dpid, other.dpid)
        LOG.info("found link %s", self.link_name(link))
        return link

    def _forget_cabling(self, end: Endpoint) -> None:
        link = self.link_at.get(end)
        ends = [link.a, link.b] if link else [end]
        for each in ends:
            self.link_at.pop(each, None)
            self.hosts.forget_at(each)
        if link:
            self._changed(link.a.dpid, link.b.dpid)
        self._set_role(ends, Role.NEW)

    def _set_state(self, link: Link, state: LinkState, now: float) -> None:
        if link.state is not state:
            LOG.info("link %s is %s", self.link_name(link), state)
            link.state, link.since = state, now
            if state is LinkState.HELD:
                self._held[link.a] = link
            self._set_role([link.a, link.b], Role.NEW if state is LinkState.DOWN else Role.LINK)
            self._changed(link.a.dpid, link.b.dpid)

    def _set_role(self, ends: Iterable[Endpoint], role: Role) -> None:
        for end in ends:
            if (port := self.port(end)) and end.port <= MAX_PORT and port.role is not role:
                port.role = role
                self._changed(end.dpid)

"""Where hosts are, and which addresses they answer to."""

import logging
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface
from typing import NamedTuple

from mild_runtime.intents.config import Prefix
from mild_runtime.network.description import Description, Endpoint

LOG = logging.getLogger(__name__)

MAX_HOSTS = 50_000
MAX_HOSTS_A_PORT = 4096
MAX_HOST_RULES = 2_500_000
MAX_ADDRESSES_A_HOST = 64
FORGET_HOST_S = 4 * 3600.0
Address = IPv4Address | IPv6Address


class HostKey(NamedTuple):
    mac: str
    vlan: int | None

    @property
    def vlan_vid(self) -> int:
        """As OpenFlow matches it, with a bit that says that a tag is present."""
        return 0 if self.vlan is None else 0x1000 | self.vlan


class Sighting(NamedTuple):
    key: HostKey
    address: Address | None
    claimed: bool
    """The address came from ARP or neighbour discovery, not from a packet that may have been routed."""


@dataclass
class Host:
    key: HostKey
    at: Endpoint
    addresses: list[Address] = field(default_factory=list)


class Location(NamedTuple):
    at: Endpoint
    key: HostKey | None
    """None for a declared host that has not spoken yet."""


class Hosts:
    def __init__(self, description: Description, known: Iterable[Host], now: float) -> None:
        self.version = 0
        self._room = MAX_HOSTS
        self._full: set[Endpoint] = set()
        self._hosts = {host.key: host for host in known}
        self._owners = {address: host for host in self for address in host.addresses}
        self._heard = dict.fromkeys(self._hosts, now)
        self._at: dict[Endpoint, set[HostKey]] = defaultdict(set)
        for host in self:
            self._at[host.at].add(host.key)
        declared = [(host.ip, description.endpoint(host.at)) for host in description.hosts.values()]
        self._declared = {ip.ip: at for ip, at in declared if not _is_network(ip)}
        self._routed = [(ip.network, at) for ip, at in declared if _is_network(ip)]
        self._index: tuple[int, list[tuple[int, int]], list[Location]] = (-1, [], [])
        self.names = {host.ip.ip: name for name, host in description.hosts.items()}

    def __iter__(self) -> Iterator[Host]:
        return iter(self._hosts.values())

    def get(self, key: HostKey) -> Host | None:
        return self._hosts.get(key)

    def make_room_for(self, switches: int) -> None:
        """Each host costs a rule in every switch."""
        self._room = min(MAX_HOSTS, MAX_HOST_RULES // switches)

    def see(self, sighting: Sighting, at: Endpoint, may_move: bool, now: float) -> None:
        host = self._hosts.get(sighting.key)
        if host and host.at != at and not may_move:
            return
        if host is None or host.at != at:
            crowded = len(self._at[at]) >= min(MAX_HOSTS_A_PORT, self._room // 8)
            if crowded or (not host and len(self._hosts) >= self._room):
                if at not in self._full:
                    LOG.warning("too many hosts: new ones at %s:%s are reached only by flooding", *at)
                    self._full.add(at)
                return
            if host:
                LOG.info("host %s moved to %s:%s", host.key.mac, *at)
                self._at[host.at].remove(host.key)
            host = self._hosts.setdefault(sighting.key, Host(sighting.key, at))
            host.at = at
            self._at[at].add(host.key)
            self.version += 1
        self._heard[host.key] = now
        if sighting.address:
            self._bind(host, sighting.address, sighting.claimed)

    def forget_at(self, at: Endpoint) -> None:
        for key in list(self._at.get(at, ())):
            self._forget(key)

    def age(self, now: float, in_use: Container[HostKey | None]) -> None:
        for key, heard in list(self._heard.items()):
            if now - heard > FORGET_HOST_S and key not in in_use:
                self._forget(key)

    def within(self, prefix: Prefix | None) -> list[Location]:
        """Where the addresses of a prefix are. None means every host."""
        numbers, places = self._by_address()
        if prefix is None:
            locations = {*places, *(Location(host.at, host.key) for host in self)}
        else:
            first = int(prefix.network_address)
            last = first | (1 << prefix.max_prefixlen - prefix.prefixlen) - 1
            start, end = (
                bisect_left(numbers, (prefix.version, first)),
                bisect_right(numbers, (prefix.version, last)),
            )
            locations = set(places[start:end])
        for network, at in self._routed:
            if prefix is None or _overlap(prefix, network):
                locations.update(Location(at, key) for key in self._at.get(at) or [None])
        return sorted(locations, key=str) if len(locations) > 1 else list(locations)

    def _by_address(self) -> tuple[list[tuple[int, int]], list[Location]]:
        if self._index[0] != self.version:
            # Where a host has been seen counts for more than the file.
            places: dict[tuple[int, int], Location] = {
                (ip.version, int(ip)): Location(at, None) for ip, at in self._declared.items()
            }
            places |= {
                (ip.version, int(ip)): Location(host.at, host.key) for ip, host in self._owners.items()
            }
            numbers = sorted(places)
            self._index = (self.version, numbers, [places[number] for number in numbers])
        return self._index[1:]

    def _bind(self, host: Host, address: Address, claimed: bool) -> None:
        owner = self._owners.get(address)
        if owner is host or (owner and not claimed):
            return
        if owner:
            owner.addresses.remove(address)
        if len(host.addresses) >= MAX_ADDRESSES_A_HOST:
            del self._owners[host.addresses.pop()]
        host.addresses.append(address)
        self._owners[address] = host
        self.version += 1

    def _forget(self, key: HostKey) -> None:
        host = self._hosts.pop(key)
        self._at[host.at].remove(key)
        del self._heard[key]
        for address in host.addresses:
            del self._owners[address]
        self.version += 1


def _is_network(declared: IPv4Interface | IPv6Interface) -> bool:
    return declared.ip == declared.network.network_address and declared.network.num_addresses > 1


def _overlap(one: Prefix, other: Prefix) -> bool:
    return one.network_address in other or other.network_address in one

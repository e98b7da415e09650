"""Flows, groups and meters as plain values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

IN_PORT, CONTROLLER, LOCAL = 0xFFFFFFF8, 0xFFFFFFFD, 0xFFFFFFFE
COOKIE = 0x4D494C44_00000000
"""ASCII "MILD". The low half holds a kind (8 bits) and a depth (24 bits)."""
COOKIE_MASK = 0xFFFFFFFF_00000000
KIND_MASK = 0xFFFFFFFF_FF000000
METER_IDS = range(0xE000, 0xF000)
GROUP_IDS = range(0x4D000000, 0x4E000000)
# Metadata carries the class of traffic in its high half and the output port in its low half.
CLASS_BITS, PORT_BITS = 0xFFFFFFFF << 32, 0xFFFFFFFF

Match = tuple[tuple[str, Any], ...]


def match(**fields: object) -> Match:
    """Fields by their Ryu names, in an order that makes equal matches compare equal."""
    return tuple(sorted(fields.items()))


def free_id(ids: range, purpose: object, is_free: Callable[[int], bool]) -> int:
    """The same for the same purpose, so that a restart finds its own meters and groups."""
    index = crc32(repr(purpose).encode())
    while not is_free(ids[index % len(ids)]):
        index += 1
    return ids[index % len(ids)]


class Table(IntEnum):
    PORT = 0
    LEARN = 1
    CAP = 2
    CLASSIFY = 3
    FORWARD = 4
    EGRESS = 5
    FAILOVER = 6


class Kind(IntEnum):
    PIPELINE = 0
    PROBE = 1
    CLASS = 2
    DESTINATION = 3
    DETOUR = 4
    COUNT = 5
    LIMIT = 6
    BACKUP = 7


class FlowKey(NamedTuple):
    table: int
    priority: int
    match: Match


class Flow(NamedTuple):
    cookie: int
    meter: int | None = None
    set_destination: str | None = None
    copy_to: tuple[int, ...] = ()
    """Ports that get the packet at once."""
    output: int | None = None
    """The port that gets it at the end of the pipeline, if no meter drops it."""
    group: int | None = None
    metadata: tuple[int, int] | None = None
    goto: int | None = None
    expires: bool = False
    other: bool = False
    """Whether it has actions that we never write."""

    @property
    def ours(self) -> bool:
        return self.cookie & COOKIE_MASK == COOKIE

    @property
    def kind(self) -> int:
        return self.cookie >> 24 & 0xFF

    @property
    def depth(self) -> int:
        """A flow sends packets only to flows of lower depth. Being in the cookie, it outlives a crash."""
        return self.cookie & 0xFFFFFF


def cookie(kind: Kind, depth: int = 0) -> int:
    return COOKIE | kind << 24 | depth


@lru_cache(maxsize=65536)
def forward(kind: Kind, port: int, distance: int) -> Flow:
    """Towards a host that is `distance` links away. Depths 0 and 1 are the pipeline's."""
    return Flow(cookie(kind, 2 + distance), output=port, metadata=(port, PORT_BITS), goto=Table.EGRESS)


class Bucket(NamedTuple):
    watch: int
    output: int
    set_destination: str | None = None


Group = tuple[Bucket, ...]
"""Fast failover: the first bucket whose watched port is live. Empty for any other type of group."""


class SetGroup(NamedTuple):
    id: int
    buckets: Group
    exists: bool


class DeleteGroup(NamedTuple):
    id: int


class SetFlow(NamedTuple):
    key: FlowKey
    flow: Flow


class DeleteFlow(NamedTuple):
    key: FlowKey


class SetMeter(NamedTuple):
    id: int
    kbit_per_s: int
    exists: bool


class DeleteMeter(NamedTuple):
    id: int


Change = SetFlow | DeleteFlow | SetMeter | DeleteMeter | SetGroup | DeleteGroup


@dataclass
class Tables:
    """One switch's flows, groups, and meters' rates in kbit/s."""

    flows: dict[FlowKey, Flow] = field(default_factory=dict)
    meters: dict[int, int] = field(default_factory=dict)
    groups: dict[int, Group] = field(default_factory=dict)

    def ours(self) -> "Tables":
        return Tables(
            {key: flow for key, flow in self.flows.items() if flow.ours},
            {number: rate for number, rate in self.meters.items() if number in METER_IDS},
            {number: group for number, group in self.groups.items() if number in GROUP_IDS},
        )

    def theirs(self) -> "Tables":
        """Others' flows, with every meter and group that they might use."""
        return Tables(
            {key: flow for key, flow in self.flows.items() if not flow.ours}, self.meters, self.groups
        )

    def apply(self, change: Change) -> None:
        if type(change) is SetFlow:  # Nearly all are, and a match statement takes five times as long.
            self.flows[change.key] = change.flow
            return
        match change:
            case DeleteFlow(key):
                self.flows.pop(key, None)
            case SetMeter(number, rate, _):
                self.meters[number] = rate
            case DeleteMeter(number):
                self.meters.pop(number, None)
            case SetGroup(number, buckets, _):
                self.groups[number] = buckets
            case DeleteGroup(number):
                self.groups.pop(number, None)

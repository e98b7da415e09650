"""Flows and meters as plain values."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

CONTROLLER = 0xFFFFFFFD
COOKIE = 0x4D494C44_00000000
"""ASCII "MILD". The low half holds a kind (8 bits) and a depth (24 bits)."""
COOKIE_MASK = 0xFFFFFFFF_00000000
KIND_MASK = 0xFFFFFFFF_FF000000
METER_IDS = range(0xE000, 0xF000)

Match = tuple[tuple[str, Any], ...]


def match(**fields: object) -> Match:
    """Fields by their Ryu names, in an order that makes equal matches compare equal."""
    return tuple(sorted(fields.items()))


class Kind(IntEnum):
    PIPELINE = 0
    PROBE = 1
    CLASS = 2
    DESTINATION = 3
    DETOUR = 4
    COUNT = 5
    LIMIT = 6


class FlowKey(NamedTuple):
    table: int
    priority: int
    match: Match


class Flow(NamedTuple):
    cookie: int
    meter: int | None = None
    copy_to: tuple[int, ...] = ()
    """Ports that get the packet at once."""
    output: int | None = None
    """The port that gets it at the end of the pipeline, if no meter drops it."""
    metadata: tuple[int, int] | None = None
    goto: int | None = None
    other: str = ""
    """Whatever a switch reports that we never write."""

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


Change = SetFlow | DeleteFlow | SetMeter | DeleteMeter


@dataclass
class Tables:
    """One switch's flows, and its meters' rates in kbit/s."""

    flows: dict[FlowKey, Flow] = field(default_factory=dict)
    meters: dict[int, int] = field(default_factory=dict)

    def apply(self, change: Change) -> None:
        match change:
            case SetFlow(key, flow):
                self.flows[key] = flow
            case DeleteFlow(key):
                self.flows.pop(key, None)
            case SetMeter(number, rate, _):
                self.meters[number] = rate
            case DeleteMeter(number):
                self.meters.pop(number, None)

"""The part of OpenFlow 1.3 that the controller uses, from a switch's side. Sections are of version 1.3.5."""

import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from mild_runtime.network.rules import Bucket, DeleteFlow, Flow, FlowKey, Group, Match, SetFlow, match

VERSION = 4
HEADER = struct.Struct("!BBHI")
MULTIPART = struct.Struct("!HH4x")
FLOW_MOD = struct.Struct("!QQBBHHH12xH2x")
FLOW_STATS_REQUEST = struct.Struct("!B15xQQ")
FLOW_STATS = struct.Struct("!HBxIIH10xQQQ")
PORT = struct.Struct("!I4x6s2x16sII24x")
NO_BUFFER = 0xFFFFFFFF
ALL_TABLES = 0xFF
FAST_FAILOVER = 3
_OUTPUT, _GROUP, _SET_FIELD = 0, 22, 25
_GOTO, _WRITE_METADATA, _WRITE_ACTIONS, _APPLY_ACTIONS, _METER = 1, 2, 3, 4, 6
_BASIC_CLASS = 0x8000
_ADD_FLOW, _DELETE_FLOW_STRICTLY = 0, 4


class Message(IntEnum):
    HELLO = 0
    ERROR = 1
    ECHO_REQUEST = 2
    ECHO_REPLY = 3
    FEATURES_REQUEST = 5
    FEATURES_REPLY = 6
    SET_CONFIG = 9
    PACKET_IN = 10
    PORT_STATUS = 12
    PACKET_OUT = 13
    FLOW_MOD = 14
    GROUP_MOD = 15
    MULTIPART_REQUEST = 18
    MULTIPART_REPLY = 19
    BARRIER_REQUEST = 20
    BARRIER_REPLY = 21
    METER_MOD = 29


class Dump(IntEnum):
    FLOWS = 1
    PORT_STATS = 4
    GROUPS = 7
    GROUP_FEATURES = 8
    METERS = 10
    METER_FEATURES = 11
    PORTS = 13


class Unsupported(Exception):
    """A message that is cut short, or that asks for more than the simulated switch has."""


def _mac(raw: bytes) -> str:
    return raw.hex(":")


def _ip(raw: bytes) -> str:
    return str(ip_address(raw))


# 7.2.3.7
_FIELDS: dict[int, tuple[str, Callable[[bytes], Any]]] = {
    0: ("in_port", int.from_bytes),
    2: ("metadata", int.from_bytes),
    3: ("eth_dst", _mac),
    4: ("eth_src", _mac),
    5: ("eth_type", int.from_bytes),
    6: ("vlan_vid", int.from_bytes),
    10: ("ip_proto", int.from_bytes),
    11: ("ipv4_src", _ip),
    12: ("ipv4_dst", _ip),
    13: ("tcp_src", int.from_bytes),
    14: ("tcp_dst", int.from_bytes),
    15: ("udp_src", int.from_bytes),
    16: ("udp_dst", int.from_bytes),
    26: ("ipv6_src", _ip),
    27: ("ipv6_dst", _ip),
    29: ("icmpv6_type", int.from_bytes),
}


def frame(kind: Message, xid: int, body: bytes = b"") -> bytes:
    return HEADER.pack(VERSION, kind, HEADER.size + len(body), xid) + body


def split(stream: bytes) -> tuple[list[bytes], bytes]:
    """Whole messages, and the start of the next."""
    messages, start = [], 0
    while start + HEADER.size <= len(stream):
        end = start + max(HEADER.size, stream[start + 2] << 8 | stream[start + 3])
        if end > len(stream):
            break
        messages.append(stream[start:end])
        start = end
    return messages, stream[start:]


def packet_in(port: int, cookie: int, data: bytes) -> bytes:
    by_action, in_port = 1, struct.pack("!HHHBBI4x", 1, 12, _BASIC_CLASS, 0, 4, port)
    head = struct.pack("!IHBBQ", NO_BUFFER, len(data), by_action, 0, cookie)
    return frame(Message.PACKET_IN, 0, head + in_port + bytes(2) + data)


@lru_cache(maxsize=262_144)
def read_flow_mod(body: bytes) -> tuple[SetFlow | DeleteFlow, bytes]:
    """The change, and the bytes of its match and instructions."""
    cookie, _, table, command, idle, hard, priority, _ = FLOW_MOD.unpack_from(body)
    rest = body[FLOW_MOD.size :]
    _, length = struct.unpack_from("!HH", rest)
    key = FlowKey(table, priority, _read_match(rest[4:length]))
    if command == _DELETE_FLOW_STRICTLY:
        return DeleteFlow(key), rest
    if command != _ADD_FLOW or idle or hard:
        raise Unsupported("a flow-mod that modifies, deletes broadly or expires")
    return SetFlow(key, _read_flow(cookie, rest[-(-length // 8) * 8 :])), rest


@lru_cache(maxsize=65_536)
def _read_match(raw: bytes) -> Match:
    return match(**dict(_read_fields(raw)))


@lru_cache(maxsize=65_536)
def _read_flow(cookie: int, instructions: bytes) -> Flow:
    effect: dict[str, Any] = {}
    for kind, body in _items(instructions):
        if kind == _GOTO:
            effect["goto"] = body[0]
        elif kind == _WRITE_METADATA:
            effect["metadata"] = struct.unpack("!4xQQ", body)
        elif kind == _METER:
            effect["meter"] = int.from_bytes(body)
        elif kind == _APPLY_ACTIONS:
            effect["set_destination"], effect["copy_to"] = _rewrite_and_send(body[4:])
        elif kind == _WRITE_ACTIONS:
            effect |= read_actions(body[4:])
        else:
            raise Unsupported(f"instruction {kind}")
    if not effect.keys() <= set(Flow._fields):
        raise Unsupported("an action set that rewrites")
    return Flow(cookie, **effect)


def read_buckets(raw: bytes) -> Group:
    buckets = []
    while raw:
        length, watch = struct.unpack_from("!H2xI", raw)
        destination, (port,) = _rewrite_and_send(raw[16:length])
        buckets.append(Bucket(watch, port, destination))
        raw = raw[length:]
    return tuple(buckets)


def read_actions(raw: bytes) -> Iterator[tuple[str, Any]]:
    """`output`, `group` or the name of a field that is set, each with its value."""
    for kind, body in _items(raw):
        if kind in (_OUTPUT, _GROUP):
            yield "output" if kind == _OUTPUT else "group", int.from_bytes(body[:4])
        elif kind == _SET_FIELD:
            yield next(_read_fields(body))
        else:
            raise Unsupported(f"action {kind}")


def _rewrite_and_send(raw: bytes) -> tuple[str | None, tuple[int, ...]]:
    actions = list(read_actions(raw))
    destination = actions.pop(0)[1] if actions and actions[0][0] == "eth_dst" else None
    if any(name != "output" for name, _ in actions):
        raise Unsupported("actions other than a new destination and outputs")
    return destination, tuple(port for _, port in actions)


def _read_fields(raw: bytes) -> Iterator[tuple[str, Any]]:
    while raw:
        family, number, length = struct.unpack_from("!HBB", raw)
        if family != _BASIC_CLASS or number >> 1 not in _FIELDS:
            raise Unsupported(f"field {number >> 1} of class {family:#x}")
        (name, read), value, raw = _FIELDS[number >> 1], raw[4 : 4 + length], raw[4 + length :]
        masked = number & 1
        yield name, (read(value[: length // 2]), read(value[length // 2 :])) if masked else read(value)


def _items(raw: bytes) -> Iterator[tuple[int, bytes]]:
    """Actions and instructions alike are a type, a length and a body."""
    while raw:
        kind, length = struct.unpack_from("!HH", raw)
        if length < 8:
            raise Unsupported("an action or instruction that is too short")
        yield kind, raw[4:length]
        raw = raw[length:]

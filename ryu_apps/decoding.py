"""What switches send, as the runtime's values. Anything that cannot be read raises `Malformed`.

Ryu's parsers take a hundred times as long for a flow. Sections are those of OpenFlow 1.3.5.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, wraps
from ipaddress import IPv6Address
from typing import Any, TypeVar

from ryu.ofproto import ofproto_v1_3 as ofp

from mild_runtime.network.graph import Features, Port
from mild_runtime.network.rules import METER_IDS, Bucket, Flow, FlowKey, Group, Match, match
from mild_runtime.network.switches import Counts

Read = TypeVar("Read")

_PACKET_IN, _OXM = struct.Struct("!16xQ2xH"), struct.Struct("!II")
# ofp_flow_stats, 7.3.5.2, up to the length of its match.
_FLOW = struct.Struct("!HBx8xHI6xQ16x2xH")
_COUNT = struct.Struct("!H2xII28xQ2xH")
_MATCH_AT = 48
_UNSUPPORTED = 2**64 - 1
_REMEMBERED_BYTES = 160


class Malformed(Exception):
    pass


def _checked(decode: Callable[..., Read]) -> Callable[..., Read]:
    @wraps(decode)
    def checked(*arguments: Any) -> Read:
        try:
            return decode(*arguments)
        except struct.error:
            raise Malformed("a record is cut short") from None

    return checked


def check_hello(message: bytes) -> None:
    for _ in _records(message[ofp.OFP_HEADER_SIZE :], length_at=2):
        pass


def decode_packet_in(message: bytes) -> tuple[int, bytes, int] | None:
    """The port, the frame and the cookie. None if it is cut short or names no port."""
    if len(message) < _PACKET_IN.size:
        return None
    cookie, match_length = _PACKET_IN.unpack_from(message)
    match_start = _PACKET_IN.size - 4
    offset, end = _PACKET_IN.size, min(match_start + match_length, len(message))
    while offset + _OXM.size <= end:
        header, value = _OXM.unpack_from(message, offset)
        if header == ofp.OXM_OF_IN_PORT:
            return value, message[match_start + (match_length + 7 & ~7) + 2 :], cookie
        offset += 4 + (header & 0xFF)
    return None


def decode_port(description: Any) -> Port:
    down = description.config & ofp.OFPPC_PORT_DOWN or description.state & ofp.OFPPS_LINK_DOWN
    return Port(description.name.decode(errors="replace"), up=not down)


@_checked
def decode_flows(body: bytes) -> dict[FlowKey, Flow]:
    """Most switches hold the same keys and effects, which are read once and shared."""
    flows, start = {}, 0
    while start < len(body):
        length, table, priority, timeouts, cookie, match_length = _FLOW.unpack_from(body, start)
        fields, end = start + _MATCH_AT, start + length
        instructions = fields + (match_length + 7 & ~7)
        if match_length < 4 or not instructions <= end <= len(body):
            raise Malformed("a flow's length does not fit its content")
        read_key, read_flow = (_known_key, _known_flow) if length <= _REMEMBERED_BYTES else (_key, _flow)
        key = read_key(table, priority, body[fields + 4 : fields + match_length])
        flows[key] = read_flow(cookie, timeouts != 0, body[instructions:end])
        start = end
    return flows


@_checked
def decode_used_by_others(body: bytes) -> tuple[set[int], set[int]]:
    """The meters and the groups that others' flows use."""
    meters, groups = set(), set()
    for record in _records(body):
        *_, cookie, match_length = _FLOW.unpack_from(record)
        instructions = record[_MATCH_AT + (match_length + 7 & ~7) :]
        for kind, rest in () if Flow(cookie).ours else _typed(instructions):
            if kind == ofp.OFPIT_METER:
                meters.add(int.from_bytes(rest))
            elif kind in (ofp.OFPIT_APPLY_ACTIONS, ofp.OFPIT_WRITE_ACTIONS):
                groups |= {int.from_bytes(each) for sort, each in _typed(rest[4:]) if sort == ofp.OFPAT_GROUP}
    return meters, groups


@_checked
def decode_counts(body: bytes) -> Counts:
    """Of the flows that match on the metadata alone."""
    counts, start = [], 0
    while start < len(body):
        length, seconds, nanoseconds, octets, match_length = _COUNT.unpack_from(body, start)
        if not _MATCH_AT + max(match_length, 8) <= length <= len(body) - start:
            raise Malformed("a flow's length does not fit its content")
        if match_length in (16, 24) and octets != _UNSUPPORTED:
            field, value = struct.unpack_from("!IQ", body, start + _MATCH_AT + 4)
            if field in (ofp.OXM_OF_METADATA, ofp.OXM_OF_METADATA_W):
                counts.append((value, octets, seconds + nanoseconds * 1e-9))
        start += length
    return counts


@_checked
def decode_meters(body: bytes) -> dict[int, int]:
    """The rate of each meter's first band, or 0 if it has none."""
    return dict(struct.unpack_from("!4xI4xI", record.ljust(16, b"\0")) for record in _records(body))


@_checked
def decode_groups(body: bytes) -> dict[int, Group]:
    groups = {}
    for record in _records(body):
        kind, number = struct.unpack_from("!2xBxI", record)
        buckets = [_bucket(each) for each in _records(record[ofp.OFP_GROUP_DESC_STATS_SIZE :])]
        groups[number] = tuple(filter(None, buckets)) if kind == ofp.OFPGT_FF and all(buckets) else ()
    return groups


def decode_features(of_meters: bytes, of_groups: bytes) -> Features:
    """A switch that lacks one refuses the question, and no answer reads as no."""
    most_meters, bands = struct.unpack_from("!II", of_meters.ljust(8, b"\0"))
    return Features(
        meters=most_meters >= METER_IDS[-1] and bool(bands & 1 << ofp.OFPMBT_DROP),
        failover=bool(int.from_bytes(of_groups[:4]) & 1 << ofp.OFPGT_FF),
    )


def describe_error(message: bytes) -> str:
    kind, code = struct.unpack_from("!8xHH", message.ljust(12, b"\xff"))
    if kind == ofp.OFPET_EXPERIMENTER:
        return "it refused a message with a vendor's error"
    return f"it refused a message: {ofp.ofp_error_code_to_str(kind, code)}"


def _records(raw: bytes, length_at: int = 0) -> Iterator[bytes]:
    start = 0
    while start < len(raw):
        length = int.from_bytes(raw[start + length_at : start + length_at + 2])
        if not 4 <= length <= len(raw) - start:
            raise Malformed(f"a record claims a length of {length} bytes")
        yield raw[start : start + length]
        start += length


def _typed(raw: bytes) -> list[tuple[int, bytes]]:
    """Actions and instructions alike are a type, a length and a body."""
    return [(int.from_bytes(record[:2]), record[4:]) for record in _records(raw, length_at=2)]


def _key(table: int, priority: int, fields: bytes) -> FlowKey:
    return FlowKey(table, priority, _match(fields))


def _match(raw: bytes) -> Match:
    fields, start = {}, 0
    while start < len(raw):
        try:
            number, value, mask, length = ofp.oxm_parse(raw, start)
            name, value = ofp.oxm_to_user(number, value, mask)
        except KeyError:  # A vendor's field that Ryu has no name for.
            length = 4 + raw[start + 3]
            name, value = f"field_{raw[start : start + 8].hex()}", raw[start + 8 : start + length]
        except Exception:  # Ryu raises whatever a malformed field leads to.
            raise Malformed("a match has a field that cannot be read") from None
        fields[name] = _spelled_as_ours(value) if name in ("ipv6_src", "ipv6_dst") else value
        start += length
    return match(**fields)


def _spelled_as_ours(value: str | Iterable[str]) -> Any:
    """Ryu and the standard library spell some IPv6 addresses differently."""
    return str(IPv6Address(value)) if isinstance(value, str) else tuple(map(_spelled_as_ours, value))


def _flow(cookie: int, expires: bool, instructions: bytes) -> Flow:
    effect: dict[str, Any] = {}
    for kind, body in _typed(instructions):
        written = _typed(body[4:]) if kind == ofp.OFPIT_WRITE_ACTIONS else []
        if kind == ofp.OFPIT_METER:
            effect["meter"] = int.from_bytes(body)
        elif kind == ofp.OFPIT_WRITE_METADATA:
            effect["metadata"] = struct.unpack("!4xQQ", body)
        elif kind == ofp.OFPIT_GOTO_TABLE:
            (effect["goto"],) = struct.unpack_from("!B", body)
        elif kind == ofp.OFPIT_APPLY_ACTIONS and (done := _rewrite_and_send(body[4:])):
            effect["set_destination"], effect["copy_to"] = done
        elif len(written) == 1 and written[0][0] in (ofp.OFPAT_OUTPUT, ofp.OFPAT_GROUP):
            effect["output" if written[0][0] == ofp.OFPAT_OUTPUT else "group"] = int.from_bytes(
                written[0][1][:4]
            )
        else:
            effect["other"] = True
    return Flow(cookie, expires=expires, **effect)


_known_key, _known_flow = lru_cache(maxsize=32_768)(_key), lru_cache(maxsize=32_768)(_flow)


def _bucket(record: bytes) -> Bucket | None:
    (watched,), done = struct.unpack_from("!4xI", record), _rewrite_and_send(record[ofp.OFP_BUCKET_SIZE :])
    return Bucket(watched, done[1][0], done[0]) if done and len(done[1]) == 1 else None


def _rewrite_and_send(raw: bytes) -> tuple[str | None, tuple[int, ...]] | None:
    """A new destination address, if any, and outputs. None for any other actions."""
    actions, destination = _typed(raw), None
    if actions and actions[0][0] == ofp.OFPAT_SET_FIELD:
        field = actions.pop(0)[1]
        if int.from_bytes(field[:4]) != ofp.OXM_OF_ETH_DST:
            return None
        destination = struct.unpack_from("!4x6s", field)[0].hex(":")
    if any(kind != ofp.OFPAT_OUTPUT for kind, _ in actions):
        return None
    return destination, tuple(int.from_bytes(body[:4]) for _, body in actions)

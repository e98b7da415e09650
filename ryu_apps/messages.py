"""The runtime's values as OpenFlow 1.3 messages.

Packed by hand, since Ryu's message objects cost fifty times as much. Sections are those of version 1.3.5.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ryu.ofproto import ofproto_v1_3 as ofp

from mild_runtime.network.rules import (
    CONTROLLER,
    COOKIE,
    COOKIE_MASK,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    Flow,
    Match,
    SetFlow,
    SetGroup,
    SetMeter,
)

HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
Encoded = tuple[int, bytes]
"""A message's type and body."""
BARRIER: Encoded = (ofp.OFPT_BARRIER_REQUEST, b"")
_HEADERS_ONLY = 128
_MAX_PORTS_A_PROBE = 1000
# 7.3.4.1: a cookie and its mask, a table, a command and a priority; then no buffer, any port and any group.
_FLOW_MOD = struct.Struct("!QQBB4xH16s")
_UNFILTERED = struct.pack("!III4x", ofp.OFP_NO_BUFFER, ofp.OFPP_ANY, ofp.OFPG_ANY)
_FIELD_ORDER = {field.name: place for place, field in enumerate(ofp.oxm_types)}


def framed(batch: Sequence[Encoded], first_xid: int) -> bytes:
    pack, version, most = HEADER.pack, ofp.OFP_VERSION, ofp.MAX_XID
    parts = [
        pack(version, kind, 8 + len(body), xid & most) + body
        for xid, (kind, body) in enumerate(batch, first_xid)
    ]
    return b"".join(parts)


def encode_change(change: Change) -> Encoded:
    if isinstance(change, SetFlow):
        (table, priority, fields), flow = change
        head = _FLOW_MOD.pack(flow.cookie, 0, table, ofp.OFPFC_ADD, priority, _UNFILTERED)
        return ofp.OFPT_FLOW_MOD, head + _match(fields) + _instructions(flow)
    match change:
        case DeleteFlow((table, priority, fields)):
            # The cookie guards a flow that someone else has put in the same place meanwhile.
            head = _FLOW_MOD.pack(COOKIE, COOKIE_MASK, table, ofp.OFPFC_DELETE_STRICT, priority, _UNFILTERED)
            return ofp.OFPT_FLOW_MOD, head + _match(fields)
        case SetMeter(number, rate, exists):
            command, flags = ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD, ofp.OFPMF_KBPS | ofp.OFPMF_STATS
            # No burst size: a small one starves TCP, and the switch's default does not.
            band = _typed(ofp.OFPMBT_DROP, struct.pack("!I8x", rate))
            return ofp.OFPT_METER_MOD, struct.pack("!HHI", command, flags, number) + band
        case DeleteMeter(number):
            return ofp.OFPT_METER_MOD, struct.pack("!H2xI", ofp.OFPMC_DELETE, number)
        case SetGroup(number, buckets, exists):
            body = struct.pack("!HBxI", ofp.OFPGC_MODIFY if exists else ofp.OFPGC_ADD, ofp.OFPGT_FF, number)
            for watch, output, destination in buckets:
                actions = _actions(destination, [output])
                body += (
                    struct.pack("!H2xII4x", ofp.OFP_BUCKET_SIZE + len(actions), watch, ofp.OFPG_ANY) + actions
                )
            return ofp.OFPT_GROUP_MOD, body
        case DeleteGroup(number):
            return ofp.OFPT_GROUP_MOD, struct.pack("!HBxI", ofp.OFPGC_DELETE, ofp.OFPGT_FF, number)
    raise TypeError(change)


def delete_our_flows() -> Encoded:
    head = _FLOW_MOD.pack(COOKIE, COOKIE_MASK, ofp.OFPTT_ALL, ofp.OFPFC_DELETE, 0, _UNFILTERED)
    return ofp.OFPT_FLOW_MOD, head + _match(())


def dump_request(dump: int, body: bytes = b"") -> Encoded:
    return ofp.OFPT_MULTIPART_REQUEST, struct.pack("!H6x", dump) + body


def flows_request(table: int = ofp.OFPTT_ALL, cookie: int = 0, mask: int = 0) -> Encoded:
    asked = struct.pack(
        ofp.OFP_FLOW_STATS_REQUEST_0_PACK_STR, table, ofp.OFPP_ANY, ofp.OFPG_ANY, cookie, mask
    )
    return dump_request(ofp.OFPMP_FLOW, asked + _match(()))


def probes_out(frame: bytes, sources: Mapping[int, bytes]) -> list[Encoded]:
    ports = tuple(sources.items())
    chunks = (ports[start : start + _MAX_PORTS_A_PROBE] for start in range(0, len(ports), _MAX_PORTS_A_PROBE))
    return [(ofp.OFPT_PACKET_OUT, _packet_out_head(chunk) + frame) for chunk in chunks]


def _packet_out_head(sources: Iterable[tuple[int, bytes]]) -> bytes:
    actions = b"".join([_set_address(ofp.OXM_OF_ETH_SRC, source) + _output(port) for port, source in sources])
    return struct.pack(ofp.OFP_PACKET_OUT_PACK_STR, ofp.OFP_NO_BUFFER, CONTROLLER, len(actions)) + actions


@lru_cache(maxsize=16_384)
def _match(fields: Match) -> bytes:
    """In the specification's order, where a field follows those that it depends on."""
    raw = b"".join([_field(*each) for each in sorted(fields, key=lambda each: _FIELD_ORDER[each[0]])])
    return _typed(ofp.OFPMT_OXM, raw) + bytes(-(4 + len(raw)) % 8)


@lru_cache(maxsize=16_384)
def _field(name: str, value: object) -> bytes:
    raw = bytearray()
    ofp.oxm_serialize(*ofp.oxm_from_user(name, value), raw, 0)
    return bytes(raw)


@lru_cache(maxsize=16_384)
def _instructions(flow: Flow) -> bytes:
    raw = b"" if flow.meter is None else _typed(ofp.OFPIT_METER, flow.meter.to_bytes(4))
    if applied := _actions(flow.set_destination, flow.copy_to):
        raw += _typed(ofp.OFPIT_APPLY_ACTIONS, bytes(4) + applied)
    if flow.output:
        raw += _typed(ofp.OFPIT_WRITE_ACTIONS, bytes(4) + _output(flow.output))
    if flow.group:
        raw += _typed(ofp.OFPIT_WRITE_ACTIONS, bytes(4) + _typed(ofp.OFPAT_GROUP, flow.group.to_bytes(4)))
    if flow.metadata:
        raw += _typed(ofp.OFPIT_WRITE_METADATA, struct.pack("!4xQQ", *flow.metadata))
    if flow.goto is not None:
        raw += _typed(ofp.OFPIT_GOTO_TABLE, struct.pack("!B3x", flow.goto))
    return raw


def _actions(destination: str | None, ports: Iterable[int]) -> bytes:
    address = bytes.fromhex(destination.replace(":", "")) if destination else b""
    return (address and _set_address(ofp.OXM_OF_ETH_DST, address)) + b"".join(map(_output, ports))


def _set_address(field: int, address: bytes) -> bytes:
    return struct.pack("!HHI6s2x", ofp.OFPAT_SET_FIELD, 16, field, address)


@lru_cache(maxsize=4096)
def _output(port: int) -> bytes:
    return _typed(ofp.OFPAT_OUTPUT, struct.pack("!IH6x", port, _HEADERS_ONLY if port == CONTROLLER else 0))


def _typed(kind: int, body: bytes) -> bytes:
    return struct.pack("!HH", kind, 4 + len(body)) + body

"""OpenFlow 1.3 messages to and from the runtime's values."""

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import IPv6Address
from typing import Any

from ryu.ofproto import ofproto_v1_3 as ofp
from ryu.ofproto import ofproto_v1_3_parser as parser

from mild_runtime.network.graph import Port
from mild_runtime.network.rules import (
    CONTROLLER,
    COOKIE,
    COOKIE_MASK,
    Bucket,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    Flow,
    FlowKey,
    Group,
    SetFlow,
    SetGroup,
    SetMeter,
    match,
)
from mild_runtime.network.switches import FlowCount

_HEADERS_ONLY = 128
_PORT_STATS_REQUEST = struct.pack("!HH4xI4x", ofp.OFPMP_PORT_STATS, 0, ofp.OFPP_ANY)
_PACKET_IN, _OXM = struct.Struct("!16xQ2xH"), struct.Struct("!II")
_MAX_PORTS_A_PROBE = 1000
Encoded = tuple[int, bytes]
"""A message's type and body. The connection adds the header."""


def encode(message: Any) -> Encoded:
    message.serialize()
    return message.msg_type, bytes(message.buf[ofp.OFP_HEADER_SIZE :])


def encode_change(datapath: Any, change: Change) -> Encoded:
    match change:
        case SetFlow(key, flow):
            return encode(_flow_mod(datapath, key, cookie=flow.cookie, instructions=_instructions(flow)))
        case DeleteFlow(key):
            # The cookie guards a flow that someone else has put in the same place meanwhile.
            only_ours = {"cookie": COOKIE, "cookie_mask": COOKIE_MASK}
            anywhere = {"out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
            return encode(_flow_mod(datapath, key, command=ofp.OFPFC_DELETE_STRICT, **only_ours, **anywhere))
        case SetMeter(number, rate, exists):
            # No burst size: a small one starves TCP, and the switch's default does not.
            command, bands = ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD, [parser.OFPMeterBandDrop(rate)]
            return encode(
                parser.OFPMeterMod(datapath, command, ofp.OFPMF_KBPS | ofp.OFPMF_STATS, number, bands)
            )
        case DeleteMeter(number):
            return encode(parser.OFPMeterMod(datapath, ofp.OFPMC_DELETE, 0, number))
        case SetGroup(number, buckets, exists):
            listed = [
                parser.OFPBucket(watch_port=each.watch, actions=_actions(each.set_destination, [each.output]))
                for each in buckets
            ]
            command = ofp.OFPGC_MODIFY if exists else ofp.OFPGC_ADD
            return encode(parser.OFPGroupMod(datapath, command, ofp.OFPGT_FF, number, listed))
        case DeleteGroup(number):
            return encode(parser.OFPGroupMod(datapath, ofp.OFPGC_DELETE, ofp.OFPGT_FF, number))


def port_stats_request() -> Encoded:
    return ofp.OFPT_MULTIPART_REQUEST, _PORT_STATS_REQUEST


def probes_out(frame: bytes, sources: Mapping[int, bytes]) -> list[Encoded]:
    ports = tuple(sources.items())
    chunks = (ports[start : start + _MAX_PORTS_A_PROBE] for start in range(0, len(ports), _MAX_PORTS_A_PROBE))
    return [(ofp.OFPT_PACKET_OUT, _packet_out_head(chunk) + frame) for chunk in chunks]


@lru_cache(maxsize=4096)
def _packet_out_head(sources: tuple[tuple[int, bytes], ...]) -> bytes:
    """Packed by hand: Ryu's action objects cost a millisecond for a switch of 48 ports."""
    actions = b"".join(
        struct.pack("!HHI6s2x", ofp.OFPAT_SET_FIELD, 16, ofp.OXM_OF_ETH_SRC, source)
        + struct.pack(ofp.OFP_ACTION_OUTPUT_PACK_STR, ofp.OFPAT_OUTPUT, 16, port, _HEADERS_ONLY)
        for port, source in sources
    )
    return (
        struct.pack(ofp.OFP_PACKET_OUT_PACK_STR, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, len(actions))
        + actions
    )


def decode_packet_in(message: bytes) -> tuple[int, bytes, int] | None:
    """The port, the frame and the cookie, without the cost of Ryu's parser. None if malformed."""
    if len(message) < _PACKET_IN.size:
        return None
    cookie, match_length = _PACKET_IN.unpack_from(message)
    match_start = _PACKET_IN.size - 4
    offset, end = _PACKET_IN.size, min(match_start + match_length, len(message))
    while offset + _OXM.size <= end:
        header, value = _OXM.unpack_from(message, offset)
        if header == ofp.OXM_OF_IN_PORT:
            return value, bytes(message[match_start + (match_length + 7) // 8 * 8 + 2 :]), cookie
        offset += 4 + (header & 0xFF)
    return None


def decode_port(description: Any) -> Port:
    down = description.config & ofp.OFPPC_PORT_DOWN or description.state & ofp.OFPPS_LINK_DOWN
    return Port(description.name.decode(errors="replace"), up=not down)


def decode_flows(stats: Iterable[Any]) -> dict[FlowKey, Flow]:
    return {
        FlowKey(
            each.table_id, each.priority, match(**{k: _field(k, v) for k, v in each.match.items()})
        ): _flow(each)
        for each in stats
    }


def decode_counts(stats: Iterable[Any]) -> list[FlowCount]:
    counts = []
    for each in stats:
        if (metadata := each.match.get("metadata")) is not None and each.byte_count != 2**64 - 1:
            value = metadata[0] if isinstance(metadata, tuple) else metadata
            counts.append(FlowCount(value, each.byte_count, each.duration_sec + each.duration_nsec * 1e-9))
    return counts


def decode_meters(configs: Iterable[Any]) -> dict[int, int]:
    return {each.meter_id: each.bands[0].rate if each.bands else 0 for each in configs}


def decode_groups(descriptions: Iterable[Any]) -> dict[int, Group]:
    groups = {}
    for each in descriptions:
        read = [(bucket.watch_port, _read_actions(bucket.actions)) for bucket in each.buckets]
        buckets = [Bucket(watch, done[1][0], done[0]) for watch, done in read if done and len(done[1]) == 1]
        groups[each.group_id] = (
            tuple(buckets) if each.type == ofp.OFPGT_FF and len(buckets) == len(read) else ()
        )
    return groups


def describe_error(error: Any) -> str:
    if error.type == ofp.OFPET_EXPERIMENTER:
        return "it refused a message with a vendor's error"
    return f"it refused a message: {ofp.ofp_error_code_to_str(error.type, error.code)}"


def _flow_mod(datapath: Any, key: FlowKey, **fields: Any) -> Any:
    fitting = parser.OFPMatch(**dict(key.match))
    return parser.OFPFlowMod(datapath, table_id=key.table, priority=key.priority, match=fitting, **fields)


def _instructions(flow: Flow) -> list[Any]:
    instructions = []
    if flow.meter is not None:
        instructions.append(parser.OFPInstructionMeter(flow.meter))
    for kind, actions in (
        (ofp.OFPIT_APPLY_ACTIONS, _actions(flow.set_destination, flow.copy_to)),
        (ofp.OFPIT_WRITE_ACTIONS, _actions(None, [flow.output] if flow.output else [])),
        (ofp.OFPIT_WRITE_ACTIONS, [parser.OFPActionGroup(flow.group)] if flow.group else []),
    ):
        if actions:
            instructions.append(parser.OFPInstructionActions(kind, actions))
    if flow.metadata:
        instructions.append(parser.OFPInstructionWriteMetadata(*flow.metadata))
    if flow.goto is not None:
        instructions.append(parser.OFPInstructionGotoTable(flow.goto))
    return instructions


def _actions(destination: str | None, ports: Iterable[int]) -> list[Any]:
    rewrite = [parser.OFPActionSetField(eth_dst=destination)] if destination else []
    return rewrite + [
        parser.OFPActionOutput(port, _HEADERS_ONLY if port == CONTROLLER else 0) for port in ports
    ]


def _read_actions(actions: list[Any]) -> tuple[str | None, tuple[int, ...]] | None:
    """The inverse of `_actions`, or None for anything else."""
    destination = None
    if actions and isinstance(actions[0], parser.OFPActionSetField) and actions[0].key == "eth_dst":
        destination, actions = actions[0].value, actions[1:]
    if not all(isinstance(action, parser.OFPActionOutput) for action in actions):
        return None
    return destination, tuple(action.port for action in actions)


def _flow(stats: Any) -> Flow:
    effect: dict[str, Any] = {"expires": bool(stats.idle_timeout or stats.hard_timeout)}
    for instruction in stats.instructions:
        actions = getattr(instruction, "actions", [])
        done = _read_actions(actions)
        writes_one = instruction.type == ofp.OFPIT_WRITE_ACTIONS and len(actions) == 1
        if instruction.type == ofp.OFPIT_METER:
            effect["meter"] = instruction.meter_id
        elif instruction.type == ofp.OFPIT_WRITE_METADATA:
            effect["metadata"] = (instruction.metadata, instruction.metadata_mask)
        elif instruction.type == ofp.OFPIT_GOTO_TABLE:
            effect["goto"] = instruction.table_id
        elif instruction.type == ofp.OFPIT_APPLY_ACTIONS and done:
            effect["set_destination"], effect["copy_to"] = done
        elif writes_one and isinstance(actions[0], parser.OFPActionOutput):
            effect["output"] = actions[0].port
        elif writes_one and isinstance(actions[0], parser.OFPActionGroup):
            effect["group"] = actions[0].group_id
        else:
            effect["other"] = True
    return Flow(stats.cookie, **effect)


def _field(name: str, value: Any) -> Any:
    """Ryu and the standard library spell some IPv6 addresses differently."""
    if name not in ("ipv6_src", "ipv6_dst"):
        return value
    return (
        tuple(str(IPv6Address(part)) for part in value)
        if isinstance(value, tuple)
        else str(IPv6Address(value))
    )

"""One simulated switch's OpenFlow connection to a real controller."""

import asyncio
import struct
from collections.abc import Callable, Iterator

from mild_lab.sim import openflow as of
from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.openflow import Dump, Message, Unsupported
from mild_lab.sim.switches import port_stats
from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import (
    CONTROLLER,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    FlowKey,
    SetFlow,
    SetGroup,
    SetMeter,
    Table,
)
from mild_runtime.network.trace import Packet, departures

_ADD_FLOW, _DELETE_FLOW_STRICTLY, _DELETE = 0, 4, 2
_BAD_REQUEST, _BAD_TYPE = 1, 1
_DROP_BAND, _KBPS = 1, 1
_RECORDS_BYTES = 60_000
_ERROR_BYTES = 64


class TcpSwitch:
    """`age` gives the network's age and the part of its second that is still to come."""

    def __init__(
        self,
        network: Dataplane,
        dpid: int,
        age: Callable[[], tuple[float, float]],
        send: Callable[[Endpoint, bytes], None],
    ) -> None:
        self._network = network
        self._dpid = dpid
        self._age = age
        self._send = send
        self._tables = network.tables[dpid]
        self._writer: asyncio.StreamWriter | None = None
        # A dump gives each rule back in the bytes that it came in.
        self._flow_bytes: dict[FlowKey, bytes] = {}
        self._group_bytes: dict[int, bytes] = {}
        self._meter_bytes: dict[int, bytes] = {}

    async def serve(self, host: str, port: int) -> None:
        """Until the controller hangs up."""
        reader, writer = await asyncio.open_connection(host, port)
        self._writer = writer
        try:
            writer.write(of.frame(Message.HELLO, 0))
            while True:
                header = await reader.readexactly(of.HEADER.size)
                length = of.HEADER.unpack(header)[2]
                writer.write(self.answer(header + await reader.readexactly(length - of.HEADER.size)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            self._writer = None
            writer.close()

    def receive(self, port: int, packet: Packet, frame: bytes) -> None:
        """A single frame, of which only the controller's copy matters."""
        for copy in departures(self._tables, Endpoint(self._dpid, port), packet):
            if copy.port.port == CONTROLLER:
                self._report(port, copy.flows[-1][1].cookie, frame)

    def answer(self, message: bytes) -> bytes:
        _, kind, _, xid = of.HEADER.unpack_from(message)
        try:
            replies = list(self._replies(kind, message[of.HEADER.size :]))
        except (Unsupported, struct.error, ValueError):
            replies = [(Message.ERROR, struct.pack("!HH", _BAD_REQUEST, _BAD_TYPE) + message[:_ERROR_BYTES])]
        return b"".join(of.frame(reply, xid, body) for reply, body in replies)

    def _replies(self, kind: int, body: bytes) -> Iterator[tuple[Message, bytes]]:
        match kind:
            case Message.HELLO | Message.SET_CONFIG | Message.ECHO_REPLY:
                pass
            case Message.ECHO_REQUEST:
                yield Message.ECHO_REPLY, body
            case Message.BARRIER_REQUEST:
                yield Message.BARRIER_REPLY, b""
            case Message.FEATURES_REQUEST:
                yield Message.FEATURES_REPLY, struct.pack("!Q4xB11x", self._dpid, len(Table))
            case Message.MULTIPART_REQUEST:
                dump, part = of.MULTIPART.unpack_from(body)[0], b""
                for record in self._dump(dump, body[of.MULTIPART.size :]):
                    if len(part) + len(record) > _RECORDS_BYTES:
                        yield Message.MULTIPART_REPLY, of.MULTIPART.pack(dump, True) + part
                        part = b""
                    part += record
                yield Message.MULTIPART_REPLY, of.MULTIPART.pack(dump, False) + part
            case Message.PACKET_OUT:
                self._packet_out(body)
            case _:
                self._network.apply(self._dpid, self._change(kind, body), self._age()[0])

    def _change(self, kind: int, body: bytes) -> Change:
        if kind == Message.FLOW_MOD:
            cookie, _, table, command, idle, hard, priority, _ = of.FLOW_MOD.unpack_from(body)
            fields, instructions = of.read_match(body[of.FLOW_MOD.size :])
            key = FlowKey(table, priority, fields)
            if command == _DELETE_FLOW_STRICTLY:
                return DeleteFlow(key)
            if command == _ADD_FLOW and not idle and not hard:
                change = SetFlow(key, of.read_flow(cookie, instructions))
                self._flow_bytes[key] = body[of.FLOW_MOD.size :]
                return change
        elif kind == Message.METER_MOD:
            command, number = struct.unpack_from("!H2xI", body)
            if command == _DELETE:
                return DeleteMeter(number)
            self._meter_bytes[number] = body[2:]
            return SetMeter(number, struct.unpack_from("!12xI", body)[0], exists=bool(command))
        elif kind == Message.GROUP_MOD:
            command, sort, number = struct.unpack_from("!HBxI", body)
            if command == _DELETE:
                return DeleteGroup(number)
            if sort == of.FAST_FAILOVER:
                self._group_bytes[number] = body[2:]
                return SetGroup(number, of.read_buckets(body[8:]), exists=bool(command))
        raise Unsupported(f"message {kind}")

    def _dump(self, dump: int, request: bytes) -> list[bytes]:
        def sized(records: Iterator[bytes]) -> list[bytes]:
            return [(2 + len(record)).to_bytes(2) + record for record in records]

        match dump:
            case Dump.PORTS:
                return [
                    of.PORT.pack(end.port, end.port.to_bytes(6), f"eth{end.port}".encode(), 0, 0)
                    for end in self._network.ports[self._dpid]
                ]
            case Dump.PORT_STATS:
                return port_stats(self._network, self._dpid, *self._age())
            case Dump.FLOWS:
                return list(self._flow_stats(*of.FLOW_STATS_REQUEST.unpack_from(request)))
            case Dump.METER_FEATURES:
                return [struct.pack("!IIIB3x", 0xFFFF, 1 << _DROP_BAND, _KBPS, 1)]
            case Dump.GROUP_FEATURES:
                return [struct.pack("!I36x", 1 << of.FAST_FAILOVER)]
            case Dump.METERS:
                return sized(self._meter_bytes[number] for number in self._tables.meters)
            case Dump.GROUPS:
                return sized(self._group_bytes[number] for number in self._tables.groups)
        raise Unsupported(f"dump {dump}")

    def _flow_stats(self, table: int, cookie: int, mask: int) -> Iterator[bytes]:
        age, to_go = self._age()
        for key, flow in self._tables.flows.items():
            if table in (of.ALL_TABLES, key.table) and not (flow.cookie ^ cookie) & mask:
                (born, tally), rest = self._network.flow_counters[self._dpid][key], self._flow_bytes[key]
                lifetime = divmod(int((age - born) * 1e9), 10**9)
                head = (of.FLOW_STATS.size + len(rest), key.table, *lifetime, key.priority, flow.cookie)
                yield of.FLOW_STATS.pack(*head, 0, tally.bytes(to_go)) + rest

    def _packet_out(self, body: bytes) -> None:
        end = 16 + struct.unpack_from("!8xH", body)[0]
        frame = body[end:]
        for name, value in of.read_actions(body[16:end]):
            if name == "eth_src":
                frame = frame[:6] + bytes.fromhex(value.replace(":", "")) + frame[12:]
            elif name != "output":
                raise Unsupported(f"{name} in a packet-out")
            elif value == CONTROLLER:
                self._report(CONTROLLER, 2**64 - 1, frame)
            else:
                self._send(Endpoint(self._dpid, value), frame)

    def _report(self, port: int, cookie: int, frame: bytes) -> None:
        if self._writer:
            self._writer.write(of.packet_in(port, cookie, frame))

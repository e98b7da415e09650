"""One simulated switch's OpenFlow connection to a real controller."""

import asyncio
import struct
from collections.abc import Callable, Iterator

from mild_lab.sim import openflow as of
from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.openflow import Dump, Message, Unsupported
from mild_lab.sim.switches import port_stats
from mild_runtime.network.base_rules import PROBE_FLOW, PROBE_KEY
from mild_runtime.network.description import Endpoint
from mild_runtime.network.frames import PROBE_DESTINATION
from mild_runtime.network.rules import (
    CONTROLLER,
    Change,
    DeleteGroup,
    DeleteMeter,
    FlowKey,
    SetGroup,
    SetMeter,
    Table,
)
from mild_runtime.network.trace import Packet, departures

_CHANGES = frozenset((Message.FLOW_MOD, Message.METER_MOD, Message.GROUP_MOD))
_DELETE = 2
_BAD_REQUEST, _BAD_TYPE = 1, 1
_DROP_BAND, _KBPS = 1, 1
_RECORDS_BYTES = 60_000
_ERROR_BYTES = 64
_READ_BYTES = 65_536


class TcpSwitch:
    """`age` gives the network's age and the part of its second that is still to come."""

    def __init__(
        self,
        network: Dataplane,
        dpid: int,
        age: Callable[[], tuple[float, float]],
        send: Callable[[Endpoint, bytes], None],
    ) -> None:
        self.polls = 0
        """How often its port counters have been asked for."""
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
            unread = b""
            while received := await reader.read(_READ_BYTES):
                messages, unread = of.split(unread + received)
                writer.write(b"".join(map(self.answer, messages)))
        except ConnectionError:
            return
        finally:
            self._writer = None
            writer.close()

    def receive(self, port: int, packet: Packet, frame: bytes) -> None:
        """A single frame, of which only the controller's copy matters."""
        if (
            packet["eth_dst"] == PROBE_DESTINATION
            and (caught := self._tables.flows.get(PROBE_KEY)) == PROBE_FLOW
        ):
            self._report(port, caught.cookie, frame)  # Nothing outranks it, so the walk can be spared.
            return
        for copy in departures(self._tables, Endpoint(self._dpid, port), packet):
            if copy.port.port == CONTROLLER:
                self._report(port, copy.flows[-1][1].cookie, frame)

    def announce(self, port: int) -> None:
        """Says that a port has lost or found its carrier."""
        if self._writer:
            modified = struct.pack("!B7x", 2)
            self._writer.write(of.frame(Message.PORT_STATUS, 0, modified + self._describe(port)))

    def answer(self, message: bytes) -> bytes:
        _, kind, _, xid = of.HEADER.unpack_from(message)
        try:
            if kind in _CHANGES:
                change = self._change(kind, message[of.HEADER.size :])
                self._network.apply(self._dpid, change, self._age()[0])
                return b""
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
                raise Unsupported(f"message {kind}")

    def _change(self, kind: int, body: bytes) -> Change:
        if kind == Message.FLOW_MOD:
            change, rest = of.read_flow_mod(body)
            self._flow_bytes[change.key] = rest
            return change
        if kind == Message.METER_MOD:
            command, number = struct.unpack_from("!H2xI", body)
            if command == _DELETE:
                return DeleteMeter(number)
            self._meter_bytes[number] = body[2:]
            return SetMeter(number, struct.unpack_from("!12xI", body)[0], exists=bool(command))
        if kind == Message.GROUP_MOD:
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
                return [self._describe(end.port) for end in self._network.ports[self._dpid]]
            case Dump.PORT_STATS:
                self.polls += 1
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

    def _describe(self, port: int) -> bytes:
        no_carrier = (self._dpid, port) in self._network.down
        return of.PORT.pack(port, port.to_bytes(6), f"eth{port}".encode(), 0, no_carrier)

    def _flow_stats(self, table: int, cookie: int, mask: int) -> Iterator[bytes]:
        age, to_go = self._age()
        flows = self._tables.flows
        for key in flows if table == of.ALL_TABLES else [key for key in flows if key.table == table]:
            if not ((flow := flows[key]).cookie ^ cookie) & mask:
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

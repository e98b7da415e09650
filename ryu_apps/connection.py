"""A switch's socket as Ryu sees it: whole, expected messages only, and none of those that are ours alone.

Ryu reads a message in two system calls, and several of its parsers never return from a record of length 0.
"""

import logging
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import eventlet
from eventlet.hubs import trampoline
from eventlet.semaphore import Semaphore
from ryu.controller import controller
from ryu.ofproto import ofproto_parser, ofproto_v1_3_parser
from ryu.ofproto import ofproto_v1_3 as ofp

from mild_runtime.network.frames import is_probe
from mild_runtime.network.graph import MAX_PORTS_A_SWITCH
from mild_runtime.network.rules import COOKIE, COOKIE_MASK
from ryu_apps.decoding import Malformed, check_hello, decode_packet_in
from ryu_apps.messages import HEADER

LOG = logging.getLogger(__name__)

PACKET_INS_A_PORT, PACKET_IN_BURST = 200, 5000
UNASKED_A_SECOND, UNASKED_BURST = 500, 5000
# As shares of one unasked message.
_OWN_PACKET, _FOR_RYU, _PACKET_BYTE, _OTHER_BYTE = 0.01, 0.1, 1 / 20_000, 1 / 2000
_READ_BYTES = 32_768
_MESSAGES_A_TURN = 16
_MAX_AWAITED, _MAX_POSTED = 4096, 500
_MAX_PORTS = MAX_PORTS_A_SWITCH + 1  # With LOCAL.
_TOO_MANY_PORTS = f"it has over {MAX_PORTS_A_SWITCH} ports"
_NEWEST_VERSION = 6
_REPLY_TO = {
    ofp.OFPT_FEATURES_REQUEST: ofp.OFPT_FEATURES_REPLY,
    ofp.OFPT_MULTIPART_REQUEST: ofp.OFPT_MULTIPART_REPLY,
    ofp.OFPT_QUEUE_GET_CONFIG_REQUEST: ofp.OFPT_QUEUE_GET_CONFIG_REPLY,
}
# All else that a switch may send. Ryu would also parse the messages that only a controller sends.
_SAFE_UNASKED = frozenset(
    (
        ofp.OFPT_HELLO,
        ofp.OFPT_ERROR,
        ofp.OFPT_ECHO_REQUEST,
        ofp.OFPT_ECHO_REPLY,
        ofp.OFPT_EXPERIMENTER,
        ofp.OFPT_GET_CONFIG_REPLY,
        ofp.OFPT_FLOW_REMOVED,
        ofp.OFPT_PORT_STATUS,
        ofp.OFPT_BARRIER_REPLY,
        ofp.OFPT_ROLE_REPLY,
        ofp.OFPT_GET_ASYNC_REPLY,
    )
)
_PORT_LIST = ofp.OFPMP_PORT_DESC.to_bytes(2)


def guard_connections(others_want_packets: Callable[[], bool]) -> None:
    """Before Ryu begins to listen."""
    serve = controller.datapath_connection_factory
    controller.datapath_connection_factory = lambda peer, address: serve(
        Connection(peer, address, others_want_packets), address
    )
    ofproto_parser.register_msg_parser(ofp.OFP_VERSION)(_parse)
    controller.Datapath.serve = _counting_from_zero(controller.Datapath.serve)


def _counting_from_zero(serve: Callable[[Any], None]) -> Callable[[Any], None]:
    """Mininet checks for a controller with telnet, and dies if the greeting's random xid is not UTF-8."""

    def serve_from_zero(datapath: Any) -> None:
        datapath.xid = 0
        serve(datapath)

    return serve_from_zero


def _parse(datapath: Any, version: int, kind: int, *rest: Any) -> Any:
    """Ryu would log a traceback and every byte of each message that it cannot read."""
    if len(getattr(datapath, "ports", None) or ()) > _MAX_PORTS:
        return datapath.socket.hang_up(_TOO_MANY_PORTS)
    try:
        return ofproto_v1_3_parser.msg_parser(datapath, version, kind, *rest)
    except Exception:  # Its parsers raise whatever a malformed field leads to.
        return datapath.socket.complain("it sends messages that cannot be read; they are dropped")


class _Allowance:
    """A token bucket that may be overdrawn."""

    def __init__(self, rate: float = PACKET_INS_A_PORT, burst: float = PACKET_IN_BURST) -> None:
        self.left = self._burst = burst
        self._rate = rate
        self._filled_at = time.monotonic()

    def refill(self) -> float:
        now = time.monotonic()
        self.left = min(self._burst, self.left + (now - self._filled_at) * self._rate)
        self._filled_at = now
        return self.left


class Connection:
    def __init__(self, peer: Any, address: object, others_want_packets: Callable[[], bool]) -> None:
        self.take_reply: Callable[[int, int, bytes], bool] = lambda *_: False
        """Given a type, an xid and the message, says whether it answers a request of ours."""
        self.take_packet: Callable[[int, bytes, int], bool] | None = None
        """Given a port, a frame and a cookie, says whether the packet is ours alone."""
        self._peer = peer
        self._address = address
        self._others_want_packets = others_want_packets
        self._outbox: list[bytes] = []
        self._writing = Semaphore()
        self._unread = b""
        self._for_ryu: list[bytes] = []
        self._awaited: dict[int, tuple[int, bytes]] = {}
        """By xid, the type and the kind of dump that Ryu or another app has asked for."""
        self._ports_listed = 0
        self._unasked = _Allowance(UNASKED_A_SECOND, UNASKED_BURST)
        self._of_ports: dict[tuple[int, bool], _Allowance] = defaultdict(_Allowance)
        self._complaints: set[str] = set()
        self._open = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._peer, name)

    def sendall(self, data: bytes) -> None:
        start = 0
        while start + HEADER.size <= len(data):
            _, kind, length, xid = HEADER.unpack_from(data, start)
            if kind in _REPLY_TO:
                dump = bytes(data[start + 8 : start + 10]) if kind == ofp.OFPT_MULTIPART_REQUEST else b""
                self._awaited[xid] = (_REPLY_TO[kind], dump)
                if len(self._awaited) > _MAX_AWAITED:
                    del self._awaited[next(iter(self._awaited))]
            start += max(length, HEADER.size)
        with self._writing:
            self._peer.sendall(data)

    def post(self, data: bytes) -> bool:
        """Sends messages of ours, and never waits as Ryu's queue of 16 would. False if the peer lags."""
        if not self._open or len(self._outbox) >= _MAX_POSTED:
            return False
        if not self._outbox:
            eventlet.spawn_n(self._flush)
        self._outbox.append(data)
        return True

    def _flush(self) -> None:
        with self._writing:
            posted, self._outbox = self._outbox, []
            try:
                self._peer.sendall(b"".join(posted))
            except TimeoutError:
                self.hang_up("it has stopped reading")
            except (OSError, EOFError) as error:
                LOG.debug("cannot write to %s: %s", self._address, error)  # The reader finds out too.

    def recv(self, _size: int) -> bytes:
        """Ryu takes more than it asked for. Each turn lets the other switches and the timers run."""
        if self._for_ryu:
            eventlet.sleep(0)
        while self._open and not self._for_ryu:
            if self._unasked.left < 0 and (debt := -self._unasked.refill()) > 0:
                self.complain("it floods us with messages, and is read more slowly")
                eventlet.sleep(debt / UNASKED_A_SECOND)
            trampoline(self._peer, read=True)
            if not (received := self._peer.recv(_READ_BYTES)):
                return b""
            try:
                self._for_ryu = list(self._sort(self._unread + received))
            except Malformed as error:
                self.hang_up(str(error))
        turn, self._for_ryu = self._for_ryu[:_MESSAGES_A_TURN], self._for_ryu[_MESSAGES_A_TURN:]
        return b"".join(turn) if self._open else b""

    def shutdown(self, _how: int) -> None:
        """Ryu closes only its own half, and would wait for ever for a frozen switch to close the other."""
        self._open = False
        self._peer.shutdown(socket.SHUT_RDWR)

    def hang_up(self, reason: str) -> None:
        if self._open:
            LOG.warning("closing the OpenFlow connection from %s: %s", self._address, reason)
            with suppress(OSError):
                self.shutdown(socket.SHUT_RDWR)

    def complain(self, complaint: str) -> None:
        if complaint not in self._complaints:
            self._complaints.add(complaint)
            LOG.warning("the OpenFlow connection from %s: %s", self._address, complaint)

    def _sort(self, data: bytes) -> Iterator[bytes]:
        """Gives the messages that are Ryu's."""
        start, size = 0, len(data)
        while start + HEADER.size <= size:
            version, kind, length, xid = HEADER.unpack_from(data, start)
            if version != ofp.OFP_VERSION and (kind != ofp.OFPT_HELLO or not 0 < version <= _NEWEST_VERSION):
                raise Malformed("it does not speak OpenFlow 1.3, or has lost its place in the stream")
            if length < HEADER.size:
                raise Malformed(f"it sent a message of {length} bytes, which is less than a header")
            if start + length > size:
                break
            message = data[start : start + length]
            start += length
            if kind == ofp.OFPT_PACKET_IN:
                shared = not self._is_our_packet(message) and self._others_want_packets()
                self._unasked.left -= (_FOR_RYU if shared else _OWN_PACKET) + length * _PACKET_BYTE
                if shared:
                    yield message
            elif not self.take_reply(kind, xid, message) and self._is_expected(kind, xid, message):
                yield message
        self._unread = data[start:]

    def _is_our_packet(self, message: bytes) -> bool:
        if not (packet := decode_packet_in(message)):
            return True
        port, frame, cookie = packet
        if not self.take_packet:
            return cookie & COOKIE_MASK == COOKIE
        if len(self._of_ports) > 2 * _MAX_PORTS + 2:
            self._of_ports.clear()
        # Probes are counted apart, since a storm must not hide the loop that feeds it.
        allowance = self._of_ports[port, is_probe(frame)]
        if allowance.left >= 1 or allowance.refill() >= 1:
            allowance.left -= 1
            return self.take_packet(port, frame, cookie)
        self.complain(f"it reports over {PACKET_INS_A_PORT} packets a second of one port; the rest go unread")
        return cookie & COOKIE_MASK == COOKIE

    def _is_expected(self, kind: int, xid: int, message: bytes) -> bool:
        if kind == ofp.OFPT_HELLO:
            check_hello(message)
        dump = message[8:10] if kind == ofp.OFPT_MULTIPART_REPLY else b""
        if self._awaited.get(xid) != (kind, dump):
            self._unasked.left -= 1 + len(message) * _OTHER_BYTE
            return kind in _SAFE_UNASKED
        self._unasked.left -= _FOR_RYU
        if dump == _PORT_LIST:
            self._ports_listed += len(message) // ofp.OFP_PORT_SIZE
            if self._ports_listed > _MAX_PORTS:
                raise Malformed(_TOO_MANY_PORTS)
        if not (dump and len(message) > 11 and message[11] & ofp.OFPMPF_REPLY_MORE):
            del self._awaited[xid]
            self._ports_listed = 0
        return True

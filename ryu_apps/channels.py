"""Requests to switches and their replies, matched by connection and xid."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import eventlet
from eventlet.event import Event
from ryu.ofproto import ofproto_v1_3 as ofp

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import MAX_PORTS_A_SWITCH, Features
from mild_runtime.network.rules import COOKIE, COOKIE_MASK, KIND_MASK, Change, Kind, Table, Tables, cookie
from mild_runtime.network.switches import Counts, PortStatsReply, Refusal
from ryu_apps import decoding, messages
from ryu_apps.messages import BARRIER, Encoded, dump_request, flows_request

LOG = logging.getLogger(__name__)

Item = TypeVar("Item")
CONFIRM_TIMEOUT_S, DUMP_TIMEOUT_S = 3.0, 5.0
MAX_REPLY_BYTES = 32_000_000
_MAX_PORT_STATS_BYTES = 2 * MAX_PORTS_A_SWITCH * ofp.OFP_PORT_STATS_SIZE
_CHANGES_A_SECOND = 2000
_TURN_S = 0.02
_REPLIES = (ofp.OFPT_MULTIPART_REPLY, ofp.OFPT_BARRIER_REPLY, ofp.OFPT_ERROR)
_PORT_STATS = dump_request(ofp.OFPMP_PORT_STATS, ofp.OFPP_ANY.to_bytes(4) + bytes(4))
_COUNTS = flows_request(Table.EGRESS, COOKIE, COOKIE_MASK)
_FEATURES = (dump_request(ofp.OFPMP_METER_FEATURES), dump_request(ofp.OFPMP_GROUP_FEATURES))
_METERS = dump_request(ofp.OFPMP_METER_CONFIG, ofp.OFPM_ALL.to_bytes(4) + bytes(4))
_GROUPS = dump_request(ofp.OFPMP_GROUP_DESC)


@dataclass(slots=True)
class _Round:
    bytes_each: int
    waiting: int = 1
    """One more than the exchanges under way, until all have been sent."""
    done: Event = field(default_factory=Event)

    def count_off(self) -> None:
        self.waiting -= 1
        if not self.waiting:
            self.done.send()


@dataclass(slots=True, eq=False)
class _Exchange:
    """Messages sent together to one switch, with xids in a row. The reply to the last one ends it."""

    round: _Round
    first_xid: int
    count: int
    parts: list[bytes]
    size: int = 0
    error: str | None = None
    ended_at: float | None = None

    def end(self, now: float, error: str | None = None) -> None:
        if self.ended_at is None:
            self.ended_at, self.error = now, self.error or error
            self.round.count_off()


@dataclass
class _Channel:
    datapath: Any
    pending: list[_Exchange] = field(default_factory=list)
    features: Features | None = None


class Channels:
    """The runtime's `Switches`, over Ryu's datapaths."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._channels: dict[int, _Channel] = {}

    def datapath(self, dpid: int | None) -> Any:
        channel = self._channels.get(dpid) if dpid is not None else None
        return channel and channel.datapath

    def open(self, datapath: Any, packet_in: Callable[[Endpoint, bytes, int], bool]) -> None:
        dpid, connection = datapath.id, datapath.socket
        channel = self._channels[dpid] = _Channel(datapath)
        connection.take_reply = partial(self._take_reply, channel.pending)
        connection.take_packet = lambda port, frame, cookie: packet_in(Endpoint(dpid, port), frame, cookie)

    def close(self, dpid: int) -> None:
        channel = self._channels.pop(dpid)
        channel.datapath.socket.take_packet = None
        for exchange in channel.pending:
            exchange.end(self._now(), "it disconnected")

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        timeout = CONFIRM_TIMEOUT_S + max(map(len, changes.values()), default=0) / _CHANGES_A_SECOND
        return self.confirm(
            {dpid: map(messages.encode_change, own) for dpid, own in changes.items()}, timeout
        )

    def confirm(
        self, batches: Mapping[int, Iterable[Encoded]], timeout: float = CONFIRM_TIMEOUT_S
    ) -> dict[int, str]:
        """Sends each batch with a barrier. Gives the reason for each switch that did not confirm."""
        requests = ((dpid, [*batch, BARRIER]) for dpid, batch in batches.items())
        exchanges = self._exchange(requests, timeout, patient=True)
        faults = {
            dpid: exchanges[dpid].error if dpid in exchanges else "it is not connected" for dpid in batches
        }
        return {dpid: fault for dpid, fault in faults.items() if fault}

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        """A switch that leaves one question unanswered is asked no more, so it holds up the rest but once."""
        able = self._ask_for_features(dpids)
        asked = flows_request() if kind is None else flows_request(cookie=cookie(kind), mask=KIND_MASK)
        flows = self._read(able, asked, decoding.decode_flows)
        meters = self._read([d for d in flows if able[d].meters], _METERS, decoding.decode_meters)
        groups = self._read([d for d in flows if able[d].failover], _GROUPS, decoding.decode_groups)
        return {
            dpid: Tables(flows[dpid], meters.get(dpid, {}), groups.get(dpid, {}))
            for dpid in flows
            if able[dpid] == (dpid in meters, dpid in groups)
        }

    def read_port_stats(self, dpids: Collection[int], timeout: float) -> dict[int, PortStatsReply]:
        requests = ((dpid, (_PORT_STATS,)) for dpid in dpids)
        return {
            dpid: PortStatsReply(exchange.ended_at, b"".join(exchange.parts))
            for dpid, exchange in self._exchange(requests, timeout, bytes_each=_MAX_PORT_STATS_BYTES).items()
            if exchange.ended_at is not None and not exchange.error
        }

    def read_flow_counts(self, dpids: Collection[int], timeout: float) -> dict[int, Counts]:
        return self._read(dpids, _COUNTS, decoding.decode_counts, timeout)

    def emit(self, dpid: int, frame: bytes, sources: Mapping[int, bytes]) -> bool:
        channel = self._channels.get(dpid)
        return bool(channel and _send(channel.datapath, messages.probes_out(frame, sources)))

    def features(self, dpid: int) -> Features:
        channel = self._channels.get(dpid)
        return channel.features if channel and channel.features else Features()

    def _take_reply(self, pending: list[_Exchange], kind: int, xid: int, message: bytes) -> bool:
        for exchange in pending if kind in _REPLIES else ():
            if (place := xid - exchange.first_xid & ofp.MAX_XID) < exchange.count and not exchange.ended_at:
                break
        else:
            return False
        exchange.size += len(message)
        if exchange.size > exchange.round.bytes_each:
            exchange.parts.clear()
            exchange.end(self._now(), "its reply is too large")
        elif kind == ofp.OFPT_ERROR:
            exchange.error = exchange.error or Refusal(decoding.describe_error(message))
        elif kind == ofp.OFPT_MULTIPART_REPLY:
            if len(message) < ofp.OFP_MULTIPART_REPLY_SIZE:
                exchange.error = "its reply is cut short"
            else:
                exchange.parts.append(message[ofp.OFP_MULTIPART_REPLY_SIZE :])
                if message[11] & ofp.OFPMPF_REPLY_MORE:
                    return True
        if place == exchange.count - 1:
            exchange.end(self._now())
        return True

    def _ask_for_features(self, dpids: Collection[int]) -> dict[int, Features]:
        channels = {dpid: self._channels[dpid] for dpid in dpids if dpid in self._channels}
        unasked = [dpid for dpid, channel in channels.items() if channel.features is None]
        answers: dict[int, list[bytes]] = {dpid: [] for dpid in unasked}
        for question in _FEATURES if unasked else ():
            asked = self._exchange([(dpid, [question]) for dpid in answers], DUMP_TIMEOUT_S, patient=True)
            answers = {
                dpid: [*answers[dpid], b"".join(each.parts)]
                for dpid, each in asked.items()
                if not each.error or isinstance(each.error, Refusal)
            }
        for dpid, bodies in answers.items():
            channels[dpid].features = decoding.decode_features(*bodies)
        return {dpid: channel.features for dpid, channel in channels.items() if channel.features is not None}

    def _read(
        self, dpids: Iterable[int], request: Encoded, decode: Callable[[bytes], Item], timeout: float = 0
    ) -> dict[int, Item]:
        """Whole multipart replies only: rules are never worked out from part of a dump."""
        requests = ((dpid, (request,)) for dpid in dpids)
        exchanges, read = self._exchange(requests, timeout or DUMP_TIMEOUT_S, patient=not timeout), {}
        for dpid in _taking_turns(list(exchanges)):
            if not (exchange := exchanges.pop(dpid)).error:
                try:
                    read[dpid] = decode(b"".join(exchange.parts))
                except decoding.Malformed as error:
                    if datapath := self.datapath(dpid):
                        datapath.socket.complain("it sends dumps that cannot be read")
                    LOG.debug("a dump of switch %s: %s", dpid, error)
        return read

    def _exchange(
        self,
        requests: Iterable[tuple[int, Sequence[Encoded]]],
        timeout: float,
        patient: bool = False,
        bytes_each: int = MAX_REPLY_BYTES,
    ) -> dict[int, _Exchange]:
        """A patient one waits on while answers keep coming, since the delay may be our own."""
        this_round, exchanges, sent = _Round(bytes_each), {}, []
        try:
            for dpid, batch in _taking_turns(requests):
                if channel := self._channels.get(dpid):
                    exchange = exchanges[dpid] = _Exchange(
                        this_round, channel.datapath.xid + 1, len(batch), []
                    )
                    if _send(channel.datapath, batch):
                        this_round.waiting += 1
                        channel.pending.append(exchange)
                        sent.append((channel, exchange))
                    else:
                        exchange.error = "it has stopped reading"
            this_round.count_off()
            while this_round.waiting and timeout > 0:
                this_round.done.wait(timeout)
                if not patient or not this_round.waiting:
                    break
                this_round.done.wait(5 * _TURN_S)  # Answers may have come while another task had the CPU.
                timeout = (
                    max(exchange.ended_at or 0 for _, exchange in sent) + CONFIRM_TIMEOUT_S - self._now()
                )
        finally:
            for channel, exchange in sent:
                channel.pending.remove(exchange)
                if exchange.ended_at is None:
                    exchange.error = exchange.error or "it did not answer in time"
        return exchanges


def _taking_turns(items: Iterable[Item]) -> Iterator[Item]:
    due = time.monotonic() + _TURN_S
    for item in items:
        yield item
        if time.monotonic() > due:
            eventlet.sleep(0)
            due = time.monotonic() + _TURN_S


def _send(datapath: Any, batch: Sequence[Encoded]) -> bool:
    first, datapath.xid = datapath.xid + 1, (datapath.xid + len(batch)) & ofp.MAX_XID
    return bool(datapath.socket.post(messages.framed(batch, first)))

"""Requests to switches and their replies, matched by connection and xid."""

import logging
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import eventlet
from eventlet.event import Event
from ryu.ofproto import ofproto_v1_3 as ofp
from ryu.ofproto import ofproto_v1_3_parser as parser

from mild_runtime.network.graph import Features
from mild_runtime.network.rules import (
    COOKIE,
    COOKIE_MASK,
    KIND_MASK,
    METER_IDS,
    Change,
    Kind,
    Table,
    Tables,
    cookie,
)
from mild_runtime.network.switches import FlowCount, PortStatsReply, Refusal
from ryu_apps import messages
from ryu_apps.messages import Encoded

LOG = logging.getLogger(__name__)

CONFIRM_TIMEOUT_S = 3.0
DUMP_TIMEOUT_S = 5.0
MAX_REPLY_BYTES = 64_000_000
_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
_BARRIER: Encoded = (ofp.OFPT_BARRIER_REQUEST, b"")
_REPLIES = (ofp.OFPT_MULTIPART_REPLY, ofp.OFPT_BARRIER_REPLY, ofp.OFPT_ERROR)


@dataclass
class _Round:
    waiting: int = 0
    done: Event = field(default_factory=Event)


@dataclass
class _Exchange:
    """Messages sent together to one switch. The reply to the last one ends it."""

    round: _Round
    xids: list[int]
    parts: list[bytes] = field(default_factory=list)
    size: int = 0
    error: str | None = None
    ended_at: float | None = None

    def end(self, now: float) -> None:
        if self.ended_at is None:
            self.ended_at = now
            self.round.waiting -= 1
            if not self.round.waiting:
                self.round.done.send()


@dataclass
class _Channel:
    datapath: Any
    pending: dict[int, _Exchange] = field(default_factory=dict)
    features: Features | None = None


class Channels:
    """The runtime's `Switches`, over Ryu's datapaths."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._channels: dict[int, _Channel] = {}

    def datapath(self, dpid: int | None) -> Any:
        channel = self._channels.get(dpid) if dpid is not None else None
        return channel and channel.datapath

    def open(self, datapath: Any) -> None:
        self._channels[datapath.id] = _Channel(datapath)

    def close(self, dpid: int) -> None:
        for exchange in self._channels.pop(dpid).pending.values():
            exchange.error = "it disconnected"
            exchange.end(self._now())

    def take_reply(self, datapath: Any, kind: int, xid: int, message: bytes) -> bool:
        """Claims a reply to a request of ours, before Ryu spends time on it or shows it to other apps."""
        channel = self._channels.get(datapath.id)
        exchange = channel.pending.get(xid) if channel and channel.datapath is datapath else None
        if not channel or not exchange or kind not in _REPLIES:
            return False
        more = False
        if kind == ofp.OFPT_ERROR:
            exchange.error = exchange.error or Refusal(messages.describe_error(_parse(datapath, message)))
        elif kind == ofp.OFPT_MULTIPART_REPLY:
            exchange.size += len(message)
            if exchange.size > MAX_REPLY_BYTES or len(message) < ofp.OFP_MULTIPART_REPLY_SIZE:
                exchange.error = "its reply is too large or cut short"
            else:
                exchange.parts.append(message)
                more = bool(message[11] & ofp.OFPMPF_REPLY_MORE)
        if xid == exchange.xids[-1] and not more:
            exchange.end(self._now())
        return True

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        return self.confirm(
            {
                dpid: [messages.encode_change(datapath, each) for each in own if datapath]
                for dpid, own in changes.items()
                for datapath in [self.datapath(dpid)]
            }
        )

    def confirm(self, batches: Mapping[int, Sequence[Encoded]]) -> dict[int, str]:
        """Sends each batch with a barrier. Gives the reason for each switch that did not confirm."""
        requests = {dpid: [*batch, _BARRIER] for dpid, batch in batches.items()}
        timeout = CONFIRM_TIMEOUT_S + sum(map(len, requests.values())) / 2000
        exchanges = self._exchange(requests, timeout)
        faults = {
            dpid: exchanges[dpid].error if dpid in exchanges else "it is not connected" for dpid in batches
        }
        return {dpid: fault for dpid, fault in faults.items() if fault}

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        self._ask_for_features(dpids)
        only = {} if kind is None else {"cookie": cookie(kind), "cookie_mask": KIND_MASK}
        flows = self._dump(dpids, lambda datapath: parser.OFPFlowStatsRequest(datapath, **only))
        metered = {dpid for dpid in flows if self.features(dpid).meters}
        meters = self._dump(metered, parser.OFPMeterConfigStatsRequest)
        grouped = {dpid for dpid in flows if self.features(dpid).failover}
        groups = self._dump(grouped, parser.OFPGroupDescStatsRequest)
        return {
            dpid: Tables(
                messages.decode_flows(flows[dpid]),
                messages.decode_meters(meters.get(dpid, ())),
                messages.decode_groups(groups.get(dpid, ())),
            )
            for dpid in flows.keys() - (metered - meters.keys()) - (grouped - groups.keys())
        }

    def read_port_stats(self, dpids: Collection[int], timeout: float) -> dict[int, PortStatsReply]:
        exchanges = self._exchange(dict.fromkeys(dpids, (messages.port_stats_request(),)), timeout)
        return {
            dpid: PortStatsReply(
                exchange.ended_at, b"".join(part[ofp.OFP_MULTIPART_REPLY_SIZE :] for part in exchange.parts)
            )
            for dpid, exchange in exchanges.items()
            if exchange.ended_at is not None and not exchange.error
        }

    def read_flow_counts(self, dpids: Collection[int], timeout: float) -> dict[int, list[FlowCount]]:
        def request(datapath: Any) -> Any:
            return parser.OFPFlowStatsRequest(
                datapath, 0, Table.EGRESS, cookie=COOKIE, cookie_mask=COOKIE_MASK
            )

        return {
            dpid: messages.decode_counts(stats) for dpid, stats in self._dump(dpids, request, timeout).items()
        }

    def emit(self, dpid: int, frame: bytes, sources: Mapping[int, bytes]) -> bool:
        channel = self._channels.get(dpid)
        return bool(channel and _send(channel.datapath, messages.probes_out(frame, sources)))

    def features(self, dpid: int) -> Features:
        channel = self._channels.get(dpid)
        return channel.features if channel and channel.features else Features()

    def _ask_for_features(self, dpids: Collection[int]) -> None:
        """A switch that lacks one refuses the question, which counts as no."""
        unasked = {d: c for d in dpids if (c := self._channels.get(d)) and c.features is None}
        meters = self._dump(unasked, parser.OFPMeterFeaturesStatsRequest)
        groups = self._dump(unasked, parser.OFPGroupFeaturesStatsRequest)
        for dpid, channel in unasked.items():
            channel.features = Features(
                meters=any(
                    each.max_meter >= METER_IDS[-1] and each.band_types & 1 << ofp.OFPMBT_DROP
                    for each in meters.get(dpid, ())
                ),
                failover=any(each.types & 1 << ofp.OFPGT_FF for each in groups.get(dpid, ())),
            )

    def _dump(
        self, dpids: Collection[int], request: Callable[[Any], Any], timeout: float = DUMP_TIMEOUT_S
    ) -> dict[int, list[Any]]:
        """Whole multipart replies only: rules are never worked out from part of a dump."""
        datapaths = {dpid: datapath for dpid in dpids if (datapath := self.datapath(dpid))}
        requests = {dpid: [messages.encode(request(datapath))] for dpid, datapath in datapaths.items()}
        bodies = {}
        for dpid, exchange in self._exchange(requests, timeout).items():
            if not exchange.error:
                try:
                    parts = [_parse(datapaths[dpid], part).body for part in exchange.parts]
                    bodies[dpid] = [
                        each for body in parts for each in (body if isinstance(body, list) else [body])
                    ]
                except Exception as error:  # Ryu's parsers raise whatever a malformed field leads to.
                    LOG.warning("switch %s sent a reply that cannot be read: %r", dpid, error)
                eventlet.sleep(0)
        return bodies

    def _exchange(self, requests: Mapping[int, Sequence[Encoded]], timeout: float) -> dict[int, _Exchange]:
        this_round, sent = _Round(), []
        exchanges = {}
        for dpid, batch in requests.items():
            if channel := self._channels.get(dpid):
                xids = _send(channel.datapath, batch)
                exchange = exchanges[dpid] = _Exchange(this_round, xids)
                this_round.waiting += bool(xids)
                channel.pending.update(dict.fromkeys(xids, exchange))
                sent.append((channel, exchange))
        try:
            if this_round.waiting:
                this_round.done.wait(timeout)
        finally:
            for channel, exchange in sent:
                for xid in exchange.xids:
                    del channel.pending[xid]
                if exchange.ended_at is None:
                    exchange.error = exchange.error or "it did not answer in time"
        return exchanges


def _send(datapath: Any, batch: Sequence[Encoded]) -> list[int]:
    """The xids, or none if the switch has stopped reading: its full queue would block every caller."""
    if not datapath.send_q or datapath.send_q.qsize() >= datapath.send_q.maxsize - 4:
        return []
    xids = [(datapath.xid + offset) & ofp.MAX_XID for offset in range(1, len(batch) + 1)]
    datapath.xid = xids[-1]
    framed = (
        _HEADER.pack(ofp.OFP_VERSION, kind, _HEADER.size + len(body), xid) + body
        for xid, (kind, body) in zip(xids, batch, strict=True)
    )
    return xids if datapath.send(b"".join(framed)) else []


def _parse(datapath: Any, message: bytes) -> Any:
    return parser.msg_parser(datapath, *_HEADER.unpack_from(message), message)

"""Port rates from port-stats replies, for all switches in a few array operations."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mild_runtime.network.description import MAX_PORT, Endpoint
from mild_runtime.network.switches import PortStatsReply

# ofp_port_stats, OpenFlow 1.3 section 7.3.5.6. Byte counts are received, then sent.
PORT_STATS = np.dtype(
    {
        "names": ["port", "bytes", "seconds", "nanoseconds"],
        "formats": [">u4", (">u8", 2), ">u4", ">u4"],
        "offsets": [0, 24, 104, 108],
        "itemsize": 112,
    }
)
_UNSUPPORTED_COUNTER, _UNSUPPORTED_DURATION = 2**64 - 1, 2**32 - 1
_COLUMNS = np.dtype([("dpid", "u8"), ("port", "u4"), ("bytes", "u8", 2), ("age", "f8"), ("read_at", "f8")])


class PortCounters:
    def __init__(self) -> None:
        self.replies = 0
        self._latest = np.zeros(0, _COLUMNS)
        self.ports: list[tuple[int, int]] = []
        """Each a dpid and a number. It stays the same object until a port comes or goes."""
        self.rates: NDArray[np.float64] = np.zeros((0, 2))
        """Bits a second received and sent by each of `ports`, NaN where unknown."""
        self._rows: dict[tuple[int, int], int] = {}

    def update(self, replies: Mapping[int, PortStatsReply]) -> None:
        self.replies += len(replies)
        before, after = self._latest, _decode(replies)
        if not (
            np.array_equal(before["dpid"], after["dpid"]) and np.array_equal(before["port"], after["port"])
        ):
            keys = self.ports = list(zip(after["dpid"].tolist(), after["port"].tolist(), strict=True))
            never_seen = np.array([(0, 0, _UNSUPPORTED_COUNTER, np.nan, np.nan)], _COLUMNS)
            before = np.concatenate([before, never_seen])[[self._rows.get(key, -1) for key in keys]]
            self._rows = {key: row for row, key in enumerate(keys)}
        # The switch's own clock is immune to a busy controller, where it has one.
        aged = after["age"] - before["age"]
        elapsed = np.where(aged > 0, aged, after["read_at"] - before["read_at"])[:, None]
        usable = (after["bytes"] >= before["bytes"]) & (after["bytes"] != _UNSUPPORTED_COUNTER)
        usable &= ~(aged < 0)[:, None] & (elapsed > 0)
        self.rates = np.divide(
            8.0 * (after["bytes"] - before["bytes"]), elapsed, out=np.full(usable.shape, np.nan), where=usable
        )
        self._latest = after

    def received(self, port: Endpoint) -> float | None:
        """Bits a second over the last step."""
        return self._rate(port, 0)

    def sent(self, port: Endpoint) -> float | None:
        return self._rate(port, 1)

    def _rate(self, port: Endpoint, direction: int) -> float | None:
        row = self._rows.get(port)
        return None if row is None or math.isnan(rate := self.rates.item(row, direction)) else rate


def _decode(replies: Mapping[int, PortStatsReply]) -> NDArray[np.void]:
    dpids = sorted(dpid for dpid, reply in replies.items() if len(reply.body) % PORT_STATS.itemsize == 0)
    wire = np.frombuffer(b"".join(replies[dpid].body for dpid in dpids), PORT_STATS)
    counts = [len(replies[dpid].body) // PORT_STATS.itemsize for dpid in dpids]
    columns = np.empty(len(wire), _COLUMNS)
    columns["dpid"] = np.repeat(np.array(dpids, "u8"), counts)
    columns["read_at"] = np.repeat([replies[dpid].received_at for dpid in dpids], counts)
    columns["port"], columns["bytes"] = wire["port"], wire["bytes"]
    known = wire["seconds"] != _UNSUPPORTED_DURATION
    columns["age"] = np.where(known, wire["seconds"] + wire["nanoseconds"] * 1e-9, np.nan)
    return columns[columns["port"] <= MAX_PORT]

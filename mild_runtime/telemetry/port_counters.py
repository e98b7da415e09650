"""Port rates from port-stats replies, for all switches in a few array operations."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache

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
_NO_ROWS: tuple[int, dict[int, int]] = (0, {})


class PortCounters:
    def __init__(self) -> None:
        self.replies = 0
        self.rates: NDArray[np.float64] = np.zeros((0, 2))
        """Bits a second received and sent by each of `ports`, NaN where unknown."""
        self._latest = np.zeros(0, _COLUMNS)
        self._rows: dict[int, tuple[int, dict[int, int]]] = {}
        """Each switch's first row, and how far after it each port comes."""

    @cached_property
    def ports(self) -> list[tuple[int, int]]:
        """Each a dpid and a number. It stays the same object until a port comes or goes."""
        return list(zip(self._latest["dpid"].tolist(), self._latest["port"].tolist(), strict=True))

    def update(self, replies: Mapping[int, PortStatsReply]) -> None:
        self.replies += len(replies)
        before, after = self._latest, _decode(replies)
        if not (
            np.array_equal(before["dpid"], after["dpid"]) and np.array_equal(before["port"], after["port"])
        ):
            never_seen = np.array([(0, 0, _UNSUPPORTED_COUNTER, np.nan, np.nan)], _COLUMNS)
            before = np.concatenate([before, never_seen]).take(self._lay_out(after))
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
        first, places = self._rows.get(port[0], _NO_ROWS)
        place = places.get(port[1])
        return (
            None if place is None or math.isnan(rate := self.rates.item(first + place, direction)) else rate
        )

    def _lay_out(self, columns: NDArray[np.void]) -> NDArray[np.intp]:
        """Gives the row that each port had before, or -1. A slow switch changes them at every step."""
        vars(self).pop("ports", None)
        before, self._rows, earlier = self._rows, {}, np.arange(len(columns))
        dpids, firsts, counts = np.unique(columns["dpid"], return_index=True, return_counts=True)
        for dpid, first, count in zip(dpids.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            numbers = tuple(columns["port"][first : first + count].tolist())
            self._rows[dpid] = (first, places := _places(numbers))
            was_first, were = before.get(dpid, _NO_ROWS)
            if were is places:
                earlier[first : first + count] += was_first - first
            else:
                earlier[first : first + count] = [was_first + were[n] if n in were else -1 for n in numbers]
        return earlier


@lru_cache(maxsize=64)
def _places(numbers: tuple[int, ...]) -> dict[int, int]:
    return {number: place for place, number in enumerate(numbers)}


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
    return columns.compress(columns["port"] <= MAX_PORT)

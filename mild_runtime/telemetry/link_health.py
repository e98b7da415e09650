"""Each direction of each link: its load, delay and loss, and what they add up to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Protocol

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Link, LinkState, Network
from mild_runtime.telemetry.probes import Figures, ProbeHistory

SLOW_MS = 10.0
LOSSY_PERCENT = 2.0
_QUEUEING_PERCENT, _FULL_PERCENT = 50.0, 90.0
_SHEDDING = 1.15
_PROBES_ALONE = 50_000
_STEADY_S = 4.0
_STALE_S = 30.0
Offered = Mapping[Endpoint, Mapping[int, float]]


class Condition(StrEnum):
    HEALTHY = "healthy"
    CONGESTED = "congested"
    LOSSY = "lossy"
    SLOW = "slow"
    DOWN = "down"
    UNKNOWN = "unknown"


_HEALTHY, _UNKNOWN = Condition.HEALTHY, Condition.UNKNOWN
_DEAD = (LinkState.DOWN, LinkState.SILENT)
_UNPROBED = Figures()


@dataclass(slots=True)
class HopHealth:
    """Never changed, but not frozen either: that makes building one five times as slow."""

    condition: Condition
    bits_per_second: float | None = None
    capacity: float | None = None
    capacity_source: Literal["declared", "carried"] | None = None
    """The topology file, or what the link carried while it overflowed."""
    load_percent: float | None = None
    delay_ms: float | None = None
    extra_delay_ms: float | None = None
    jitter_ms: float | None = None
    loss_percent: float | None = None

    @property
    def harmful(self) -> bool:
        return self.condition is not _HEALTHY and self.condition is not _UNKNOWN

    def with_more(self, bits_per_second: float) -> "HopHealth":
        """The load that it would have with more traffic."""
        if not self.capacity or self.load_percent is None:
            return self
        return replace(self, load_percent=self.load_percent + 100 * bits_per_second / self.capacity)

    def describe(self) -> str:
        parts = (
            ("{:.0f}% load", self.load_percent),
            ("{:.0f} ms extra delay", self.extra_delay_ms),
            ("{:.0f}% loss", self.loss_percent),
        )
        return ", ".join(form.format(value) for form, value in parts if value is not None) or str(
            self.condition
        )


class SentRates(Protocol):
    def sent(self, port: Endpoint) -> float | None: ...


class LinkMeter:
    def __init__(self, network: Network) -> None:
        self.metered: set[Endpoint] = set()
        """Where our own meters drop traffic, which says nothing of capacity."""
        self._network = network
        self._overflowed_at: dict[Endpoint, float] = {}
        self._shedding: dict[Endpoint, tuple[float, float]] = {}
        described = network.description
        self._host_capacities = {
            described.endpoint(host.at): host.capacity for host in described.hosts.values()
        }

    def measure(
        self,
        ports: SentRates,
        offered: Offered,
        probes: Mapping[Endpoint, ProbeHistory],
        now: float,
    ) -> dict[Endpoint, HopHealth]:
        away, health = self._network.away, {}
        for hop, link in self._network.link_at.items():
            history = probes.get(hop)
            if history and (
                now - history.last_sent >= _STALE_S or link.a.dpid in away or link.b.dpid in away
            ):
                history = None
            health[hop] = self._measure(hop, link, ports.sent(hop), offered, history)
        for port in offered.keys() - health.keys():
            if cable := self._measure_host_cable(port, ports.sent(port), sum(offered[port].values()), now):
                health[port] = cable
        return health

    def _measure_host_cable(
        self, port: Endpoint, sent: float | None, offered: float, now: float
    ) -> HopHealth | None:
        """No probe returns from a host, so only load can show that its cable is full."""
        since, rate = self._shedding.pop(port, (now, sent or 0))
        if sent is None:
            return None
        # Flow rates lag, so traffic that has just fallen also seems to overflow, but not steadily for long.
        if offered > _SHEDDING * sent and rate / _SHEDDING <= sent <= rate * _SHEDDING:
            self._shedding[port] = (since, rate)
        overflowing = port in self._shedding and now - since >= _STEADY_S and port not in self.metered
        declared = self._host_capacities.get(port)
        if not (capacity := declared or self._carried(port, sent, offered, overflowing)):
            return None
        load = 100 * sent / capacity
        condition = Condition.CONGESTED if load >= _FULL_PERCENT else Condition.HEALTHY
        return HopHealth(condition, sent, capacity, "declared" if declared else "carried", load)

    def _measure(
        self, hop: Endpoint, link: Link, sent: float | None, offered: Offered, probes: ProbeHistory | None
    ) -> HopHealth:
        facts = self._network.facts(link) if self._network.declared else None
        delay, jitter, loss = probes.figures() if probes else _UNPROBED
        extra, slow, lossy = None, False, loss is not None and loss >= LOSSY_PERCENT
        base = facts.delay if facts else None
        if probes and delay is not None and (base is not None or (base := probes.base_delay) is not None):
            extra = delay - 1e3 * base if delay > 1e3 * base else 0.0
            slow = extra > SLOW_MS
        capacity = facts.capacity if facts else None
        source: Literal["declared", "carried"] | None = "declared" if capacity else None
        if not capacity and (slow or hop in self._overflowed_at):
            wanted = sum(offered.get(hop, {}).values())
            if capacity := self._carried(hop, sent or 0, wanted, slow and hop not in self.metered):
                source = "carried"
        if link.state in _DEAD:
            return HopHealth(Condition.DOWN, sent, capacity, source, loss_percent=100.0)
        load = 100 * sent / capacity if sent is not None and capacity else None
        if load and (
            load >= _QUEUEING_PERCENT if slow else load >= _FULL_PERCENT and (lossy or loss is None)
        ):
            condition = Condition.CONGESTED
        elif lossy or slow:
            condition = Condition.LOSSY if lossy else Condition.SLOW
        else:
            condition = _UNKNOWN if loss is None else _HEALTHY
        return HopHealth(condition, sent, capacity, source, load, delay, extra, jitter, loss)

    def _carried(self, hop: Endpoint, sent: float, offered: float, full: bool) -> float | None:
        """A shaper's drops are not in tx_dropped. They show as flows offering more than the port sends."""
        known = self._overflowed_at.get(hop)
        if full and sent > _PROBES_ALONE and offered > _SHEDDING * sent:
            self._overflowed_at[hop] = max(sent, known or 0)
        elif known and sent > _SHEDDING * known:
            del self._overflowed_at[hop]
        return self._overflowed_at.get(hop)

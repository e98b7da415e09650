"""Each direction of each link: its load, delay and loss, and what they add up to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Protocol

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Link, LinkState, Network

SLOW_MS = 10.0
LOSSY_PERCENT = 2.0
_QUEUEING_PERCENT, _FULL_PERCENT = 50.0, 90.0
_SHEDDING = 1.15
_PROBES_ALONE = 50_000
_STEADY_S = 4.0
_STALE_S = 30.0


class Condition(StrEnum):
    HEALTHY = "healthy"
    CONGESTED = "congested"
    LOSSY = "lossy"
    SLOW = "slow"
    DOWN = "down"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class HopHealth:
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
        return self.condition not in (Condition.HEALTHY, Condition.UNKNOWN)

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


class Probed(Protocol):
    """What probes show of one direction of a link, in seconds and shares."""

    last_sent: float
    base_delay: float | None

    @property
    def delay(self) -> float | None: ...
    @property
    def jitter(self) -> float | None: ...
    @property
    def loss(self) -> float | None: ...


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
        offered: Mapping[Endpoint, Mapping[int, float]],
        probes: Mapping[Endpoint, Probed],
        now: float,
    ) -> dict[Endpoint, HopHealth]:
        health = {}
        for hop, link in self._network.link_at.items():
            history = probes.get(hop)
            watched = all(self._network.switches[end.dpid].connected for end in (link.a, link.b))
            fresh = history if history and watched and now - history.last_sent < _STALE_S else None
            health[hop] = self._measure(hop, link, ports.sent(hop), sum(offered.get(hop, {}).values()), fresh)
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
        self, hop: Endpoint, link: Link, sent: float | None, offered: float, probes: Probed | None
    ) -> HopHealth:
        facts = self._network.facts(link)
        delay = extra = jitter = loss = None
        if probes:
            delay, jitter, loss = (
                _times(1e3, probes.delay),
                _times(1e3, probes.jitter),
                _times(100, probes.loss),
            )
            base = facts.delay if facts and facts.delay is not None else probes.base_delay
            extra = None if delay is None or base is None else max(0.0, delay - 1e3 * base)
        slow, lossy = (extra or 0) > SLOW_MS, (loss or 0) >= LOSSY_PERCENT
        capacity = facts.capacity if facts else None
        source: Literal["declared", "carried"] | None = "declared" if capacity else None
        if not capacity and (
            capacity := self._carried(hop, sent or 0, offered, slow and hop not in self.metered)
        ):
            source = "carried"
        if link.state in (LinkState.DOWN, LinkState.SILENT):
            return HopHealth(Condition.DOWN, sent, capacity, source, loss_percent=100.0)
        load = 100 * sent / capacity if sent is not None and capacity else None
        queueing = slow and (load or 0) >= _QUEUEING_PERCENT
        if queueing or ((lossy or loss is None) and (load or 0) >= _FULL_PERCENT):
            condition = Condition.CONGESTED
        elif lossy or slow:
            condition = Condition.LOSSY if lossy else Condition.SLOW
        else:
            condition = Condition.UNKNOWN if loss is None else Condition.HEALTHY
        return HopHealth(condition, sent, capacity, source, load, delay, extra, jitter, loss)

    def _carried(self, hop: Endpoint, sent: float, offered: float, full: bool) -> float | None:
        """A shaper's drops are not in tx_dropped. They show as flows offering more than the port sends."""
        known = self._overflowed_at.get(hop)
        if full and sent > _PROBES_ALONE and offered > _SHEDDING * sent:
            self._overflowed_at[hop] = max(sent, known or 0)
        elif known and sent > _SHEDDING * known:
            del self._overflowed_at[hop]
        return self._overflowed_at.get(hop)


def _times(factor: float, value: float | None) -> float | None:
    return None if value is None else factor * value

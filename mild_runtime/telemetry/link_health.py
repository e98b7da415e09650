"""Each direction of each link: its load, delay and loss, and what they add up to."""

from dataclasses import dataclass, replace
from enum import StrEnum

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Link, LinkState, Network
from mild_runtime.telemetry.flow_counters import FlowCounters
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.probes import ProbeHistory

SLOW_MS = 10.0
LOSSY_PERCENT = 2.0
_QUEUEING_PERCENT, _FULL_PERCENT = 50.0, 90.0
_SHEDDING = 1.15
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
    capacity_declared: bool = False
    """Otherwise it is what the link carries while it overflows."""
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


def measure_links(
    network: Network,
    ports: PortCounters,
    flows: FlowCounters,
    probes: dict[Endpoint, ProbeHistory],
    now: float,
) -> dict[Endpoint, HopHealth]:
    health = {}
    for hop, link in network.link_at.items():
        history = probes.get(hop)
        watched = all(network.switches[end.dpid].connected for end in (link.a, link.b))
        fresh = history if history and watched and now - history.last_sent < _STALE_S else None
        health[hop] = _measure(network, link, ports.sent(hop), sum(flows.offered(hop).values()), fresh)
    return health


def _measure(
    network: Network, link: Link, sent: float | None, offered: float, probes: ProbeHistory | None
) -> HopHealth:
    facts = network.facts(link)
    declared = capacity = facts.capacity if facts else None
    if link.state in (LinkState.DOWN, LinkState.SILENT):
        return HopHealth(Condition.DOWN, sent, capacity, bool(declared), loss_percent=100.0)
    delay = extra = jitter = loss = None
    if probes:
        delay, jitter, loss = _times(1e3, probes.delay), _times(1e3, probes.jitter), _times(100, probes.loss)
        base = facts.delay if facts and facts.delay is not None else probes.base_delay
        extra = None if delay is None or base is None else max(0.0, delay - 1e3 * base)
    slow, lossy = (extra or 0) > SLOW_MS, (loss or 0) >= LOSSY_PERCENT
    # A shaper's drops are not in tx_dropped. They show as flows offering more than the port sends.
    if not declared and slow and sent and offered > _SHEDDING * sent:
        capacity = sent
    load = 100 * sent / capacity if sent is not None and capacity else None
    if load is not None and (
        (slow and load >= _QUEUEING_PERCENT) or ((lossy or loss is None) and load >= _FULL_PERCENT)
    ):
        condition = Condition.CONGESTED
    elif lossy or slow:
        condition = Condition.LOSSY if lossy else Condition.SLOW
    else:
        condition = Condition.UNKNOWN if loss is None else Condition.HEALTHY
    return HopHealth(condition, sent, capacity, bool(declared), load, delay, extra, jitter, loss)


def _times(factor: float, value: float | None) -> float | None:
    return None if value is None else factor * value

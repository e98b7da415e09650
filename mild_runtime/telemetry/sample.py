"""All that is measured in one step."""

from dataclasses import dataclass, field

from mild_runtime.network.description import Endpoint
from mild_runtime.telemetry.link_health import Condition, HopHealth
from mild_runtime.telemetry.reading import Reading


@dataclass(frozen=True)
class Sample:
    time: float
    kpis: dict[str, Reading] = field(default_factory=dict)
    health: dict[Endpoint, HopHealth] = field(default_factory=dict)
    offered: dict[Endpoint, dict[int, float]] = field(default_factory=dict)
    """Bits a second that each class of traffic offers to each hop."""

    def health_of(self, hop: Endpoint) -> HopHealth:
        return self.health.get(hop) or HopHealth(Condition.UNKNOWN)

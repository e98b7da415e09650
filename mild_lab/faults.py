"""The faults that the lab can inject, and how one grows over time."""

import math
from dataclasses import dataclass
from typing import Literal

from mild_lab.layout import Layout
from mild_runtime.errors import InputError
from mild_runtime.yaml_files import did_you_mean

MAX_SIZE = 3


@dataclass(frozen=True)
class Kind:
    target: Literal["link", "client", "api", "analytics", "telemetry"]
    setting: str
    unit: float
    """The setting at size 1, which for a harmful kind is about where an objective breaks."""
    harmful: bool = True
    ceiling: float = math.inf


KINDS = {
    "cross_traffic": Kind("link", "bulk", 0.85),  # Of the link's capacity.
    "link_loss": Kind("link", "loss", 12),  # Percent, each way.
    "link_delay": Kind("link", "delay", 0.135),  # Seconds, each way.
    "cpu_starvation": Kind("analytics", "batch_work", 0.73, ceiling=0.95),  # Of the host's CPU.
    "slow_api": Kind("api", "stall", 0.22),  # Seconds a request.
    "slow_ingest": Kind("telemetry", "stall", 0.036),  # Seconds an event.
    "load_surge": Kind("client", "surge", 0.35, harmful=False),  # Of the usual load.
    "cache_growth": Kind("analytics", "extra_cache", 40, harmful=False),  # Megabytes.
}


@dataclass(frozen=True)
class Fault:
    kind: str
    size: float = 1.3
    ramp: float = 45
    """Seconds to grow from nothing to `size`, where it stays."""
    link: str | None = None
    """For a link fault, one of the topology's `fault_links`; by default the first."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"no fault is named {self.kind!r}{did_you_mean(self.kind, list(KINDS))}")
        if not 0 < self.size <= MAX_SIZE:
            raise InputError(f"a fault's size is above 0 and at most {MAX_SIZE}, not {self.size:g}")
        if self.link and KINDS[self.kind].target != "link":
            raise InputError(f"{self.kind} happens on a host, not on a link")

    def level(self, age: float) -> float:
        kind = KINDS[self.kind]
        grown = min(1, age / self.ramp) if self.ramp else 1
        return min(kind.ceiling, kind.unit * self.size * grown)


def possible_kinds(layout: Layout) -> list[str]:
    targets = {*layout.roles, *(["link"] if layout.lab.fault_links else [])}
    return [name for name, kind in KINDS.items() if kind.target in targets]

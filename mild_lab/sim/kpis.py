"""The lab's service KPIs, as its Prometheus queries and HTTP probes would read them."""

import math
import random
from collections import deque

from mild_lab.sim.lanes import Way
from mild_lab.sim.services import SCRAPES_A_SECOND, SERVICES, Services, Ways
from mild_lab.workload.services import EVENT, SPOOL_LIMIT
from mild_lab.workload.small_host import MEMORY_BUDGET

KPIS = ("cpu_pct", "ram_pct", "storage_pct", "sri", "api_latency", "analytics_tput", "telemetry_queue")
_WINDOW_SCRAPES = 5
"""The scrapes within a rate's three seconds span five intervals."""
_IDLE_MEMORY_PERCENT = 24.1
_PROBE_STEPS, _PROBE_WITHIN_S, _PROBE_TIMEOUT_S, _PROBE_COST_S = 5, 0.1, 0.72, 0.02


class Monitor:
    def __init__(self, services: Services, chance: random.Random) -> None:
        self._services = services
        self._chance = chance
        self._worths: deque[float] = deque(maxlen=_PROBE_STEPS * len(SERVICES))

    def read(self, now: float, ways: Ways) -> dict[str, float]:
        """Call once a second. A KPI that has no value is left out."""
        services = self._services
        self._worths.extend([self._probe(now, *ways[service]) for service in SERVICES])
        megabytes = services.knobs["api", "cache"] + services.knobs["analytics", "extra_cache"]
        row = {
            "ram_pct": _IDLE_MEMORY_PERCENT + 100 * round(megabytes) * 2**20 / MEMORY_BUDGET / len(SERVICES),
            "storage_pct": 100 * (services.stored_events * len(EVENT) % SPOOL_LIMIT) / SPOOL_LIMIT,
            "sri": 100 * sum(self._worths) / len(self._worths),
            "telemetry_queue": services.queue_depth,
        }
        # What happened since the latest scrape is not in Prometheus yet.
        oldest = round(now * SCRAPES_A_SECOND) - 1 - _WINDOW_SCRAPES
        if oldest < 0:
            return row
        for forgotten in range(oldest - SCRAPES_A_SECOND, oldest):
            services.scrapes.pop(forgotten, None)
        jobs, cpu_seconds, latencies = 0, 0.0, []
        for number in range(oldest, oldest + _WINDOW_SCRAPES):
            scrape = services.scrapes[number]
            jobs += scrape.jobs
            cpu_seconds += scrape.cpu_seconds
            latencies += scrape.latencies
        seconds = _WINDOW_SCRAPES / SCRAPES_A_SECOND
        row["cpu_pct"] = 100 * cpu_seconds / seconds / len(SERVICES)
        row["analytics_tput"] = jobs / seconds
        if latencies:
            row["api_latency"] = 1000 * sorted(latencies)[math.ceil(0.95 * len(latencies)) - 1]
        return row

    def _probe(self, now: float, there: Way, back: Way) -> float:
        """A new connection, and one request on it. A lost handshake is not retried in time."""
        if (there.loss or back.loss) and self._chance.random() > (1 - there.loss) * (1 - back.loss):
            return 0.0
        took = _PROBE_COST_S + there.delay(now)
        took += back.delay(now + took)
        took += there.transit(now + took, _PROBE_TIMEOUT_S)
        took += back.transit(now + took, _PROBE_TIMEOUT_S)
        return 0.0 if took > _PROBE_TIMEOUT_S else _PROBE_WITHIN_S / max(_PROBE_WITHIN_S, took)

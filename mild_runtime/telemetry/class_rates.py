"""The built-in KPIs of what an intent's own requests deliver to their hosts."""

from collections.abc import Mapping
from statistics import fmean

from mild_runtime.intents.config import RATE_KPIS
from mild_runtime.network.classes import TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Routes
from mild_runtime.telemetry.reading import Reading


def measure_rates(
    requests: TrafficClass, routes: Routes, offered: Mapping[Endpoint, Mapping[int, float]]
) -> dict[str, Reading]:
    """Mbit/s towards all its hosts' ports, and the percentage by which the busiest exceeds their mean."""
    ports = {route.leaves for route in routes.of_class(requests) if route.hops is not None}
    rates = [rate for port in ports if (rate := offered.get(port, {}).get(requests.id)) is not None]
    if not routes.managed:
        reason = "another app forwards, so no rule of ours counts its traffic"
    elif not ports:
        reason = "no path between hosts of its traffic is known"
    elif len(rates) < len(ports):
        reason = "a switch has sent no counters for its traffic"
    else:
        mean = fmean(rates)
        imbalance = 100 * (max(rates) / mean - 1) if mean else 0.0
        return {"path_rate": Reading.of(sum(rates) / 1e6), "path_imbalance": Reading.of(imbalance)}
    return dict.fromkeys(RATE_KPIS, Reading.missing(reason))

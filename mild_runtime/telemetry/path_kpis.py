"""The built-in KPIs of an intent's own traffic: the worst over its paths, requests and replies alike."""

import math
from collections.abc import Mapping, Sequence

from mild_runtime.intents.config import PATH_KPIS
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Routes
from mild_runtime.telemetry.link_health import Condition, HopHealth
from mild_runtime.telemetry.reading import Reading

HIGHER_IS_BETTER = ("snet", "reachable")
_NO_PROBES = Reading.missing("a link on the path has no probe results")
_NO_PATH = Reading.missing("there is no working path")
_NO_CAPACITY = Reading.missing("no link on the path has a capacity; declare them in the topology file")
_NO_COUNTERS = Reading.missing("a switch on the path has sent no counters")
# Each of these alone takes snet to 100/e.
_SNET_LOSS_PERCENT, _SNET_DELAY_MS, _SNET_JITTER_MS = 25.0, 200.0, 100.0
_SEVERED = [HopHealth(Condition.DOWN, loss_percent=100.0)]
_DOWN = Condition.DOWN
_WORST = [min if kpi in HIGHER_IS_BETTER else max for kpi in PATH_KPIS]
_PLACES = {kpi: place for place, kpi in enumerate(PATH_KPIS)}


def _of_path(path: Sequence[HopHealth]) -> tuple[float, ...]:
    """In the order of PATH_KPIS. NaN where a link lacks its part."""
    passing, delay, extra, squares, load = 1.0, 0.0, 0.0, 0.0, 0.0
    rated = down = False
    for hop in path:
        passing *= math.nan if hop.loss_percent is None else 1 - hop.loss_percent / 100
        delay += math.nan if hop.delay_ms is None else hop.delay_ms
        extra += math.nan if hop.extra_delay_ms is None else hop.extra_delay_ms
        squares += math.nan if hop.jitter_ms is None else hop.jitter_ms * hop.jitter_ms
        down = down or hop.condition is _DOWN
        if hop.capacity:
            rated, load = True, math.nan if hop.load_percent is None else max(load, hop.load_percent)
    loss, jitter = 100 * (1 - passing), math.sqrt(squares)
    reachable = snet = 0.0
    if not down and passing:
        reachable = 1.0 if passing > 0 else math.nan
        # The paper's network health score, 0 to 100.
        snet = 100 * math.exp(-loss / _SNET_LOSS_PERCENT - extra / _SNET_DELAY_MS - jitter / _SNET_JITTER_MS)
    return loss, delay, jitter, load if rated or not path else math.nan, reachable, snet


def _readings(paths: Sequence[Sequence[HopHealth]]) -> list[Reading]:
    return [
        _why_missing(kpi, paths) if math.isnan(sum(values)) else Reading(worst(values), 0.0)
        for kpi, worst, values in zip(PATH_KPIS, _WORST, zip(*map(_of_path, paths), strict=True), strict=True)
    ]


def _why_missing(kpi: str, paths: Sequence[Sequence[HopHealth]]) -> Reading:
    if any(path is _SEVERED for path in paths):
        return _NO_PATH
    if kpi != "path_load":
        return _NO_PROBES
    for path in paths:
        if path and not any(hop.capacity for hop in path):
            return _NO_CAPACITY
    return _NO_COUNTERS


def path_kpi(kpi: str, paths: Sequence[Sequence[HopHealth]]) -> Reading:
    return _readings(paths)[_PLACES[kpi]]


def measure_paths(
    intent: str, routes: Routes, health: Mapping[Endpoint, HopHealth], known: dict[object, list[Reading]]
) -> list[Reading]:
    """In the order of PATH_KPIS. `known` holds this step's results, since many intents share their paths."""
    paths = routes.watched_paths(intent)
    if paths and (routes.managed or None not in paths):
        if (readings := known.get(paths)) is None:
            measured = [_SEVERED if hops is None else [health[hop] for hop in hops] for hops in paths]
            readings = known[paths] = _readings(measured)
        return readings
    if paths:
        reason = "another app forwards, and its path is not known; declare it with `path`"
    elif routes.of_intent(intent):
        reason = "a switch on its path is not connected"
    else:
        reason = "no hosts of its traffic have been seen yet"
    return [Reading.missing(reason)] * len(PATH_KPIS)

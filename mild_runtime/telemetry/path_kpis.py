"""The built-in KPIs of an intent's own traffic: the worst over its paths, requests and replies alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mild_runtime.intents.config import PATH_KPIS
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Routes
from mild_runtime.telemetry.link_health import Condition, HopHealth
from mild_runtime.telemetry.reading import NoData, Reading

HIGHER_IS_BETTER = ("snet", "reachable")
_NO_PROBES = "a link on the path has no probe results"
# Each of these alone takes snet to 100/e.
_SNET_LOSS_PERCENT, _SNET_DELAY_MS, _SNET_JITTER_MS = 25.0, 200.0, 100.0


def _all(path: Sequence[HopHealth], field: str, lack: str = _NO_PROBES) -> list[Any]:
    values = [getattr(hop, field) for hop in path]
    if None in values:
        raise NoData(lack)
    return values


def _loss(path: Sequence[HopHealth]) -> float:
    return 100 * (1 - math.prod(1 - loss / 100 for loss in _all(path, "loss_percent")))


def _jitter(path: Sequence[HopHealth]) -> float:
    return math.hypot(*_all(path, "jitter_ms"))


def _load(path: Sequence[HopHealth]) -> float:
    rated = [hop for hop in path if hop.capacity]
    if path and not rated:
        raise NoData("no link on the path has a capacity; declare them in the topology file")
    return max(_all(rated, "load_percent", "a switch on the path has sent no counters"), default=0.0)


def _reachable(path: Sequence[HopHealth]) -> float:
    return 0.0 if any(hop.condition is Condition.DOWN for hop in path) else float(_loss(path) < 100)


def _snet(path: Sequence[HopHealth]) -> float:
    """The paper's network health score, 0 to 100, from loss, extra delay and jitter."""
    if not _reachable(path):
        return 0.0
    extra = sum(_all(path, "extra_delay_ms"))
    return 100 * math.exp(
        -_loss(path) / _SNET_LOSS_PERCENT - extra / _SNET_DELAY_MS - _jitter(path) / _SNET_JITTER_MS
    )


_FORMULAS: dict[str, Callable[[Sequence[HopHealth]], float]] = {
    "path_loss": _loss,
    "path_delay": lambda path: sum(_all(path, "delay_ms")),
    "path_jitter": _jitter,
    "path_load": _load,
    "reachable": _reachable,
    "snet": _snet,
}
_SEVERED = [HopHealth(Condition.DOWN, loss_percent=100.0)]


def path_kpi(kpi: str, paths: Sequence[Sequence[HopHealth]]) -> Reading:
    try:
        values = [_FORMULAS[kpi](path) for path in paths]
    except NoData as reason:
        return Reading.missing("there is no working path" if _SEVERED in paths else reason)
    return Reading.of(min(values) if kpi in HIGHER_IS_BETTER else max(values))


def measure_paths(
    intent: str, routes: Routes, health: Mapping[Endpoint, HopHealth], known: dict[object, dict[str, Reading]]
) -> dict[str, Reading]:
    """`known` holds this step's results, since many intents share their paths."""
    own = routes.watched(intent)
    paths = frozenset(route.hops for route in own)
    if not routes.of_intent(intent):
        reason = "no hosts of its traffic have been seen yet"
    elif None in paths and not routes.managed:
        reason = "another app forwards, and its path is not known; declare it with `path`"
    elif not own:
        reason = "a switch on its path is not connected"
    else:
        if paths not in known:
            measured = [_SEVERED if hops is None else [health[hop] for hop in hops] for hops in paths]
            known[paths] = {kpi: path_kpi(kpi, measured) for kpi in PATH_KPIS}
        return known[paths]
    return dict.fromkeys(PATH_KPIS, Reading.missing(reason))

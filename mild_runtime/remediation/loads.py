"""What moving traffic would do to each link's load, and to its own delay."""

from collections.abc import Iterable, Mapping

from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Route
from mild_runtime.remediation.remediation import LoadChange
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import SLOW_MS

Loads = dict[Endpoint, float]


def demand(traffic: int, hop: Endpoint, situation: Situation) -> float:
    """What a class offers now, or what its intents say that it needs, as a starved flow offers less."""
    classes, needs = situation.classes, 0.0
    for name in classes.by_id[traffic].intents:
        declared = situation.config.intents[name].traffic
        if declared and declared.needs and classes.of_intent[name][0].id == traffic:
            needs = max(needs, declared.needs)
    return max(needs, situation.sample.offered.get(hop, {}).get(traffic, 0.0))


def load_shifts(hop: Endpoint, detours: Iterable[Route], situation: Situation) -> Loads:
    """Rates are known by class, not by host, so a class counts in full on every hop that it newly takes."""
    link = situation.network.link_at[hop]
    gained: set[tuple[int, Endpoint, Endpoint]] = set()
    lost: set[tuple[int, Endpoint, Endpoint]] = set()
    for detour in detours:
        before, after = set(situation.routes.present(detour).hops or ()), set(detour.hops or ())
        for way in before & {link.a, link.b}:
            gained |= {(detour.traffic, way, end) for end in after - before}
            lost |= {(detour.traffic, way, end) for end in before - after}
    loads: Loads = {}
    for traffic, way, end in gained:
        # Never zero, so that an idle class still marks the hop as one that it would use.
        loads[end] = loads.get(end, 0) + max(1.0, demand(traffic, way, situation))
    for traffic, way, end in lost:
        loads[end] = loads.get(end, 0) - situation.sample.offered.get(way, {}).get(traffic, 0.0)
    return loads


def overloaded(hop: Endpoint, shifts: Loads, situation: Situation, headroom: float) -> set[Endpoint]:
    """A link of unknown capacity is taken to be no larger than the one that is in trouble."""
    health = situation.sample.health_of
    return {
        end
        for end, shift in shifts.items()
        if shift > 0 and (capacity := health(end).capacity or health(hop).capacity)
        if (health(end).bits_per_second or 0) + shift > capacity * (1 - headroom / 100)
    }


def load_changes(shifts: Mapping[Endpoint, float], situation: Situation) -> list[LoadChange]:
    changes = []
    for end, shift in sorted(shifts.items()):
        health = situation.sample.health_of(end)
        before = health.bits_per_second
        after = None if before is None else max(0.0, before + shift)
        changes.append(
            LoadChange(
                hop=situation.network.port_name(end), capacity=health.capacity, before=before, after=after
            )
        )
    return changes


def is_much_slower(route: Route, than: Route, situation: Situation) -> bool:
    """By the links' delays as they are now."""
    health = situation.sample.health_of
    own, other = (sum(health(hop).delay_ms or 0 for hop in each.hops or ()) for each in (route, than))
    return own > other + SLOW_MS

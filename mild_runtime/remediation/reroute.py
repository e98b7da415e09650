"""Plans a detour round a link for the intents that cross it, in both directions."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from mild_runtime.incidents.causes import crossing
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Route
from mild_runtime.remediation.loads import Loads, is_much_slower, load_changes, load_shifts, overloaded
from mild_runtime.remediation.policy import Action, Policy
from mild_runtime.remediation.remediation import NoPlan, PathChange, Plan, Proposal
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.telemetry.path_kpis import path_kpi

MAX_DETOURS = 2000
_MAX_ATTEMPTS = 8


def plan_reroute(hop: Endpoint, situation: Situation, policy: Policy) -> Proposal:
    """Troubled intents go first, then by priority, each on the cheapest healthy path with room for it."""
    intents, network = situation.config.intents, situation.network
    avoided = {network.description.locate(name) for name in policy.avoid}
    unfit = {hop} | {
        end for end in network.link_at if {end, end.dpid} & avoided or not _is_sound(end, situation)
    }
    candidates = [
        name for name in crossing(hop, situation) if intents[name].objective or situation.is_forecast(name)
    ]
    candidates.sort(key=lambda name: (not situation.compliance[name].troubled, -intents[name].priority))
    detours: dict[object, Route] = {}
    paths_avoiding: dict[frozenset[Endpoint], Paths] = {}
    moved, refusal = [], "no intent's traffic crosses the link"
    for name in candidates:
        try:
            own = _detour(name, hop, unfit, list(detours.values()), paths_avoiding, situation, policy)
        except NoPlan as why:
            refusal = str(why)
            continue
        detours |= {route.key: route for route in own}
        moved.append(name)
        if _suffices(hop, detours.values(), situation):
            break
    if not any(situation.compliance[name].troubled for name in moved):
        raise NoPlan(refusal)
    return _propose(hop, moved, list(detours.values()), situation)


def reroute_objection(plan: Plan, situation: Situation, policy: Policy) -> str | None:
    """Why a detour that was sound when planned no longer is."""
    shifts = load_shifts(plan.hop, plan.detours, situation)
    for end, shift in shifts.items():
        if shift > 0 and (health := situation.sample.health_of(end)).condition is not Condition.HEALTHY:
            return f"the link at {situation.network.port_name(end)} is {health.condition}"
    # Half the headroom, so that a suggestion does not come and go with every ripple of load.
    full = overloaded(plan.hop, shifts, situation, policy.headroom / 2)
    return f"the link at {situation.network.port_name(min(full))} has no room left" if full else None


def _detour(
    intent: str,
    hop: Endpoint,
    unfit: set[Endpoint],
    planned: list[Route],
    paths_avoiding: dict[frozenset[Endpoint], Paths],
    situation: Situation,
    policy: Policy,
) -> list[Route]:
    ends = situation.network.ends(hop)
    routes = [
        route
        for route in situation.routes.of_intent(intent)
        if route.host and ends.intersection(route.hops or ())
    ]
    if why := why_not_ours_to_move({route.traffic for route in routes}, situation):
        raise NoPlan(why)
    if not routes:
        raise NoPlan(f"the hosts of {intent} have not been seen yet")
    if len(routes) + len(planned) > MAX_DETOURS:
        raise NoPlan(f"{intent} would need more than {MAX_DETOURS} detours; narrow its traffic")
    avoid, lack = frozenset(unfit), "no other healthy path exists"
    for _ in range(_MAX_ATTEMPTS):
        if avoid not in paths_avoiding:
            paths_avoiding[avoid] = Paths(situation.network, avoid)
        paths = paths_avoiding[avoid]
        detours = [replace(route, hops=paths.hops(route.enters.dpid, route.leaves.dpid)) for route in routes]
        if any(detour.hops is None for detour in detours):
            break
        shifts = load_shifts(hop, [*planned, *detours], situation)
        full = overloaded(hop, shifts, situation, policy.headroom)
        if not full:
            # A longer way is worth it only for an intent that is already in trouble, and not from delay.
            worth_delay = (
                situation.compliance[intent].troubled
                and situation.sample.health_of(hop).condition is not Condition.SLOW
            )
            if not worth_delay and any(map(partial(is_much_slower, situation=situation), detours, routes)):
                raise NoPlan("the other path is slower")
            _check_objective(intent, detours, shifts, situation)
            return detours
        avoid, lack = avoid | full, "no other path has room"
    raise NoPlan(lack)


def why_not_ours_to_move(classes: Iterable[int], situation: Situation) -> str | None:
    """Our rules bypass another app's, so every intent whose traffic they take has to opt in."""
    for number in () if situation.routes.managed else classes:
        for name in situation.classes.by_id[number].intents:
            if not situation.config.intents[name].steer:
                return f"another app forwards {name}, which does not say `steer: true`"
    return None


def _suffices(hop: Endpoint, detours: Iterable[Route], situation: Situation) -> bool:
    """Other intents may stay if most of the load has moved, and the rest is far from queueing."""
    health, offered = situation.sample.health_of(hop), situation.sample.offered.get(hop, {})
    moved = sum(offered.get(traffic, 0) for traffic in {detour.traffic for detour in detours})
    rest = max(sum(offered.values()), health.bits_per_second or 0) - moved
    return health.condition is Condition.CONGESTED and moved > rest and rest < (health.capacity or 0) / 2


def _is_sound(end: Endpoint, situation: Situation) -> bool:
    return (
        situation.network.link_at[end].state is LinkState.UP
        and situation.network.switches[end.dpid].transit
        and not situation.network.is_drained(situation.network.link_at[end])
        and situation.sample.health_of(end).condition is Condition.HEALTHY
    )


def _check_objective(intent: str, detours: list[Route], shifts: Loads, situation: Situation) -> None:
    """An objective on the path itself can be tried on the new path before anything moves."""
    objective = situation.config.intents[intent].objective
    if not objective or objective.kpi in situation.config.kpis:
        return
    health = situation.sample.health_of
    paths = [[health(end).with_more(shifts.get(end, 0)) for end in detour.hops or ()] for detour in detours]
    value = path_kpi(objective.kpi, paths).value
    if value is not None and not objective.holds(value):
        raise NoPlan(f"the other path would break {objective} too, at {value:.3g}")


def _propose(hop: Endpoint, moved: list[str], detours: list[Route], situation: Situation) -> Proposal:
    network, link = situation.network, situation.network.link_at[hop]

    def names(route: Route) -> tuple[str, ...]:
        return tuple(network.name(dpid) for dpid in route.switches)

    changes = dict.fromkeys(
        (name, names(situation.routes.present(detour)), names(detour))
        for name in moved
        for detour in detours
        if detour.traffic == situation.classes.of_intent[name][0].id
    )
    ways = dict.fromkeys("-".join(after) for _, _, after in changes)
    shifts = load_shifts(hop, detours, situation)
    loaded = {end for end, shift in shifts.items() if shift > 0}
    onto = f" onto {next(iter(ways))}" if len(ways) == 1 else ""
    return Proposal(
        action=Action.REROUTE,
        summary=f"Move {', '.join(moved)} off {network.link_name(link)}{onto}, in both directions",
        intents=moved,
        touched=[
            n for n in situation.config.intents if n not in moved and loaded & situation.routes.hops_of(n)
        ],
        paths=[
            PathChange(intent=name, before=list(before), after=list(after)) for name, before, after in changes
        ],
        loads=load_changes(shifts, situation),
        plan=Plan(hop=hop, capacity=situation.sample.health_of(hop).capacity, detours=detours),
    )

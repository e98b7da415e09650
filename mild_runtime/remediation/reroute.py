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
_MAX_NAMED = 8


def plan_reroute(hop: Endpoint, situation: Situation, policy: Policy, chosen: str | None = None) -> Proposal:
    """Troubled intents go first, then by priority, each on the cheapest healthy path with room for it.

    An intent that the operator has `chosen` moves alone, even onto a slower path.
    """
    intents, network = situation.config.intents, situation.network
    unfit = {
        hop,
        *_avoided(situation, policy),
        *(end for end in network.link_at if not _is_sound(end, situation)),
    }
    candidates = [
        name
        for name in crossing(hop, situation)
        if (name == chosen if chosen else intents[name].objective or situation.forecast_of(name))
    ]
    candidates.sort(key=lambda name: (not situation.compliance[name].troubled, -intents[name].priority))
    draft = _Draft(hop, frozenset(unfit), situation, policy)
    moved, refusal = [], f"no {f'traffic of {chosen}' if chosen else 'declared traffic'} crosses the link"
    for name in candidates:
        try:
            draft.move(name, name == chosen)
        except NoPlan as why:
            refusal = str(why)
            continue
        moved.append(name)
        if draft.suffices():
            break
    if not any(name == chosen or situation.compliance[name].troubled for name in moved):
        raise NoPlan(refusal)
    return _propose(hop, moved, draft, situation)


class _Draft:
    """A plan as it grows, intent by intent."""

    def __init__(
        self, hop: Endpoint, unfit: frozenset[Endpoint], situation: Situation, policy: Policy
    ) -> None:
        self.detours: dict[object, Route] = {}
        self.shifts: Loads = {}
        self._hop = hop
        self._unfit = unfit
        self._situation = situation
        self._policy = policy
        self._health = situation.sample.health_of(hop)
        offered = situation.sample.offered.get(hop, {})
        self._load = max(sum(offered.values()), self._health.bits_per_second or 0)
        self._paths_avoiding: dict[frozenset[Endpoint], Paths] = {}

    def move(self, intent: str, chosen: bool) -> None:
        """Adds the intent's detours, or raises NoPlan and changes nothing."""
        situation, ends = self._situation, self._situation.network.ends(self._hop)
        routes = [r for r in situation.routes.of_intent(intent) if r.host and ends.intersection(r.hops or ())]
        if why := why_not_ours_to_move({route.traffic for route in routes}, situation):
            raise NoPlan(why)
        if not routes:
            raise NoPlan(f"the hosts of {intent} have not been seen yet")
        # Traffic that it shares with an intent already moved has its detour.
        new = [route for route in routes if route.key not in self.detours]
        if len(new) + len(self.detours) > MAX_DETOURS:
            raise NoPlan(f"{intent} would need more than {MAX_DETOURS} detours; narrow its traffic")
        added, shifts = self._find_room(new)
        detours = [added.get(route.key) or self.detours[route.key] for route in routes]
        # A longer way is worth it only for an intent that is already in trouble, and not from delay.
        worth_delay = situation.compliance[intent].troubled and self._health.condition is not Condition.SLOW
        if not (chosen or worth_delay) and any(
            map(partial(is_much_slower, situation=situation), detours, routes)
        ):
            raise NoPlan("the other path is slower")
        _check_objective(intent, detours, shifts, situation)
        self.detours |= added
        self.shifts = shifts

    def suffices(self) -> bool:
        """Other intents may stay if most of the load has moved, and the rest is far from queueing."""
        moved = -self.shifts.get(self._hop, 0)
        rest = self._load - moved
        congested = self._health.condition is Condition.CONGESTED
        return congested and moved > rest and rest < (self._health.capacity or 0) / 2

    def _find_room(self, routes: list[Route]) -> tuple[dict[object, Route], Loads]:
        avoid, lack = self._unfit, "no other healthy path exists"
        for _ in range(_MAX_ATTEMPTS):
            if avoid not in self._paths_avoiding:
                self._paths_avoiding[avoid] = Paths(self._situation.network, avoid)
            paths = self._paths_avoiding[avoid]
            detours = [replace(each, hops=paths.hops(each.enters.dpid, each.leaves.dpid)) for each in routes]
            if any(detour.hops is None for detour in detours):
                break
            own = load_shifts(self._hop, detours, self._situation)
            shifts = self.shifts | {end: self.shifts.get(end, 0) + shift for end, shift in own.items()}
            if not (full := overloaded(self._hop, shifts, self._situation, self._policy.headroom)):
                return {detour.key: detour for detour in detours}, shifts
            avoid, lack = avoid | full, "no other path has room"
        raise NoPlan(lack)


def reroute_objection(plan: Plan, situation: Situation, policy: Policy) -> str | None:
    """Why a detour that was sound when planned no longer is."""
    shifts, avoided = load_shifts(plan.hop, plan.detours, situation), _avoided(situation, policy)
    for end, shift in shifts.items():
        if shift > 0 and end in avoided:
            return f"the policy avoids the link at {situation.network.port_name(end)}"
        if shift > 0 and (health := situation.sample.health_of(end)).condition is not Condition.HEALTHY:
            return f"the link at {situation.network.port_name(end)} is {health.condition}"
    # Half the headroom, so that a suggestion does not come and go with every ripple of load.
    full = overloaded(plan.hop, shifts, situation, policy.headroom / 2)
    return f"the link at {situation.network.port_name(min(full))} has no room left" if full else None


def why_not_ours_to_move(classes: Iterable[int], situation: Situation) -> str | None:
    """Our rules bypass another app's, so every intent whose traffic they take has to opt in."""
    for number in () if situation.routes.managed else classes:
        for name in situation.classes.by_id[number].intents:
            if not situation.config.intents[name].steer:
                return f"another app forwards {name}, which does not say `steer: true`"
    return None


def _avoided(situation: Situation, policy: Policy) -> set[Endpoint]:
    places = {situation.network.description.locate(name) for name in policy.avoid}
    return (
        {end for end in situation.network.link_at if end in places or end.dpid in places} if places else set()
    )


def _is_sound(end: Endpoint, situation: Situation) -> bool:
    return (
        situation.network.link_at[end].state is LinkState.UP
        and situation.network.switches[end.dpid].transit
        and not situation.network.is_drained(situation.network.link_at[end])
        and situation.sample.health_of(end).condition is Condition.HEALTHY
    )


def _check_objective(intent: str, detours: list[Route], shifts: Loads, situation: Situation) -> None:
    """An objective on the path itself can be tried on the new path before anything moves."""
    if not (objective := situation.config.path_objective(intent)):
        return
    health = situation.sample.health_of
    paths = [[health(end).with_more(shifts.get(end, 0)) for end in detour.hops or ()] for detour in detours]
    value = path_kpi(objective.kpi, paths).value
    if value is not None and not objective.holds(value):
        raise NoPlan(f"the other path would break {objective} too, at {value:.3g}")


def _propose(hop: Endpoint, moved: list[str], draft: _Draft, situation: Situation) -> Proposal:
    network, link = situation.network, situation.network.link_at[hop]

    def names(route: Route) -> tuple[str, ...]:
        return tuple(network.name(dpid) for dpid in route.switches)

    changes = dict.fromkeys(
        (name, names(route), names(draft.detours[route.key]))
        for name in moved
        for route in situation.routes.of_class(situation.classes.of_intent[name][0])
        if route.key in draft.detours
    )
    ways = dict.fromkeys("-".join(after) for _, _, after in changes)
    shifts, staying = draft.shifts, situation.config.intents.keys() - moved
    who = ", ".join(moved) if len(moved) <= _MAX_NAMED else f"{len(moved)} intents"
    loaded = {end for end, shift in shifts.items() if shift > 0}
    onto = f" onto {next(iter(ways))}" if len(ways) == 1 else ""
    return Proposal(
        action=Action.REROUTE,
        summary=f"Move {who} off {network.link_name(link)}{onto}, in both directions",
        intents=moved,
        touched=[n for n in sorted(staying) if loaded & situation.routes.hops_of(n)],
        paths=[
            PathChange(intent=name, before=list(before), after=list(after)) for name, before, after in changes
        ],
        loads=load_changes(shifts, situation),
        plan=Plan(
            hop=hop, capacity=situation.sample.health_of(hop).capacity, detours=list(draft.detours.values())
        ),
    )

"""Plans meters, which act on traffic as it enters a congested link or a service, and nowhere else."""

from mild_runtime.incidents.causes import crossing
from mild_runtime.network.classes import TrafficClass
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Limit
from mild_runtime.remediation.loads import demand, load_changes
from mild_runtime.remediation.policy import Action, Policy
from mild_runtime.remediation.remediation import NoPlan, Plan, Proposal
from mild_runtime.situation import Situation
from mild_runtime.units import format_rate

_CULPRIT_SHARE = 0.1
"""Of the link's capacity. Less than this is not part of the cause."""
_DEFAULT_FLOOR_SHARE = 0.05
_LEAST_CUT = 0.9
_LEAST_RATE = 1e3
"""Meters count in whole kilobits a second."""


def plan_limit(hop: Endpoint, situation: Situation, policy: Policy) -> Proposal:
    network, config = situation.network, situation.config
    capacity = situation.sample.health_of(hop).capacity
    _require_meters(hop, situation)
    if not capacity:
        raise NoPlan("the link's capacity is not known; declare it in the topology file")
    troubled = [name for name in crossing(hop, situation) if situation.compliance[name].troubled]
    if not troubled:
        raise NoPlan("no troubled intent crosses the link")
    rank = max(config.intents[name].priority for name in troubled)
    protected = [name for name in troubled if config.intents[name].priority == rank]

    def may_limit(traffic: TrafficClass | None) -> bool:
        if traffic is None or set(traffic.intents) & set(protected):
            return False
        return bool(traffic.limitable) or all(
            config.intents[name].priority < rank for name in traffic.intents
        )

    offered, by_id = situation.sample.offered.get(hop, {}), situation.classes.by_id
    culprits = {
        n: rate
        for n, rate in offered.items()
        if may_limit(by_id.get(n)) and rate >= _CULPRIT_SHARE * capacity
    }
    if not culprits:
        raise NoPlan("the load is not from traffic that is limitable or of a lower priority")
    rest = sum(
        demand(n, hop, situation) if n in by_id else rate for n, rate in offered.items() if n not in culprits
    )
    total = sum(culprits.values())
    share = min(_LEAST_CUT, (capacity * (1 - policy.headroom / 100) - rest) / total)
    rates = {
        n: round(max(share * rate, _floor(by_id[n], capacity, situation)), -3) for n, rate in culprits.items()
    }
    limits = [Limit(n, hop, max(rate, _LEAST_RATE)) for n, rate in rates.items() if rate < culprits[n]]
    after = rest + sum(min(rates[n], culprits[n]) for n in culprits)
    if not limits or after > capacity:
        raise NoPlan("limiting what may be limited, down to its floor, would not free the link")
    what = " and ".join(
        f"{by_id[each.traffic].name} to {format_rate(each.bits_per_second)}" for each in limits
    )
    sent = situation.sample.health_of(hop).bits_per_second or 0
    return Proposal(
        action=Action.LIMIT,
        summary=f"Limit {what} as it leaves {network.port_name(hop)}",
        intents=protected,
        touched=sorted({name for each in limits for name in by_id[each.traffic].intents}),
        loads=load_changes({hop: after - sent}, situation),
        plan=Plan(hop=hop, capacity=capacity, limits=limits),
    )


def plan_chosen_limit(name: str, end: Endpoint, rate: float, situation: Situation) -> Proposal:
    """On whichever direction of the link the named traffic takes."""
    classes, network = situation.classes, situation.network
    traffic = next((each for each in classes.by_id.values() if each.limitable == name), None)
    traffic = traffic or classes.of_intent[name][0]
    taken = {hop for route in situation.routes.of_class(traffic) for hop in route.hops or ()}
    hop = next((way for way in (end, network.link_at[end].far_end(end)) if way in taken), None)
    if hop is None:
        raise NoPlan(f"the traffic of {name} does not cross that link")
    _require_meters(hop, situation)
    capacity = situation.sample.health_of(hop).capacity
    if rate < (floor := max(_floor(traffic, capacity or 0, situation), _LEAST_RATE)):
        raise NoPlan(f"{name} may not be held below {format_rate(floor)}; `needs` or `floor` sets that")
    if capacity and rate >= capacity:
        raise NoPlan(f"the link carries only {format_rate(capacity)}, so that would limit nothing")
    offered = situation.sample.offered.get(hop, {}).get(traffic.id, 0)
    return Proposal(
        action=Action.LIMIT,
        summary=f"Limit {name} to {format_rate(rate)} as it leaves {network.port_name(hop)}",
        intents=[],
        touched=sorted(traffic.intents),
        loads=load_changes({hop: min(0, rate - offered)}, situation),
        plan=Plan(hop=hop, capacity=capacity, limits=[Limit(traffic.id, hop, rate)]),
    )


def plan_admit(intent: str, situation: Situation) -> Proposal:
    """Holds an overloaded service's requests to what its intent says that it needs."""
    declared = situation.config.intents[intent].traffic
    if not declared or not declared.needs:
        raise NoPlan(f"{intent} does not declare the rate that its traffic needs")
    requests = situation.classes.of_intent[intent][0]
    doors = {route.leaves for route in situation.routes.of_class(requests)}
    if len(doors) != 1:
        raise NoPlan(f"the requests of {intent} go to {len(doors)} ports, not to one")
    (door,) = doors
    _require_meters(door, situation)
    offered = situation.sample.offered.get(door, {}).get(requests.id, 0)
    if offered * _LEAST_CUT <= declared.needs:
        raise NoPlan(f"{intent} is not getting more requests than it declares")
    return Proposal(
        action=Action.ADMIT,
        summary=f"Admit only {format_rate(declared.needs)} of the {format_rate(offered)} sent to {intent}",
        intents=[intent],
        touched=[name for name in requests.intents if name != intent],
        plan=Plan(hop=door, capacity=None, limits=[Limit(requests.id, door, declared.needs)]),
    )


def limit_objection(plan: Plan, situation: Situation) -> str | None:
    """Why a limit that was sound when planned no longer is."""
    for limit in plan.limits:
        traffic = situation.classes.by_id[limit.traffic]
        # Meters count in whole kilobits, so a rate at the floor may have been rounded down.
        if limit.bits_per_second + _LEAST_RATE <= (floor := _floor(traffic, 0, situation)):
            return f"{traffic.name} may no longer be held below {format_rate(floor)}"
        ways = ((*(route.hops or ()), route.leaves) for route in situation.routes.of_class(traffic))
        offered = situation.sample.offered.get(limit.hop, {}).get(limit.traffic)
        if not offered and not any(limit.hop in way for way in ways):
            return "its traffic no longer crosses the link"
    return None


def _require_meters(port: Endpoint, situation: Situation) -> None:
    if not situation.routes.managed:
        raise NoPlan("a meter would have to sit in the other app's flows")
    if (
        port.dpid not in situation.network.switches
        or not situation.network.switches[port.dpid].features.meters
    ):
        raise NoPlan(f"switch {situation.network.name(port.dpid)} has no meters")


def _floor(traffic: TrafficClass, capacity: float, situation: Situation) -> float:
    config = situation.config
    floors = [config.limitable[traffic.limitable].floor] if traffic.limitable else []
    floors += [declared.needs for name in traffic.intents if (declared := config.intents[name].traffic)]
    return max(filter(None, floors), default=_DEFAULT_FLOOR_SHARE * capacity)

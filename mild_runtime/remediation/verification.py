"""Watches a remediation in force: did it help, and is it still needed?"""

from collections import defaultdict, deque
from statistics import fmean

from mild_runtime.incidents.causes import crossing
from mild_runtime.intents.compliance import State
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.remediation.loads import demand, is_much_slower
from mild_runtime.remediation.policy import Action, Policy
from mild_runtime.remediation.remediation import Remediation, Verdict
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.telemetry.path_kpis import path_kpi

_HEALTHY_STEPS = 5
_SWALLOWING_STEPS = 3
_IMPROVEMENT = 0.05


class Watch:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._healthy_steps = self._swallowing_steps = 0
        self._needless_steps = 0
        self._shortfalls: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=policy.verify_steps))

    def verdict(self, remediation: Remediation, situation: Situation) -> tuple[Verdict, str] | None:
        """Call once a step. Missing data gives no verdict either way."""
        age = situation.now - (remediation.approved_at or remediation.created_at).timestamp()
        if age <= self._policy.verify_steps * situation.config.step and (
            harm := self._harm(remediation, situation)
        ):
            return Verdict.HARMED, harm
        if remediation.verdict:
            return None
        compliance = situation.compliance
        objectives = {
            name: objective
            for name in remediation.intents
            if name in compliance and (objective := situation.config.intents[name].objective)
        }
        healthy = all(compliance[name].state is State.COMPLIANT for name in objectives)
        self._healthy_steps = self._healthy_steps + 1 if healthy and objectives else 0
        if self._healthy_steps >= _HEALTHY_STEPS:
            return Verdict.HELPED, f"{', '.join(objectives)} complied for {_HEALTHY_STEPS} steps"
        stuck = []
        for name, objective in objectives.items():
            value, shortfalls = compliance[name].value, self._shortfalls[name]
            if value is None or not compliance[name].breaches:
                shortfalls.clear()
                continue
            shortfalls.append(abs(value - objective.limit))
            half = len(shortfalls) // 2
            if len(shortfalls) == shortfalls.maxlen:
                # A queue takes time to drain, so an intent that is still improving gets more.
                earlier, later = fmean(list(shortfalls)[:half]), fmean(list(shortfalls)[half:])
                stuck += [name] if later >= (1 - _IMPROVEMENT) * earlier else []
        # Undoing it would hurt an intent that it does help for the sake of one that it cannot.
        if stuck and len(stuck) == len(objectives):
            return (
                Verdict.NO_EFFECT,
                f"{', '.join(stuck)} did not improve in {self._policy.verify_steps} steps",
            )
        return None

    def _harm(self, remediation: Remediation, situation: Situation) -> str | None:
        """Only what the plan can have caused, so that an unrelated fault does not undo a good fix."""
        plan, sample, compliance = remediation.plan, situation.sample, situation.compliance

        def rate(port: Endpoint, traffic: int) -> float | None:
            return sample.offered.get(port, {}).get(traffic)

        sources = {each.traffic for each in plan.detours if each.hops and rate(each.hops[0], each.traffic)}
        swallowed = sources - {each.traffic for each in plan.detours if rate(each.leaves, each.traffic) != 0}
        self._swallowing_steps = self._swallowing_steps + 1 if swallowed else 0
        if self._swallowing_steps >= _SWALLOWING_STEPS:
            return "traffic enters the detour and does not come out"
        before = (name for name in remediation.compliant_before if name in compliance)
        broken = [name for name in before if compliance[name].state is State.VIOLATED]
        base = situation.routes.base
        added = (
            {hop for each in plan.detours for hop in set(each.hops or ()).difference(base(each).hops or ())}
            if broken
            else set()
        )
        for name in broken:
            if _is_to_blame(remediation, added, name, situation):
                return f"{name} was compliant before it, and now {compliance[name].reason}"
        return None

    def is_needless(self, remediation: Remediation, situation: Situation) -> bool:
        """Call once a step. True when the network has long looked able to do without it."""
        self._needless_steps = self._needless_steps + 1 if self._could_go(remediation, situation) else 0
        return self._needless_steps >= self._policy.release_steps

    def _could_go(self, remediation: Remediation, situation: Situation) -> bool:
        plan, sample = remediation.plan, situation.sample
        returning: dict[Endpoint, dict[int, float]] = defaultdict(dict)
        for detour in plan.detours:
            own, base = detour.hops or (), situation.routes.base(detour).hops
            if base is None and situation.routes.managed:
                return False
            # Another app's flows for the old path may have timed out, but the link that was bad is known.
            base = (plan.hop,) if base is None else base
            rate = min((demand(detour.traffic, hop, situation) for hop in own), default=0.0)
            for hop in set(base).difference(own):
                returning[hop][detour.traffic] = rate
        for limit in plan.limits:
            offered = sample.offered.get(limit.hop, {}).get(limit.traffic)
            # TCP offers little more than its meter passes, so being near the limit means wanting more.
            if offered is None or offered > 0.7 * limit.bits_per_second:
                return False
            if limit.hop in situation.network.link_at:
                returning[limit.hop][limit.traffic] = 0.0
        for hop, rates in returning.items():
            health, link = sample.health_of(hop), situation.network.link_at.get(hop)
            if not link or link.state is not LinkState.UP or health.condition is not Condition.HEALTHY:
                return False
            capacity, load = (
                health.capacity or plan.capacity,
                (health.bits_per_second or 0) + sum(rates.values()),
            )
            if capacity and load > capacity * (1 - 1.5 * self._policy.headroom / 100):
                return False
        return all(self._base_would_do(name, returning, situation) for name in remediation.intents)

    @staticmethod
    def _base_would_do(
        intent: str, returning: dict[Endpoint, dict[int, float]], situation: Situation
    ) -> bool:
        if not (objective := situation.config.path_objective(intent)):
            return True
        paths = [
            [
                situation.sample.health_of(hop).with_more(sum(returning.get(hop, {}).values()))
                for hop in hops or ()
            ]
            for hops in {
                situation.routes.base(route).hops or tuple(returning)
                for route in situation.routes.of_intent(intent)
            }
        ]
        value = path_kpi(objective.kpi, paths).value if paths else None
        return value is not None and bool(objective.holds(value))


def _is_to_blame(remediation: Remediation, added: set[Endpoint], intent: str, situation: Situation) -> bool:
    if remediation.action is Action.ADMIT:
        return intent in remediation.touched
    routes, health = situation.routes, situation.sample.health_of
    if remediation.plan.limits and not remediation.incident_id and intent in remediation.touched:
        # As with a suggested limit, an intent may be given up only for one of higher priority.
        intents, sharing = situation.config.intents, crossing(remediation.plan.hop, situation)
        return all(intents[name].priority <= intents[intent].priority for name in sharing)
    if not (shared := added & routes.hops_of(intent)):
        return False
    if objective := situation.config.path_objective(intent):
        others = [
            [health(hop) for hop in each.hops or () if hop not in shared] for each in routes.of_intent(intent)
        ]
        value = path_kpi(objective.kpi, others).value
        return value is not None and bool(objective.holds(value))
    own = [each for each in routes.of_intent(intent) if intent in remediation.intents]
    return any(health(hop).harmful for hop in shared) or any(
        is_much_slower(each, routes.base(each), situation) for each in own
    )

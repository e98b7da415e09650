"""Watches a remediation in force: did it help, and is it still needed?"""

from collections import defaultdict, deque
from statistics import fmean

from mild_runtime.intents.compliance import State
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.network.routes import why_broken
from mild_runtime.remediation.loads import demand
from mild_runtime.remediation.policy import Policy
from mild_runtime.remediation.remediation import Remediation, Verdict
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.telemetry.path_kpis import path_kpi

_HEALTHY_STEPS = 5
_IMPROVEMENT = 0.05


class Watch:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._healthy_steps = 0
        self._needless_steps = 0
        self._shortfalls: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=policy.verify_steps))

    def verdict(self, remediation: Remediation, situation: Situation) -> tuple[Verdict, str] | None:
        """Call once a step. Missing data gives no verdict either way."""
        compliance = situation.compliance
        for name in remediation.compliant_before:
            if name in compliance and compliance[name].state is State.VIOLATED:
                return Verdict.HARMED, f"{name} was compliant before it, and now {compliance[name].reason}"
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

    def is_needless(self, remediation: Remediation, situation: Situation) -> bool:
        """Call once a step. True when the network has long looked able to do without it."""
        self._needless_steps = self._needless_steps + 1 if self._could_go(remediation, situation) else 0
        return self._needless_steps >= self._policy.release_steps

    def _could_go(self, remediation: Remediation, situation: Situation) -> bool:
        plan, sample = remediation.plan, situation.sample
        returning: dict[Endpoint, dict[int, float]] = defaultdict(dict)
        for detour in plan.detours:
            own, base = detour.hops or (), situation.routes.base(detour).hops
            if base is None:
                return False
            rate = min((demand(detour.traffic, hop, situation) for hop in own), default=0.0)
            for hop in set(base).difference(own):
                returning[hop][detour.traffic] = rate
        for limit in plan.limits:
            offered = sample.offered.get(limit.hop, {}).get(limit.traffic)
            # TCP offers little more than its meter passes, so being near the limit means wanting more.
            if offered is None or offered > 0.7 * limit.bits_per_second:
                return False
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
        declared = situation.config.intents.get(intent)
        if not declared or not declared.objective or declared.objective.kpi in situation.config.kpis:
            return True
        paths = [
            [
                situation.sample.health_of(hop).with_more(sum(returning.get(hop, {}).values()))
                for hop in hops or ()
            ]
            for hops in {situation.routes.base(route).hops for route in situation.routes.of_intent(intent)}
        ]
        value = path_kpi(declared.objective.kpi, paths).value if paths else None
        return value is not None and bool(declared.objective.holds(value))


def why_void(remediation: Remediation, situation: Situation) -> str | None:
    """Why a plan in force can no longer do its job."""
    if not situation.routes.managed:
        return "another app now forwards the traffic"
    if not remediation.plan.classes <= situation.classes.by_id.keys():
        return "its traffic is no longer declared"
    return next(
        filter(None, (why_broken(each, situation.network) for each in remediation.plan.detours)), None
    )

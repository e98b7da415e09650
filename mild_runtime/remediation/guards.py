"""Checks between a plan and the switches. Each gives its reason for refusing, and none fails open."""

from collections.abc import Collection, Iterable

import numpy as np

from mild_runtime.incidents.causes import crossing
from mild_runtime.incidents.incident import Incident
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import Mode
from mild_runtime.network.routes import has_its_host, why_cut
from mild_runtime.remediation.limit import limit_objection
from mild_runtime.remediation.policy import Policy
from mild_runtime.remediation.remediation import IN_FORCE, Plan, Proposal, Remediation, Stage, Verdict
from mild_runtime.remediation.reroute import reroute_objection, why_not_ours_to_move
from mild_runtime.situation import Situation

HOUR_S = 3600.0
_FRESH_STEPS, _FRESH_S = 3, 3.0


def cannot_act(situation: Situation) -> str | None:
    """Why nothing may be suggested or applied at all."""
    if situation.config.mode is Mode.OBSERVE:
        return "the mode is observe"
    if situation.hands_off:
        return "network.forwarding is not set, and another app forwards the traffic"
    return None


def too_early(incident: Incident, situation: Situation, policy: Policy) -> str | None:
    """Most rises level off, and waiting is the only way to tell."""
    chances = (failure_chance(name, situation, policy.lead_steps) for name in incident.troubled)
    if any(chance >= policy.confidence for chance in chances):
        return None
    return f"a failure within {policy.lead_steps} steps is less than {policy.confidence:g}% likely"


def failure_chance(intent: str, situation: Situation, steps: int) -> float:
    """In percent. A site model gives no chances: its alert has been placed by this site's own budget."""
    compliance, forecast = situation.compliance.get(intent), situation.forecast_of(intent)
    if not compliance or not compliance.troubled:
        return 0
    if compliance.state is State.VIOLATED or not forecast or not forecast.within:
        return 100
    horizons, chances = zip(*sorted(forecast.within.items()), strict=True)
    return 100 * float(np.interp(steps, horizons, chances))


def not_now(situation: Situation) -> str | None:
    """Why an approval has to be tried again later."""
    if situation.paused:
        return "remediation is paused"
    if not situation.sample.kpis:
        return "nothing has been measured yet"
    if (age := situation.now - situation.sample.time) > max(_FRESH_STEPS * situation.config.step, _FRESH_S):
        return f"the latest measurements are {age:.0f}s old"
    return None


def races(plan: Plan, situation: Situation, others: Iterable[Remediation]) -> str | None:
    """Two detours must not both count on room that the first has yet to be seen taking."""
    for other in others:
        unmeasured = (
            other.approved_at
            and situation.sample.time - other.approved_at.timestamp() < situation.config.step
        )
        if other.state in IN_FORCE and unmeasured and other.plan.hops & plan.hops:
            return f"remediation {other.id} has just moved traffic onto the same links"
    return None


def outdated(
    proposal: Proposal, situation: Situation, policy: Policy, others: Iterable[Remediation]
) -> str | None:
    """Why a plan no longer fits the network."""
    plan = proposal.plan
    if why := why_void(plan, situation):
        return why
    link = situation.network.link_at.get(plan.hop)
    if not link and not situation.network.is_edge(plan.hop):
        return "its link is gone"
    if link and situation.network.is_drained(link):
        return "its link is under maintenance"
    limited = {(each.traffic, each.hop) for each in plan.limits}
    for other in others:
        if other.state in IN_FORCE and any((each.traffic, each.hop) in limited for each in other.plan.limits):
            return f"remediation {other.id} already limits that traffic"
    if plan.detours and not any(
        plan.hop in (situation.routes.present(each).hops or ()) for each in plan.detours
    ):
        return "its traffic no longer crosses the link"
    return reroute_objection(plan, situation, policy) if plan.detours else limit_objection(plan, situation)


def why_void(plan: Plan, situation: Situation) -> str | None:
    """Why a plan cannot do its job, even if it is already in force."""
    if not plan.classes <= situation.classes.by_id.keys():
        return "its traffic is no longer declared"
    if plan.limits and not situation.routes.managed:
        return "another app now forwards the traffic"
    # One host that leaves takes only its own route with it.
    left = [each for each in plan.detours if has_its_host(each, situation.network)]
    if {each.traffic for each in left} != {each.traffic for each in plan.detours}:
        return "its hosts have moved or gone"
    if any(
        not situation.network.switches[each.hop.dpid].features.meters
        for each in plan.limits
        if each.hop.dpid in situation.network.switches
    ):
        return "its switch has no meters, or refused one"
    broken = (why_cut(each, situation.network) for each in left)
    return why_not_ours_to_move(plan.classes, situation) or next(filter(None, broken), None)


def why_orphaned(remediation: Remediation, situation: Situation) -> str | None:
    """A limit must not go on dropping traffic for the sake of nobody."""
    if not (remediation.plan.limits and remediation.intents):
        return None
    if situation.config.intents.keys() & remediation.intents or crossing(remediation.plan.hop, situation):
        return None
    return "the intents that it protected are no longer declared"


def replacement(remediation: Remediation, others: Iterable[Remediation]) -> Remediation | None:
    """A later detour that has helped, for all the same traffic. Its release must not bring this one back."""
    own = {each.key for each in remediation.plan.detours}
    later = (each for each in others if own and each.id > remediation.id and each.state is Stage.APPLIED)
    helped = (each for each in later if each.verdict is Verdict.HELPED)
    return next((each for each in helped if own <= {detour.key for detour in each.plan.detours}), None)


def needs_a_person(
    remediation: Remediation, situation: Situation, policy: Policy, recent: Collection[Remediation]
) -> str | None:
    """Why a standing rule may not approve it. `recent` were applied or undone in the last hour."""
    if not policy.stands_for(remediation.action, [*remediation.intents, *remediation.touched]):
        return "no standing rule covers it"
    hour_ago = situation.now - HOUR_S
    approvals = sum(each.approved_at.timestamp() >= hour_ago for each in recent if each.approved_at)
    if approvals >= policy.changes_an_hour:
        return f"the budget of {policy.changes_an_hour} changes an hour is spent"
    for other in recent:
        if other.plan.classes.isdisjoint(remediation.plan.classes):
            continue
        if other.state in (Stage.ROLLED_BACK, Stage.FAILED) and other.action is remediation.action:
            return f"remediation {other.id} of the same traffic was undone within the hour"
        changed_at = other.ended_at or other.approved_at
        if (
            changed_at
            and situation.now - changed_at.timestamp() < policy.cooldown_steps * situation.config.step
        ):
            return f"remediation {other.id} changed the same traffic a moment ago"
    return None

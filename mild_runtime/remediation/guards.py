"""Checks between a plan and the switches. Each gives its reason for refusing, and none fails open."""

from collections.abc import Collection, Iterable

from mild_runtime.intents.config import Mode
from mild_runtime.remediation.policy import Policy
from mild_runtime.remediation.remediation import IN_FORCE, Proposal, Remediation, Stage
from mild_runtime.remediation.reroute import reroute_objection
from mild_runtime.situation import Situation

_FRESH_STEPS, _FRESH_S = 3, 3.0


def cannot_act(situation: Situation) -> str | None:
    """Why nothing may be suggested or applied at all."""
    if situation.config.mode is Mode.OBSERVE:
        return "the mode is observe"
    if not situation.routes.managed:
        return "another app forwards the traffic"
    return None


def not_now(situation: Situation) -> str | None:
    """Why an approval has to be tried again later."""
    if not situation.sample.health:
        return "the links have not been measured yet"
    if (age := situation.now - situation.sample.time) > max(_FRESH_STEPS * situation.config.step, _FRESH_S):
        return f"the latest measurements are {age:.0f}s old"
    return None


def outdated(
    proposal: Proposal, situation: Situation, policy: Policy, others: Iterable[Remediation]
) -> str | None:
    """Why a plan no longer fits the network."""
    plan = proposal.plan
    if not plan.classes <= situation.classes.by_id.keys():
        return "its traffic is no longer declared"
    if plan.hop not in situation.network.link_at:
        return "its link is gone"
    limited = {(each.traffic, each.hop) for each in plan.limits}
    for other in others:
        if other.state in IN_FORCE and any((each.traffic, each.hop) in limited for each in other.plan.limits):
            return f"remediation {other.id} already limits that traffic"
    if plan.detours and not any(
        plan.hop in (situation.routes.present(each).hops or ()) for each in plan.detours
    ):
        return "its traffic no longer crosses the link"
    return reroute_objection(plan, situation, policy)


def needs_a_person(
    remediation: Remediation, situation: Situation, policy: Policy, recent: Collection[Remediation]
) -> str | None:
    """Why a standing rule may not approve it. `recent` holds the approvals of the last hour."""
    if not policy.stands_for(remediation.action, [*remediation.intents, *remediation.touched]):
        return "no standing rule covers it"
    if len(recent) >= policy.changes_an_hour:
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

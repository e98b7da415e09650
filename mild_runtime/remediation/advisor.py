"""From an incident to a proposal: the policy picks the actions, and the first that can be planned wins."""

from collections.abc import Collection, Iterable, Iterator

from mild_runtime.incidents.incident import Cause, CauseKind, Incident
from mild_runtime.remediation import guards
from mild_runtime.remediation.limit import plan_admit, plan_limit
from mild_runtime.remediation.policy import Action, Policy
from mild_runtime.remediation.remediation import (
    IN_FORCE,
    NEXT_STAGES,
    NoPlan,
    Proposal,
    Remediation,
    Stage,
    Verdict,
)
from mild_runtime.remediation.reroute import plan_reroute
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.units import format_rate

_NOT_THE_NETWORK = "No network action will help: no link on the paths shows congestion, loss or delay."


def advise(
    incident: Incident,
    cause: Cause,
    situation: Situation,
    policy: Policy,
    earlier: Iterable[Remediation],
    live: Collection[Remediation],
) -> Proposal | None:
    """None while an earlier remediation awaits approval or its verdict. Raises NoPlan with the advice."""
    tried = _for(incident, cause, earlier)
    if is_in_hand(incident, cause, tried):
        return None
    actions = policy.actions_for(incident.but(cause=cause))
    if cause.kind is not CauseKind.LINK and not actions:
        raise NoPlan(next(_own_meters(incident, situation, live), _NOT_THE_NETWORK))
    if cause.condition is Condition.DOWN and not actions:
        raise NoPlan(
            "The link is down. Traffic goes round it, without approval, wherever another path exists."
        )
    if why := guards.cannot_act(situation):
        raise NoPlan(f"Nothing is suggested: {why}.")
    if why := guards.too_early(incident, situation, policy):
        raise NoPlan(f"Nothing is suggested yet: {why}.")
    reasons = [] if cause.kind is CauseKind.LINK else [_NOT_THE_NETWORK]
    for action in actions:
        try:
            _check_not_ruled_out(action, tried)
            proposal = _plan(action, cause, situation, policy)
            if why := guards.outdated(proposal, situation, policy, live):
                raise NoPlan(why)
            return proposal
        except NoPlan as why_not:
            reasons.append(f"No {action}: {why_not}.")
    raise NoPlan(" ".join(reasons) or f"The policy has no action for a link that is {cause.condition}.")


def is_in_hand(incident: Incident, cause: Cause, remediations: Iterable[Remediation]) -> bool:
    return any(
        each.state in NEXT_STAGES and each.verdict is None for each in _for(incident, cause, remediations)
    )


def _own_meters(incident: Incident, situation: Situation, live: Iterable[Remediation]) -> Iterator[str]:
    """A link looks healthy while our own meter drops what is sent onto it."""
    for each in live:
        if (
            each.state in IN_FORCE
            and each.plan.limits
            and not set(each.touched).isdisjoint(incident.troubled)
        ):
            yield f"No link is at fault, but remediation {each.id} is in force: {each.summary}."
    for name in incident.troubled:
        if (intent := situation.config.intents.get(name)) and intent.cap:
            yield f"No link is at fault, but {name} has a cap of {format_rate(intent.cap)}."


def _for(incident: Incident, cause: Cause, remediations: Iterable[Remediation]) -> list[Remediation]:
    return [
        each
        for each in remediations
        if each.incident_id == incident.id and each.cause and each.cause.key == cause.key
    ]


def _plan(action: Action, cause: Cause, situation: Situation, policy: Policy) -> Proposal:
    if action is Action.ADMIT:
        if cause.kind is not CauseKind.INTENT or not cause.name:
            raise NoPlan("the cause is not a service")
        return plan_admit(cause.name, situation)
    if not cause.hop:
        raise NoPlan("the cause is not a link")
    if action is Action.REROUTE:
        if cause.hop not in situation.network.link_at:
            raise NoPlan("no path avoids a host's own cable")
        return plan_reroute(cause.hop, situation, policy)
    if cause.condition is not Condition.CONGESTED:
        raise NoPlan("the link is not congested")
    return plan_limit(cause.hop, situation, policy)


def _check_not_ruled_out(action: Action, tried: list[Remediation]) -> None:
    for each in tried:
        failed = each.state in (Stage.REJECTED, Stage.FAILED) or each.verdict in (
            Verdict.NO_EFFECT,
            Verdict.HARMED,
        )
        if each.action is action and failed:
            raise NoPlan(f"remediation {each.id} was {each.state} ({each.reason})")

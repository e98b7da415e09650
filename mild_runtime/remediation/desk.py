"""Takes remediations from suggestion to their end. Every step is stored before a switch hears of it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mild_runtime.incidents.incident import Cause, CauseKind, Incident
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import Mode
from mild_runtime.network.description import Endpoint
from mild_runtime.network.fabric import Fabric, Overlay
from mild_runtime.network.rules import Kind
from mild_runtime.records import moment
from mild_runtime.remediation import guards
from mild_runtime.remediation.limit import plan_limit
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
from mild_runtime.remediation.verification import Watch, why_void
from mild_runtime.situation import Situation
from mild_runtime.store.database import Store

LOG = logging.getLogger(__name__)

CONTROLLER, STANDING_RULE = "controller", "standing rule"
_PLANNERS: dict[Action, Callable[[Endpoint, Situation, Policy], Proposal]] = {
    Action.REROUTE: plan_reroute,
    Action.LIMIT: plan_limit,
}
_RESUME_S = 30.0
_HOUR_S = 3600.0


class Refused(Exception):
    """A request that does not fit the remediation's state or the network's."""


class Desk:
    def __init__(self, policy: Policy, store: Store, fabric: Fabric, look: Callable[[], Situation]) -> None:
        self.live = {each.id: each for each in store.live_remediations()}
        self._policy = policy
        self._store = store
        self._fabric = fabric
        self._look = look
        self._watches: dict[int, Watch] = {}
        self._started_at: float | None = None
        self._publish()

    def approve(self, number: int, actor: str) -> Remediation:
        with self._fabric.lock:
            remediation, situation = self._get(number), self._look()
            if remediation.state in IN_FORCE:
                return remediation
            self._require(remediation, Stage.APPLYING)
            if why := guards.not_now(situation):
                raise Refused(f"remediation {number} cannot be applied now: {why}")
            if why := self._why_stale(remediation, situation):
                self._move(remediation, Stage.EXPIRED, CONTROLLER, why)
                raise Refused(f"remediation {number} is out of date: {why}")
            limited = remediation.action is Action.LIMIT
            bystanders = [] if limited else remediation.touched
            applying = self._move(
                remediation,
                Stage.APPLYING,
                actor,
                approved_by=actor,
                approved_at=moment(situation.now),
                generation=self._store.generation,
                compliant_before=[
                    name
                    for name in bystanders
                    if name in situation.compliance and situation.compliance[name].state is State.COMPLIANT
                ],
            )
            return self._carry_out(applying)

    def reject(self, number: int, actor: str) -> Remediation:
        with self._fabric.lock:
            remediation = self._get(number)
            if remediation.state is Stage.REJECTED:
                return remediation
            return self._move(remediation, Stage.REJECTED, actor, f"rejected by {actor}")

    def roll_back(self, number: int, actor: str) -> Remediation:
        with self._fabric.lock:
            remediation = self._get(number)
            if remediation.ends_as:
                return remediation
            return self._undo(remediation, Stage.ROLLED_BACK, actor, f"rolled back by {actor}")

    def resume(self) -> None:
        """Finishes what a crash or an absent switch left half done."""
        if any(each.state in (Stage.APPLYING, Stage.ROLLING_BACK) for each in self.live.values()):
            with self._fabric.lock:
                now = self._look().now
                self._started_at = self._started_at or now
                for each in list(self.live.values()):
                    ready = all(map(self._fabric.in_sync, self._switches(each)))
                    overdue = each.state is Stage.APPLYING and now - self._started_at > _RESUME_S
                    if each.state in (Stage.APPLYING, Stage.ROLLING_BACK) and (ready or overdue):
                        self._carry_out(each)

    def step(
        self, incidents: Mapping[int, Incident], confirmed: Mapping[int, Cause]
    ) -> dict[int, str | None]:
        """Gives the advice for each incident that was considered: why nothing is suggested, or None."""
        with self._fabric.lock:
            for each in list(self.live.values()):
                if each.state is Stage.SUGGESTED:
                    self._review(each, incidents.get(each.incident_id))
                elif each.state is Stage.APPLIED and not self._fabric.hands_off:
                    self._watch(each)
            advice = {number: self._suggest(incidents[number], cause) for number, cause in confirmed.items()}
            for each in list(self.live.values()):
                if each.state is Stage.SUGGESTED and each.incident_id in confirmed:
                    self._approve_by_rule(each)
            return advice

    def _suggest(self, incident: Incident, cause: Cause) -> str | None:
        situation = self._look()
        if cause.kind is not CauseKind.LINK or not cause.hop:
            return "No network action will help: no link on the paths shows congestion, loss or delay."
        if why := guards.cannot_act(situation):
            return f"Nothing is suggested: {why}."
        ends = situation.network.ends(cause.hop)
        earlier = [each for each in self._store.remediations_of(incident.id) if each.plan.hop in ends]
        if any(each.state in NEXT_STAGES and each.verdict is None for each in earlier):
            return None
        reasons = []
        for action in self._policy.actions_for(incident):
            try:
                _check_not_ruled_out(action, earlier)
                proposal = _PLANNERS[action](cause.hop, situation, self._policy)
                if why := guards.outdated(proposal, situation, self._policy, self.live.values()):
                    raise NoPlan(why)
            except NoPlan as why_not:
                reasons.append(f"No {action}: {why_not}.")
                continue
            suggestion = Remediation(
                **dict(proposal),
                id=self._store.last_remediation_id() + 1,
                incident_id=incident.id,
                evidence=f"{cause} ({cause.evidence})",
                created_at=moment(situation.now),
                expires_at=moment(situation.now + self._policy.expire_after),
            )
            self._keep(suggestion, CONTROLLER, suggestion.summary)
            return None
        return " ".join(reasons) or f"The policy has no action for a link that is {cause.condition}."

    def _review(self, suggestion: Remediation, incident: Incident | None) -> None:
        situation = self._look()
        if incident is None:
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, "the incident is over")
        elif not incident.cause.hop or suggestion.plan.hop not in situation.network.ends(incident.cause.hop):
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, "the incident's cause has changed")
        elif why := self._why_stale(suggestion, situation):
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, why)

    def _why_stale(self, suggestion: Remediation, situation: Situation) -> str | None:
        if situation.now >= suggestion.expires_at.timestamp():
            return "nobody approved it in time"
        if why := guards.cannot_act(situation):
            return why
        if guards.not_now(situation):
            return None
        return guards.outdated(suggestion, situation, self._policy, self.live.values())

    def _approve_by_rule(self, suggestion: Remediation) -> None:
        situation = self._look()
        if situation.config.mode is not Mode.AUTO:
            return
        recent = self._store.remediations_approved_since(situation.now - _HOUR_S)
        why = guards.not_now(situation) or guards.needs_a_person(suggestion, situation, self._policy, recent)
        if not why:
            try:
                self.approve(suggestion.id, STANDING_RULE)
            except Refused as refusal:
                LOG.info("%s", refusal)
        elif suggestion.reason != (reason := f"waits for approval: {why}"):
            self._keep(suggestion.but(reason=reason), CONTROLLER, reason)

    def _watch(self, remediation: Remediation) -> None:
        situation = self._look()
        watch = self._watches.setdefault(remediation.id, Watch(self._policy))
        if why := why_void(remediation, situation):
            self._undo(remediation, Stage.RELEASED, CONTROLLER, why)
        elif remediation.verdict is None and (judged := watch.verdict(remediation, situation)):
            verdict, why = judged
            if verdict is Verdict.HELPED:
                self._keep(remediation.but(verdict=verdict, reason=why), CONTROLLER, f"{verdict}: {why}")
            else:
                self._undo(remediation.but(verdict=verdict), Stage.ROLLED_BACK, CONTROLLER, why)
        elif watch.is_needless(remediation, situation):
            self._undo(remediation, Stage.RELEASED, CONTROLLER, "its cause has gone")

    def _undo(self, remediation: Remediation, ends_as: Stage, actor: str, why: str) -> Remediation:
        return self._carry_out(self._move(remediation, Stage.ROLLING_BACK, actor, why, ends_as=ends_as))

    def _carry_out(self, remediation: Remediation) -> Remediation:
        """Applied and undone both mean that the switches say so when asked."""
        self._fabric.reconcile()
        kind = Kind.DETOUR if remediation.plan.detours else Kind.LIMIT
        fault = self._fabric.read_back(self._switches(remediation), kind)
        if remediation.ends_as:
            return (
                remediation
                if fault
                else self._move(remediation, remediation.ends_as, CONTROLLER, remediation.reason)
            )
        if fault := fault or why_void(remediation, self._look()):
            return self._undo(remediation, Stage.FAILED, CONTROLLER, fault)
        return self._move(remediation, Stage.APPLIED, CONTROLLER)

    def _switches(self, remediation: Remediation) -> set[int]:
        return remediation.plan.switches & self._fabric.network.switches.keys()

    def _get(self, number: int) -> Remediation:
        return self.live.get(number) or self._store.remediation(number)

    @staticmethod
    def _require(remediation: Remediation, stage: Stage) -> None:
        if stage not in NEXT_STAGES.get(remediation.state, ()):
            why = f": {remediation.reason}" if remediation.reason else ""
            raise Refused(f"remediation {remediation.id} is {remediation.state}{why}")

    def _move(
        self, remediation: Remediation, stage: Stage, actor: str, why: str | None = None, **more: Any
    ) -> Remediation:
        self._require(remediation, stage)
        ended_at = None if stage in NEXT_STAGES else moment(self._look().now)
        return self._keep(remediation.but(state=stage, reason=why, ended_at=ended_at, **more), actor, why)

    def _keep(self, remediation: Remediation, actor: str, note: str | None) -> Remediation:
        self._store.save_remediation(remediation, self._look().now, actor, note)
        LOG.info("remediation %s is %s%s", remediation.id, remediation.state, f": {note}" if note else "")
        self.live[remediation.id] = remediation
        if remediation.state not in NEXT_STAGES:
            del self.live[remediation.id]
            self._watches.pop(remediation.id, None)
        self._publish()
        return remediation

    def _publish(self) -> None:
        in_force = sorted(
            (each for each in self.live.values() if each.state in IN_FORCE), key=lambda each: each.id
        )
        self._fabric.overlay = Overlay(
            tuple(detour for each in in_force for detour in each.plan.detours),
            tuple(limit for each in in_force for limit in each.plan.limits),
        )


def _check_not_ruled_out(action: Action, earlier: list[Remediation]) -> None:
    for each in earlier:
        if each.action is action and (
            each.state in (Stage.REJECTED, Stage.FAILED)
            or each.verdict in (Verdict.NO_EFFECT, Verdict.HARMED)
        ):
            raise NoPlan(f"remediation {each.id} was {each.state} ({each.reason})")

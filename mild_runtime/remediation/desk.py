"""Takes remediations from suggestion to their end. Every step is stored before a switch hears of it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mild_runtime.incidents.incident import Cause, Incident
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import Mode
from mild_runtime.network.blueprint import Overlay
from mild_runtime.network.diff import Phase
from mild_runtime.network.fabric import Fabric
from mild_runtime.network.rule_text import describe_change
from mild_runtime.network.rules import Kind
from mild_runtime.records import moment
from mild_runtime.remediation import guards
from mild_runtime.remediation.advisor import advise, is_in_hand
from mild_runtime.remediation.caution import Caution
from mild_runtime.remediation.manual import plan_manual
from mild_runtime.remediation.policy import Policy
from mild_runtime.remediation.remediation import (
    IN_FORCE,
    NEXT_STAGES,
    NoPlan,
    Proposal,
    Remediation,
    Stage,
    Verdict,
)
from mild_runtime.remediation.verification import Watch
from mild_runtime.situation import Situation
from mild_runtime.store.database import Store

LOG = logging.getLogger(__name__)

CONTROLLER, STANDING_RULE = "controller", "standing rule"
_MAX_RULES_SHOWN = 500
_RESUME_S = 30.0
MAX_LIVE = 1000


class Refused(Exception):
    """A request that does not fit the remediation's state or the network's."""

    def __init__(self, message: str, instead: Remediation | None = None) -> None:
        super().__init__(message)
        self.instead = instead


class Desk:
    def __init__(
        self,
        policy: Policy,
        store: Store,
        fabric: Fabric,
        look: Callable[[], Situation],
        inputs: Callable[[Incident, list[Remediation]], bytes],
        announce: Callable[[Remediation], None],
    ) -> None:
        self.live = {each.id: each for each in store.live_remediations()}
        self.policy = policy
        self._store = store
        self._fabric = fabric
        self._look = look
        self._inputs = inputs
        self._announce = announce
        self._confirmed: dict[int, tuple[Incident, Cause]] = {}
        self._watches: dict[int, Watch] = {}
        self._caution = Caution()
        self._started_at: float | None = None
        self._publish()

    def request(self, traffic: str, link: str, rate: float | None, actor: str, dry_run: bool) -> Remediation:
        """A reroute, or with a rate a limit, that waits for approval. A dry run is not kept: its id is 0."""
        with self._fabric.lock:
            situation = self._look()
            try:
                if why := guards.cannot_act(situation):
                    raise NoPlan(why)
                proposal = plan_manual(traffic, link, rate, situation, self.policy)
                if why := guards.outdated(proposal, situation, self.policy, self.live.values()):
                    raise NoPlan(why)
            except NoPlan as why_not:
                raise Refused(f"nothing can be planned: {why_not}") from None
            suggestion = self._draw_up(proposal, None, None)
            if dry_run:
                return suggestion.but(id=0)
            if len(self.live) >= MAX_LIVE:
                raise Refused(f"{MAX_LIVE} remediations are already waiting or in force")
            return self._keep(suggestion, actor, suggestion.summary)

    def approve(self, number: int, actor: str) -> Remediation:
        with self._fabric.lock:
            remediation, situation = self._get(number), self._look()
            if remediation.state in IN_FORCE:
                return remediation
            if remediation.state is Stage.SUGGESTED and (why := self._why_stale(remediation, situation)):
                remediation = self._move(remediation, Stage.EXPIRED, CONTROLLER, why)
            if remediation.state is Stage.EXPIRED:
                raise Refused(
                    f"remediation {number} is out of date: {remediation.reason}", self._successor(remediation)
                )
            self._require(remediation, Stage.APPLYING)
            if why := guards.not_now(situation) or guards.races(
                remediation.plan, situation, self.live.values()
            ):
                raise Refused(f"remediation {number} cannot be applied now: {why}")
            applying = self._move(
                remediation,
                Stage.APPLYING,
                actor,
                approved_by=actor,
                approved_at=moment(situation.now),
                generation=self._store.generation,
                compliant_before=[
                    n for n, each in situation.compliance.items() if each.state is State.COMPLIANT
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
            if self._fabric.hands_off and remediation.state in IN_FORCE:
                raise Refused(self._fabric.hands_off)
            return self._undo(remediation, Stage.ROLLED_BACK, actor, f"rolled back by {actor}")

    def resume(self) -> None:
        """Finishes what a crash or an absent switch left half done."""
        unfinished = any(each.state in (Stage.APPLYING, Stage.ROLLING_BACK) for each in self.live.values())
        if unfinished and not self._fabric.hands_off:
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
                    self._review(each, incidents)
                elif each.state is Stage.APPLIED and not self._fabric.hands_off:
                    self._watch(each)
            self._confirmed = {number: (incidents[number], cause) for number, cause in confirmed.items()}
            advice = {number: self._suggest(*each) for number, each in self._confirmed.items()}
            for each in list(self.live.values()):
                if each.state is Stage.SUGGESTED and each.incident_id in confirmed:
                    self._approve_by_rule(each)
            return advice

    def _suggest(self, incident: Incident, cause: Cause) -> str | None:
        if is_in_hand(incident, cause, self.live.values()):
            return None
        situation, earlier = self._look(), self._store.remediations_of(incident.id)
        policy = self._caution.policy_for(cause, self.policy, situation.now)
        try:
            proposal = advise(incident, cause, situation, policy, earlier, self.live.values())
        except NoPlan as advice:
            return str(advice)
        if proposal:
            suggestion = self._draw_up(proposal, incident.id, cause)
            others = list(({each.id: each for each in earlier} | self.live).values())
            self._keep(suggestion, CONTROLLER, suggestion.summary, self._inputs(incident, others))
        return None

    def _draw_up(self, proposal: Proposal, incident: int | None, cause: Cause | None) -> Remediation:
        now, plan = self._look().now, proposal.plan
        rules, undo = map(self._listing, self._fabric.blueprint.preview(plan.detours, plan.limits))
        return Remediation(
            **dict(proposal),
            id=self._store.last_remediation_id() + 1,
            incident_id=incident,
            cause=cause,
            rules=rules,
            undo=undo,
            created_at=moment(now),
            expires_at=moment(now + self.policy.expire_after),
        )

    def _successor(self, stale: Remediation) -> Remediation | None:
        if stale.incident_id is None:
            return None
        if confirmed := self._confirmed.get(stale.incident_id):
            self._suggest(*confirmed)
        waiting = (each for each in self.live.values() if each.state is Stage.SUGGESTED)
        return next((each for each in waiting if each.incident_id == stale.incident_id), None)

    def _listing(self, phases: list[Phase]) -> list[str]:
        changes = [(dpid, each) for phase in phases for dpid, own in phase.changes.items() for each in own]
        name, more = self._fabric.network.name, len(changes) - _MAX_RULES_SHOWN
        listing = [f"{name(dpid)}: {describe_change(each)}" for dpid, each in changes[:_MAX_RULES_SHOWN]]
        return [*listing, f"and {more} more"] if more > 0 else listing

    def _review(self, suggestion: Remediation, incidents: Mapping[int, Incident]) -> None:
        incident = incidents.get(suggestion.incident_id or 0)
        if suggestion.incident_id and incident is None:
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, "no intent is in trouble any more")
            if suggestion.cause and not self._store.incident(suggestion.incident_id).violated_at:
                self._caution.was_needless(suggestion.cause, self._look().now)
        elif incident and suggestion.cause and incident.cause.key != suggestion.cause.key:
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, "the incident's cause has changed")
        elif why := self._why_stale(suggestion, self._look()):
            self._move(suggestion, Stage.EXPIRED, CONTROLLER, why)

    def _why_stale(self, suggestion: Remediation, situation: Situation) -> str | None:
        if situation.now >= suggestion.expires_at.timestamp():
            return "nobody approved it in time"
        if why := guards.cannot_act(situation):
            return why
        if guards.not_now(situation):
            return None
        return guards.outdated(suggestion, situation, self.policy, self.live.values())

    def _approve_by_rule(self, suggestion: Remediation) -> None:
        situation = self._look()
        if situation.config.mode is not Mode.AUTO:
            return
        recent = self._store.remediations_changed_since(situation.now - guards.HOUR_S)
        why = guards.not_now(situation) or guards.needs_a_person(suggestion, situation, self.policy, recent)
        if not why:
            try:
                self.approve(suggestion.id, STANDING_RULE)
            except Refused as refusal:
                LOG.info("%s", refusal)
        elif suggestion.reason != (reason := f"waits for approval: {why}"):
            self._keep(suggestion.but(reason=reason), CONTROLLER, reason)

    def _watch(self, remediation: Remediation) -> None:
        situation = self._look()
        watch = self._watches.setdefault(remediation.id, Watch(self.policy))
        plan, declared = remediation.plan, situation.classes.by_id.keys()
        if plan.classes - declared and plan.classes & declared:
            # Deleting one intent must not put the others back on a bad link.
            note = "some of its traffic is no longer declared, and it stays for the rest"
            remediation = self._keep(remediation.but(plan=plan.only_for(declared)), CONTROLLER, note)
        if why := guards.why_void(remediation.plan, situation) or guards.why_orphaned(remediation, situation):
            self._undo(remediation, Stage.RELEASED, CONTROLLER, why)
        elif situation.paused:
            return
        elif judged := watch.verdict(remediation, situation):
            verdict, why = judged
            if verdict is Verdict.HELPED or (verdict is Verdict.NO_EFFECT and not remediation.incident_id):
                self._keep(remediation.but(verdict=verdict, reason=why), CONTROLLER, f"{verdict}: {why}")
            else:
                self._undo(remediation.but(verdict=verdict), Stage.ROLLED_BACK, CONTROLLER, why)
        elif successor := guards.replacement(remediation, self.live.values()):
            self._undo(remediation, Stage.RELEASED, CONTROLLER, f"remediation {successor.id} replaces it")
        elif remediation.incident_id and watch.is_needless(remediation, situation):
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
        if fault := fault or guards.why_void(remediation.plan, self._look()):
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

    def _keep(
        self, remediation: Remediation, actor: str, note: str | None, inputs: bytes | None = None
    ) -> Remediation:
        self._store.save_remediation(remediation, self._look().now, actor, note, inputs)
        self._announce(remediation)
        about = {"remediation": remediation.id, "state": remediation.state}
        LOG.info("remediation %s is %s%s", *about.values(), f": {note}" if note else "", extra=about)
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
        self._fabric.blueprint.overlay = Overlay(
            tuple(detour for each in in_force for detour in each.plan.detours),
            tuple(limit for each in in_force for limit in each.plan.limits),
        )

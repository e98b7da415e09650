"""A remediation as it is stored and served, and the states that it passes through."""

from collections.abc import Container
from datetime import datetime
from enum import StrEnum
from typing import Self

from mild_runtime.incidents.incident import Cause
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Limit, Route
from mild_runtime.records import Record
from mild_runtime.remediation.policy import Action


class Stage(StrEnum):
    SUGGESTED = "suggested"
    APPLYING = "applying"
    APPLIED = "applied"
    ROLLING_BACK = "rolling_back"
    ROLLED_BACK = "rolled_back"
    RELEASED = "released"
    FAILED = "failed"
    REJECTED = "rejected"
    EXPIRED = "expired"


NEXT_STAGES = {
    Stage.SUGGESTED: {Stage.APPLYING, Stage.REJECTED, Stage.EXPIRED},
    Stage.APPLYING: {Stage.APPLIED, Stage.ROLLING_BACK},
    Stage.APPLIED: {Stage.ROLLING_BACK},
    Stage.ROLLING_BACK: {Stage.ROLLED_BACK, Stage.RELEASED, Stage.FAILED},
}
IN_FORCE = (Stage.APPLYING, Stage.APPLIED)


class Verdict(StrEnum):
    HELPED = "helped"
    NO_EFFECT = "no_effect"
    HARMED = "harmed"


class NoPlan(Exception):
    """An action cannot be taken. The message tells the operator why."""


class Plan(Record):
    hop: Endpoint
    """Where the trouble is: the way onto a link, or to an overloaded service."""
    capacity: float | None
    """Of that link, in bits a second. An undeclared one shows only while the link overflows."""
    detours: list[Route] = []
    limits: list[Limit] = []

    @property
    def switches(self) -> set[int]:
        return {dpid for each in self.detours for dpid in each.switches} | {
            each.hop.dpid for each in self.limits
        }

    @property
    def hops(self) -> set[Endpoint]:
        return {hop for each in self.detours for hop in each.hops or ()}

    @property
    def classes(self) -> set[int]:
        return {each.traffic for each in self.detours} | {each.traffic for each in self.limits}

    def only_for(self, classes: Container[int]) -> Self:
        return self.but(
            detours=[each for each in self.detours if each.traffic in classes],
            limits=[each for each in self.limits if each.traffic in classes],
        )


class PathChange(Record):
    intent: str
    before: list[str]
    after: list[str]


class LoadChange(Record):
    hop: str
    capacity: float | None
    """In bits a second, like the loads."""
    before: float | None
    after: float | None


class Proposal(Record):
    action: Action
    summary: str
    intents: list[str]
    """The intents that it is meant to help."""
    touched: list[str] = []
    """Other intents, whose traffic it limits or whose links it loads."""
    paths: list[PathChange] = []
    loads: list[LoadChange] = []
    plan: Plan


class Remediation(Proposal):
    id: int
    incident_id: int | None
    """None if an operator asked for it. It then stays until it is rolled back, does harm or cannot work."""
    state: Stage = Stage.SUGGESTED
    cause: Cause | None
    """With the evidence at the time of the suggestion."""
    rules: list[str] = []
    """The changes that approval sends, in order."""
    undo: list[str] = []
    reason: str | None = None
    """Why it is in this state."""
    verdict: Verdict | None = None
    created_at: datetime
    expires_at: datetime
    approved_by: str | None = None
    approved_at: datetime | None = None
    generation: int | None = None
    """Of the controller that journalled the approval."""
    compliant_before: list[str] = []
    """The intents that were compliant at approval. If it breaks one of them, the verdict is harm."""
    ends_as: Stage | None = None
    """The state that follows `rolling_back`."""
    ended_at: datetime | None = None

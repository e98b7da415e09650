"""Which actions suit which incidents, and which may be taken without asking."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from mild_runtime.incidents.incident import Incident
from mild_runtime.shipped import shipped_folder
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.units import Duration
from mild_runtime.yaml_files import Listed, Section, YamlFile, any_case, did_you_mean


class Action(StrEnum):
    REROUTE = "reroute"
    LIMIT = "limit"


AnyAction = Annotated[Action, BeforeValidator(any_case)]


class When(Section):
    link: Listed[Annotated[Condition, BeforeValidator(any_case)]] = Field(default_factory=list)
    victim: Listed[str] = Field(default_factory=list)

    def fits(self, incident: Incident) -> bool:
        return (not self.link or incident.cause.condition in self.link) and (
            not self.victim or not set(self.victim).isdisjoint(incident.victims)
        )


class Rule(Section):
    when: When = When()
    actions: Listed[AnyAction] = Field(alias="try")


class StandingRule(Section):
    action: AnyAction
    intents: Listed[str] | None = None
    """The intents whose traffic the action may touch; all, if left out."""


class Policy(Section):
    rules: list[Rule] = Field(default_factory=list)
    standing: list[StandingRule] = Field(default_factory=list)
    headroom: float = Field(20, ge=0, le=90)
    """The percentage of a link's capacity that a plan leaves free."""
    expire_after: Duration = 900.0
    verify_steps: int = Field(30, ge=10)
    release_steps: int = Field(60, ge=1)
    cooldown_steps: int = Field(30, ge=0)
    changes_an_hour: int = Field(12, ge=0)

    def actions_for(self, incident: Incident) -> list[Action]:
        return next((rule.actions for rule in self.rules if rule.when.fits(incident)), [])

    def stands_for(self, action: Action, intents: Collection[str]) -> bool:
        return any(
            rule.action is action and (rule.intents is None or set(intents) <= set(rule.intents))
            for rule in self.standing
        )


def load_policy(path: Path | None = None, intents: Sequence[str] = ()) -> Policy:
    """A key that the file leaves out keeps the shipped policy's value, but for `standing`."""
    default = YamlFile(shipped_folder("policies") / "default.yaml").parse(Policy)
    if path is None:
        return default
    file = YamlFile(path)
    policy = file.parse(Policy)
    named: list[tuple[list[str | int], list[str]]] = []
    named += [(["rules", index, "when"], rule.when.victim) for index, rule in enumerate(policy.rules)]
    named += [
        (["standing", index, "intents"], rule.intents or []) for index, rule in enumerate(policy.standing)
    ]
    for place, names in named:
        for name in set(names).difference(intents):
            raise file.fault(place, f"no intent is named {name!r}{did_you_mean(name, intents)}")
    return (
        policy if "rules" in policy.model_fields_set else policy.model_copy(update={"rules": default.rules})
    )

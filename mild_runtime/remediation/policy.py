"""Which actions suit which incidents, and which may be taken without asking."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from mild_runtime.incidents.incident import CauseKind, Incident
from mild_runtime.network.description import Description
from mild_runtime.shipped import shipped_folder
from mild_runtime.telemetry.link_health import Condition
from mild_runtime.units import Duration
from mild_runtime.yaml_files import Listed, Place, Section, YamlFile, any_case, did_you_mean


class Action(StrEnum):
    REROUTE = "reroute"
    LIMIT = "limit"
    ADMIT = "admit"


AnyAction = Annotated[Action, BeforeValidator(any_case)]


class When(Section):
    link: Listed[Annotated[Condition, BeforeValidator(any_case)]] = Field(default_factory=list)
    cause: Listed[str] = Field(default_factory=list)
    """Intents, as the root cause."""
    victim: Listed[str] = Field(default_factory=list)
    leading_kpi: Listed[str] = Field(default_factory=list)
    """The KPI with the largest share in an alert."""

    def fits(self, incident: Incident) -> bool:
        cause = incident.cause
        tests: list[tuple[Sequence[object], Sequence[object]]] = [
            (self.link, [cause.condition]),
            (self.cause, [cause.name] if cause.kind is CauseKind.INTENT else []),
            (self.victim, incident.victims),
            (self.leading_kpi, [next(iter(each.values)) for each in incident.attributions.values()]),
        ]
        return all(not wanted or not set(wanted).isdisjoint(found) for wanted, found in tests)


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
    avoid: Listed[str] = Field(default_factory=list)
    """Switches, and links by either end, that no detour takes."""
    headroom: float = Field(20, ge=0, le=90)
    """The percentage of a link's capacity that a plan leaves free."""
    lead_steps: int = Field(12, ge=1)
    confidence: float = Field(12.5, gt=0, le=100)
    """The general model's warning brings a suggestion once a failure within `lead_steps` is this likely."""
    wary_confidence: float = Field(40, gt=0, le=100)
    """Its place is taken by this for a day after a suggestion of the same kind has proved needless."""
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


def load_policy(
    path: Path | None = None,
    intents: Sequence[str] = (),
    kpis: Sequence[str] = (),
    description: Description | None = None,
) -> Policy:
    """A key that the file leaves out keeps the shipped policy's value, but for `standing`."""
    default = YamlFile(shipped_folder("policies") / "default.yaml").parse(Policy)
    if path is None:
        return default
    file = YamlFile(path)
    policy = file.parse(Policy)
    named: list[tuple[Place, str, list[str], Sequence[str]]] = []
    for index, rule in enumerate(policy.rules):
        named.append((["rules", index, "when"], "intent", rule.when.cause + rule.when.victim, intents))
        named.append((["rules", index, "when"], "KPI", rule.when.leading_kpi, kpis))
    for index, standing in enumerate(policy.standing):
        named.append((["standing", index, "intents"], "intent", standing.intents or [], intents))
    for place, kind, names, known in named:
        for name in set(names).difference(known):
            raise file.fault(place, f"no {kind} is named {name!r}{did_you_mean(name, known)}")
    for index, name in enumerate(policy.avoid):
        try:
            (description or Description()).locate(name)
        except ValueError as error:
            raise file.fault(["avoid", index], error) from None
    if "rules" in policy.model_fields_set:
        return policy
    return policy.model_copy(update={"rules": default.rules})

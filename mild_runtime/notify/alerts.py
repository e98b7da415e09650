"""What is firing now: one alert for each incident's cause, one for each victim, and lasting drift."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from mild_runtime.drift.phases import Drift, Phase
from mild_runtime.incidents.incident import CauseKind, Incident
from mild_runtime.incidents.silences import Silences
from mild_runtime.intents.compliance import State
from mild_runtime.notify.wording import headline, page, story
from mild_runtime.records import moment
from mild_runtime.situation import Situation

_DRIFT_STEPS = 60
"""Longer than the trace that one spike leaves in a detector's means."""


@dataclass(frozen=True)
class Alert:
    name: str
    labels: dict[str, str]
    summary: str
    description: str
    since: datetime
    page: str


def firing(
    situation: Situation, incidents: Mapping[int, Incident], drifts: Mapping[str, Drift], silences: Silences
) -> Iterator[Alert]:
    """A cause comes before its victims, so that they are inhibited from the start."""
    now = situation.now
    for incident in incidents.values():
        if not silences.of_incident(incident, now):
            yield from _of_incident(incident, situation, silences)
    troubled = {name for incident in incidents.values() for name in incident.troubled}
    for name, drift in drifts.items():
        lasting = drift.phase is Phase.DRIFTING and now - drift.since >= _DRIFT_STEPS * situation.config.step
        if lasting and name not in troubled and not silences.mutes({"kind": "drift", "intent": name}, now):
            labels = {"severity": "info", "intent": name}
            yield Alert(
                "MildDrift",
                labels,
                f"{name} is drifting",
                drift.reason,
                moment(drift.since),
                page("intents", name),
            )


def _of_incident(incident: Incident, situation: Situation, silences: Silences) -> Iterator[Alert]:
    cause, since, link = incident.cause, incident.opened_at, page("incidents", incident.id)
    shared = {"incident": str(incident.id), "cause": cause.name or "", "cause_kind": str(cause.kind)}
    culprit = cause.name if cause.kind is CauseKind.INTENT else None
    labels = shared | {"severity": _severity(incident.violated_at is not None), "intent": culprit or ""}
    yield Alert("MildIncident", labels, headline(incident), story(incident), since, link)
    for name in incident.troubled:
        compliance = situation.compliance.get(name)
        if name == culprit or not compliance or not compliance.troubled:
            continue
        violated = compliance.state is State.VIOLATED
        kind = "violation" if violated else "forecast"
        if not silences.mutes(shared | {"intent": name, "kind": kind}, situation.now):
            labels = shared | {"severity": _severity(violated), "intent": name}
            summary = f"{name} is {'violated' if violated else 'at risk'}: {cause}"
            yield Alert("MildVictim", labels, summary, compliance.reason, since, link)


def _severity(violated: bool) -> str:
    return "critical" if violated else "warning"

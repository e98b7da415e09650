"""An incident as it is stored and served."""

from datetime import datetime
from enum import StrEnum

from mild_runtime.network.description import Endpoint
from mild_runtime.records import Record
from mild_runtime.telemetry.link_health import Condition


class CauseKind(StrEnum):
    LINK = "link"
    INTENT = "intent"
    UNCLEAR = "unclear"


class Cause(Record):
    kind: CauseKind
    name: str | None = None
    evidence: str
    condition: Condition | None = None
    hop: Endpoint | None = None
    """The switch and port by which traffic enters the link in its bad direction."""

    @property
    def key(self) -> tuple[CauseKind, str | None]:
        return self.kind, self.name

    def __str__(self) -> str:
        what = "cause unclear" if self.kind is CauseKind.UNCLEAR else f"{self.kind} {self.name}"
        return f"{what} is {self.condition}" if self.condition else what


class Attribution(Record):
    baseline: float
    risk: float
    values: dict[str, float]
    """Each KPI's Shapley value, largest first. They sum to the risk less the baseline."""


class Urgency(Record):
    stage: str
    time_to_failure_s: tuple[float, float]


class IncidentState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class Incident(Record):
    id: int
    state: IncidentState = IncidentState.OPEN
    cause: Cause
    shows_first_in: str | None = None
    """The gate's choice when the incident opened, if it was sure."""
    victims: list[str] = []
    troubled: list[str] = []
    """The intents that have alerted or been violated."""
    attributions: dict[str, Attribution] = {}
    """For each intent that has alerted, as of its first alert."""
    urgency: Urgency | None = None
    advice: str | None = None
    """Why no remediation is suggested, when none is."""
    opened_at: datetime
    violated_at: datetime | None = None
    resolved_at: datetime | None = None

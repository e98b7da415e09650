"""Requests and lists as the API takes and gives them."""

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from mild_runtime.findings import Finding
from mild_runtime.incidents.incident import Incident, IncidentState
from mild_runtime.northbound.views import IntentView
from mild_runtime.remediation.controls import Window
from mild_runtime.remediation.remediation import Remediation, Stage
from mild_runtime.store.database import AuditEntry


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid")

    before: int | None = Field(None, ge=1, lt=2**31, description="Only items with a lower id.")
    limit: int = Field(100, ge=1, le=1000)


class IncidentPage(Page):
    state: IncidentState | None = None


class RemediationPage(Page):
    state: Stage | None = None


class Intents(BaseModel):
    items: list[IntentView]


class Incidents(BaseModel):
    items: list[Incident]


class Remediations(BaseModel):
    items: list[Remediation]


class AuditLog(BaseModel):
    items: list[AuditEntry]


class Health(BaseModel):
    status: str


class Findings(BaseModel):
    items: list[Finding]


class Windows(BaseModel):
    items: list[Window]


class NewWindow(BaseModel):
    model_config = ConfigDict(extra="forbid")

    target: str = Field(max_length=500, description="A switch, or a link by its name or by either end.")
    starts_at: AwareDatetime | None = Field(None, description="Now, if left out.")
    ends_at: AwareDatetime
    comment: str = Field("", max_length=2000)


class Pause(BaseModel):
    paused: bool

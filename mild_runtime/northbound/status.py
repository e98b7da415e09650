"""The controller at a glance."""

from collections import Counter
from datetime import datetime
from importlib.metadata import version

from apiflask import APIBlueprint
from flask import Response

from mild_runtime.assurance import Assurance
from mild_runtime.findings import Finding
from mild_runtime.intents.catalogue import AdminState
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import Forwarding, Mode
from mild_runtime.northbound.health import why_not_ready
from mild_runtime.northbound.schemas import Listing, encode, encoded_reply
from mild_runtime.preflight.checks import Checks
from mild_runtime.preflight.switches import check_switches
from mild_runtime.records import Record, moment
from mild_runtime.remediation.remediation import IN_FORCE, Stage
from mild_runtime.telemetry.reading import Reading

VERSION = version("mild-assurance")


class SwitchCount(Record):
    connected: int
    total: int


class Status(Record):
    version: str
    time: datetime
    t: int
    """Steps taken."""
    step_s: float
    sampled_at: datetime
    late: bool
    mode: Mode
    forwarding: Forwarding
    paused: bool
    ready: bool
    not_ready: str | None
    notice: str | None
    """Why nothing is written to the switches."""
    intents: dict[str, int]
    """The active ones by compliance, and the suspended and invalid ones."""
    switches: SwitchCount
    incidents_open: int
    suggestions: int
    remediations_in_force: int
    findings: int
    silences_active: int


class KpiRow(Record):
    t: int
    time: datetime
    late: bool
    kpis: dict[str, Reading]


class Findings(Listing):
    items: list[Finding]


def forwarding(assurance: Assurance) -> Forwarding:
    return Forwarding.MANAGED if assurance.fabric.blueprint.managed else Forwarding.EXTERNAL


def status(assurance: Assurance) -> Status:
    situation, network, not_ready = assurance.situation(), assurance.network, why_not_ready(assurance)
    stages = Counter(each.state for each in assurance.desk.live.values())
    catalogue, idle = assurance.catalogue, assurance.settings.suspended
    intents: Counter[str] = Counter(
        [each.state for name, each in situation.compliance.items() if name not in idle]
    )
    intents[AdminState.SUSPENDED] = len(idle)
    intents[AdminState.INVALID] = len(catalogue.entries) - len(situation.compliance)
    return Status(
        version=VERSION,
        time=moment(situation.now),
        t=assurance.steps,
        step_s=situation.config.step,
        sampled_at=moment(situation.sample.time),
        late=assurance.late,
        mode=situation.config.mode,
        forwarding=forwarding(assurance),
        paused=situation.paused,
        ready=not not_ready,
        not_ready=not_ready,
        notice=assurance.fabric.hands_off,
        intents={str(state): intents[state] for state in (*State, AdminState.SUSPENDED, AdminState.INVALID)},
        switches=SwitchCount(
            connected=sum(switch.connected for switch in network.switches.values()),
            total=len(network.switches.keys() | network.names.keys()),
        ),
        incidents_open=len(assurance.incidents.open),
        suggestions=stages[Stage.SUGGESTED],
        remediations_in_force=sum(stages[stage] for stage in IN_FORCE),
        findings=len(assurance.findings),
        silences_active=len(assurance.silences.stretch(situation.now).active),
    )


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("status", __name__)

    @api.get("/status")
    @api.output(Status)
    def get_status() -> Status:
        """Readiness, and counts of everything that may need attention."""
        return status(assurance)

    @api.get("/kpis")
    @api.output(KpiRow)
    def get_kpis() -> Response:
        """The latest row of KPIs, as the model sees it."""
        sample = assurance.situation().sample
        kpis = {name: vars(reading) for name, reading in sample.kpis.items()}
        row = {"t": assurance.steps, "time": moment(sample.time), "late": assurance.late, "kpis": kpis}
        return encoded_reply(encode(row))

    @api.get("/findings")
    @api.output(Findings)
    def list_findings() -> Findings:
        """Intents that conflict or do not fit, and rules that others have changed or shadowed."""
        return Findings(items=assurance.findings)

    @api.get("/preflight")
    @api.output(Checks)
    def check() -> Checks:
        """Whether the switches and links can do all that the configuration asks."""
        return Checks(items=check_switches(assurance))

    return api

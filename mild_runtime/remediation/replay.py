"""Keeps what a suggestion was decided from, and decides it again from that alone."""

import zlib
from dataclasses import replace

from mild_runtime.errors import InputError
from mild_runtime.forecast.evidence import Evidence
from mild_runtime.forecast.forecaster import Forecast
from mild_runtime.forecast.outlook import Outlook
from mild_runtime.incidents.causes import find_cause
from mild_runtime.incidents.incident import Cause, Incident
from mild_runtime.incidents.relations import Relations
from mild_runtime.intents.compliance import Compliance
from mild_runtime.intents.settings import Settings
from mild_runtime.network.classes import Classes
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network, Snapshot
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Route, Routes
from mild_runtime.records import Record
from mild_runtime.remediation.advisor import advise
from mild_runtime.remediation.remediation import NoPlan, Remediation
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import HopHealth
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample

_MAX_RECOMPUTED = 20


class Inputs(Record):
    settings_digest: str
    now: float
    window: Evidence | None
    """What the model read for the incident's intents."""
    forecast: Forecast | None
    kpis: dict[str, Reading]
    compliance: dict[str, Compliance]
    network: Snapshot
    drained: tuple[frozenset[Endpoint], frozenset[int]]
    health: list[tuple[Endpoint, HopHealth]]
    offered: list[tuple[Endpoint, dict[int, float]]]
    detours: list[Route]
    external_routes: list[Route] | None
    incident: Incident
    others: list[Remediation]


class Replayed(Record):
    same: bool
    """Whether the alerts, the cause and the plan all came out as they did at the time."""
    settings_changed: bool
    """The replay uses today's configuration, topology file, policy and model."""
    alerting: list[str]
    cause: Cause | None
    summary: str


def record_inputs(
    settings: Settings,
    situation: Situation,
    outlook: Outlook | None,
    incident: Incident,
    others: list[Remediation],
) -> bytes:
    routes, sample = situation.routes, situation.sample
    every_route = (
        route for traffic in situation.classes.by_id.values() for route in routes.of_class(traffic)
    )
    inputs = Inputs.model_construct(
        settings_digest=settings.digest,
        now=situation.now,
        window=outlook.evidence(incident.troubled[:_MAX_RECOMPUTED]) if outlook else None,
        forecast=situation.forecast,
        kpis=sample.kpis,
        compliance=situation.compliance,
        network=situation.network.snapshot(),
        drained=situation.network.drained,
        health=list(sample.health.items()),
        offered=list(sample.offered.items()),
        detours=list(routes.detours.values()),
        external_routes=None if routes.managed else [routes.base(route) for route in every_route],
        incident=incident,
        others=[each.but(rules=[], undo=[]) for each in others],
    )
    return zlib.compress(inputs.model_dump_json().encode(), 1)


def read_inputs(stored: bytes) -> Inputs:
    return Inputs.model_validate_json(zlib.decompress(stored))


def replay(remediation: Remediation, inputs: Inputs, settings: Settings) -> Replayed:
    changed = settings.digest != inputs.settings_digest
    try:
        situation = _situation(inputs, settings)
    except InputError:
        summary = "The intents or the model are no longer those that it was decided with."
        return Replayed(same=False, settings_changed=True, alerting=[], cause=None, summary=summary)
    alerting = [name for name, each in situation.compliance.items() if each.alert]
    paths = {name: situation.routes.ports_of(name) for name in settings.config.intents}
    causes = [
        find_cause(name, situation, paths) for name, each in situation.compliance.items() if each.troubled
    ]
    cause = next((each for each in causes if each == remediation.cause), causes[0] if causes else None)
    proposal, summary = None, "No intent is in trouble."
    try:
        if cause:
            proposal = advise(
                inputs.incident, cause, situation, settings.policy, inputs.others, inputs.others
            )
            summary = proposal.summary if proposal else "An earlier remediation is still under way."
    except NoPlan as advice:
        summary = str(advice)
    same_alerts = alerting == [name for name, each in inputs.compliance.items() if each.alert]
    same = (
        same_alerts
        and cause == remediation.cause
        and proposal is not None
        and proposal.plan == remediation.plan
    )
    return Replayed(same=same, settings_changed=changed, alerting=alerting, cause=cause, summary=summary)


def _situation(inputs: Inputs, settings: Settings) -> Situation:
    config = settings.config
    if inputs.compliance.keys() != config.intents.keys():
        raise InputError("the intents have changed")
    alerts = Outlook(config, settings.bundle).recompute(inputs.window) if inputs.window else {}
    compliance = {
        name: replace(each, alert=alerts.get(name, each.alert)) for name, each in inputs.compliance.items()
    }
    network, classes = Network(settings.description, inputs.network, inputs.now), Classes(config)
    network.set_drained(*inputs.drained)
    known = {route.key: route.hops for route in inputs.external_routes or ()}
    external = None if inputs.external_routes is None else lambda route: known.get(route.key)
    relations = Relations(config, Routes(network, classes, Paths(network), inputs.detours, external))
    sample = Sample(inputs.now, inputs.kpis, dict(inputs.health), dict(inputs.offered))
    return Situation(inputs.now, config, network, classes, relations, sample, compliance, inputs.forecast)

"""Intents as the API shows them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from mild_runtime.assurance import Assurance
from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.phases import Drift, Phase
from mild_runtime.intents.catalogue import Admin, AdminState, Entry, Source
from mild_runtime.intents.compliance import Compliance, State
from mild_runtime.network.classes import Classes
from mild_runtime.network.graph import Network
from mild_runtime.network.routes import Routes
from mild_runtime.northbound.schemas import encode, with_fields
from mild_runtime.records import Record, moment
from mild_runtime.situation import Situation
from mild_runtime.telemetry.reading import Reading

_MAX_PATHS_SHOWN = 20
_UNREAD = Reading.missing("not measured yet")
_PATH_UNITS = {"path_loss": "%", "path_load": "%", "path_delay": "ms", "path_jitter": "ms"}
_moment = lru_cache(4096)(moment)


class Chance(Record):
    seconds: float
    chance: float


class ForecastView(Record):
    risk: float
    threshold: float
    alert: bool
    gate: float
    stage: str | None
    time_to_failure_s: tuple[float, float] | None
    model: Literal["general", "site"]
    root_cause: str
    """The gate's first choice among this intent and those related to it. It means something in an alert."""
    cause_unclear: bool
    within: list[Chance]
    """While the general model alerts: the chance of a failure within each of its horizons."""


class DriftView(Record):
    phase: Phase
    reason: str
    since: datetime
    detector: DetectorName


class IntentView(Record):
    name: str
    source: Source
    admin: Admin
    state: State
    """Its compliance."""
    reason: str
    since: datetime
    objective: str | None
    kpi: str | None
    comparison: str | None
    limit: float | None
    unit: str
    value: float | None
    age_s: float | None
    priority: int
    depends_on: list[str]
    forecast: ForecastView | None
    no_forecast: str | None
    """Why there is no forecast."""
    drift: DriftView | None
    context: dict[str, Reading]
    paths: list[list[str]]
    """The switches that its requests pass through."""
    links: list[str]
    incidents: list[int]
    """The open ones that it is the cause or a victim of."""


def compliance_of(name: str, entry: Entry, situation: Situation) -> Compliance:
    if entry.admin.state is AdminState.ACTIVE:
        return situation.compliance[name]
    return Compliance(State.UNKNOWN, f"the intent is {entry.admin.state}", entry.admin.since.timestamp())


def reading_of(name: str, kpi: str | None, situation: Situation) -> Reading:
    return situation.sample.kpis.get(situation.config.column(name, kpi), _UNREAD) if kpi else _UNREAD


def forecast_of(name: str, entry: Entry, situation: Situation) -> tuple[dict[str, Any] | None, str | None]:
    """The fields of a `ForecastView`, or why there is none."""
    forecast, step = situation.forecast, situation.config.step
    if entry.admin.state is not AdminState.ACTIVE:
        return None, f"the intent is {entry.admin.state}"
    if not forecast or not (own := forecast.intents.get(name)):
        if not situation.config.forecast:
            return None, "the configuration turns forecasts off"
        return None, "not measured yet" if entry.intent.objective else "it has no objective to forecast"
    if own.blind:
        return None, own.blind
    steps = own.time_to_failure
    return {
        "risk": own.risk,
        "threshold": own.threshold,
        "alert": own.alert,
        "gate": own.gate,
        "stage": own.stage,
        "time_to_failure_s": steps and (steps[0] * step, steps[1] * step),
        "model": own.model,
        "root_cause": own.root_cause,
        "cause_unclear": own.cause_unclear,
        "within": [{"seconds": n * step, "chance": p} for n, p in own.within.items()] if own.within else [],
    }, None


class IntentViews:
    """Each `IntentView` as JSON, built once between two changes however many callers ask."""

    def __init__(self, assurance: Assurance) -> None:
        self._assurance = assurance
        self._basis: tuple[object, ...] = (None, None, None)
        self._views: dict[str, bytes] = {}
        self._lasting: dict[str, bytes] = {}
        """The fields that a step does not change."""
        self._incidents: dict[str, list[int]] = {}
        assurance.observers.append(self._stepped)

    def of(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        assurance, situation = self._assurance, self._assurance.situation()
        entries, drifts = assurance.catalogue.entries, assurance.drift.of
        basis = (situation.routes, entries, situation.compliance)
        same = [new is old for new, old in zip(basis, self._basis, strict=True)]
        if not all(same[:2]):
            self._lasting = {}
        if not (all(same) and self._views):
            self._basis, self._views, self._incidents = basis, {}, defaultdict(list)
            for incident in assurance.incidents.open.values():
                for name in {*incident.troubled, *incident.victims}:
                    self._incidents[name].append(incident.id)
        views, lasting, incidents = self._views, self._lasting, self._incidents
        for name in names:
            if name not in views:
                if name not in lasting:
                    lasting[name] = encode(_lasting(name, entries[name], situation))
                latest = _latest(name, entries[name], situation, drifts.get(name))
                views[name] = with_fields(lasting[name], latest | {"incidents": incidents.get(name, ())})
            yield name, views[name]

    def _stepped(self, _: Situation) -> None:
        self._views = {}


def _lasting(name: str, entry: Entry, situation: Situation) -> dict[str, Any]:
    intent, objective = entry.intent, entry.intent.objective
    kpi = objective.kpi if objective else None
    declared = situation.config.kpis.get(kpi or "")
    paths, links = place_of(name, situation.network, situation.classes, situation.routes)
    return {
        "name": name,
        "source": entry.source,
        "admin": vars(entry.admin),
        "objective": str(objective) if objective else None,
        "kpi": kpi,
        "comparison": objective.comparison if objective else None,
        "limit": objective.limit if objective else None,
        "unit": declared.unit if declared else _PATH_UNITS.get(kpi or "", ""),
        "priority": intent.priority,
        "depends_on": intent.depends_on,
        "paths": paths,
        "links": links,
    }


def _latest(name: str, entry: Entry, situation: Situation, drift: Drift | None) -> dict[str, Any]:
    intent, compliance = entry.intent, compliance_of(name, entry, situation)
    forecast, no_forecast = forecast_of(name, entry, situation)
    return {
        "state": compliance.state.value,
        "reason": compliance.reason,
        "since": _moment(compliance.since),
        "value": compliance.value,
        "age_s": reading_of(name, intent.objective.kpi, situation).age_s if intent.objective else None,
        "forecast": forecast,
        "no_forecast": no_forecast,
        "drift": drift
        and {
            "phase": drift.phase.value,
            "reason": drift.reason,
            "since": _moment(drift.since),
            "detector": drift.detector.value,
        },
        "context": {each: vars(reading_of(name, each, situation)) for each in intent.context},
    }


def place_of(
    name: str, network: Network, classes: Classes, routes: Routes
) -> tuple[list[list[str]], list[str]]:
    """Its paths and their links."""
    own = classes.of_intent.get(name)
    known = {
        route.hops: route for route in (routes.of_class(own[0]) if own else ()) if route.hops is not None
    }
    paths = [list(map(network.name, route.switches)) for route in list(known.values())[:_MAX_PATHS_SHOWN]]
    hops = routes.hops_of(name) & network.link_at.keys()
    return paths, sorted({network.link_name(network.link_at[hop]) for hop in hops})

"""Intents as the API shows them."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from mild_runtime.assurance import Assurance
from mild_runtime.intents.catalogue import Admin, AdminState, Entry, Source
from mild_runtime.intents.compliance import Compliance, State
from mild_runtime.network.rule_text import describe_change
from mild_runtime.network.rules import CLASS_BITS, Change, Flow, FlowKey, SetFlow, SetMeter
from mild_runtime.records import Record, moment
from mild_runtime.situation import Situation
from mild_runtime.telemetry.reading import Reading

_MAX_PATHS_SHOWN = 20
_UNREAD = Reading.missing("not measured yet")
_PATH_UNITS = {"path_loss": "%", "path_load": "%", "path_delay": "ms", "path_jitter": "ms"}


class ForecastView(Record):
    risk: float
    threshold: float
    alert: bool
    gate: float
    stage: str | None
    time_to_failure_s: tuple[float, float] | None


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
    context: dict[str, Reading]
    paths: list[list[str]]
    """The switches that its requests pass through."""
    links: list[str]
    incidents: list[int]
    """The open ones that it is the cause or a victim of."""


class RuleView(Record):
    switch: str
    dpid: str
    rule: str


def compliance_of(name: str, entry: Entry, situation: Situation) -> Compliance:
    if entry.admin.state is AdminState.ACTIVE:
        return situation.compliance[name]
    return Compliance(State.UNKNOWN, f"the intent is {entry.admin.state}", entry.admin.since.timestamp())


def reading_of(name: str, kpi: str | None, situation: Situation) -> Reading:
    return situation.sample.kpis.get(situation.config.column(name, kpi), _UNREAD) if kpi else _UNREAD


def forecast_of(name: str, entry: Entry, situation: Situation) -> tuple[ForecastView | None, str | None]:
    """Or why there is none."""
    forecast, step = situation.forecast, situation.config.step
    if entry.admin.state is not AdminState.ACTIVE:
        return None, f"the intent is {entry.admin.state}"
    if not forecast or not (own := forecast.intents.get(name)):
        return None, "no model covers this intent, so its compliance is only measured"
    if forecast.blind:
        return None, forecast.blind
    steps = own.time_to_failure
    return ForecastView(
        risk=own.risk,
        threshold=own.threshold,
        alert=own.alert,
        gate=own.gate,
        stage=own.stage,
        time_to_failure_s=steps and (steps[0] * step, steps[1] * step),
    ), None


class IntentViews:
    """Builds each view once between two changes, however many callers ask."""

    def __init__(self, assurance: Assurance) -> None:
        self._assurance = assurance
        self._basis: tuple[object, ...] = (None, None, None)
        self._views: dict[str, IntentView] = {}
        self._places: dict[str, tuple[list[list[str]], list[str]]] = {}
        self._incidents: dict[str, list[int]] = {}
        assurance.observers.append(lambda _: self._views.clear())

    def of(self, names: list[str]) -> Iterator[IntentView]:
        catalogue, situation = self._assurance.catalogue, self._assurance.situation()
        basis = (situation.routes, situation.compliance, catalogue.entries)
        if basis[0] is not self._basis[0] or basis[2] is not self._basis[2]:
            self._places.clear()
        if not self._views or any(new is not old for new, old in zip(basis, self._basis, strict=True)):
            self._basis, self._views, self._incidents = basis, {}, defaultdict(list)
            for incident in self._assurance.incidents.open.values():
                for name in {*incident.troubled, *incident.victims}:
                    self._incidents[name].append(incident.id)
        for name in names:
            if name not in self._views:
                self._views[name] = self._view(name, catalogue.entry(name), situation)
            yield self._views[name]

    def _view(self, name: str, entry: Entry, situation: Situation) -> IntentView:
        intent, objective = entry.intent, entry.intent.objective
        compliance = compliance_of(name, entry, situation)
        forecast, no_forecast = forecast_of(name, entry, situation)
        kpi = objective.kpi if objective else None
        declared = situation.config.kpis.get(kpi or "")
        if name not in self._places:
            self._places[name] = _place(name, situation)
        return IntentView(
            name=name,
            source=entry.source,
            admin=entry.admin,
            state=compliance.state,
            reason=compliance.reason,
            since=moment(compliance.since),
            objective=str(objective) if objective else None,
            kpi=kpi,
            comparison=objective.comparison if objective else None,
            limit=objective.limit if objective else None,
            unit=declared.unit if declared else _PATH_UNITS.get(kpi or "", ""),
            value=compliance.value,
            age_s=reading_of(name, kpi, situation).age_s,
            priority=intent.priority,
            depends_on=intent.depends_on,
            forecast=forecast,
            no_forecast=no_forecast,
            context={each: reading_of(name, each, situation) for each in intent.context},
            paths=self._places[name][0],
            links=self._places[name][1],
            incidents=self._incidents.get(name, []),
        )


def _place(name: str, situation: Situation) -> tuple[list[list[str]], list[str]]:
    """Its paths and their links."""
    network, classes = situation.network, situation.classes.of_intent.get(name)
    routes = situation.routes.of_class(classes[0]) if classes else []
    known = {route.hops: route for route in routes if route.hops is not None}
    paths = [list(map(network.name, route.switches)) for route in list(known.values())[:_MAX_PATHS_SHOWN]]
    hops = situation.routes.hops_of(name) & network.link_at.keys()
    return paths, sorted({network.link_name(network.link_at[hop]) for hop in hops})


def rules_of(name: str, assurance: Assurance) -> Iterator[RuleView]:
    """Those that exist for its traffic alone. Forwarding by destination is shared, and left out."""
    blueprint = assurance.fabric.blueprint
    classes = blueprint.classes.of_intent.get(name, ())
    ids = {each.id for each in classes}
    matches = [set(fields) for each in classes for fields in each.pattern.matches()]

    def is_own(key: FlowKey, flow: Flow) -> bool:
        fields = dict(key.match)
        mark = fields.get("metadata") or (flow.metadata and flow.metadata[1] == CLASS_BITS and flow.metadata)
        if mark:
            return (mark[0] if isinstance(mark, tuple) else mark) >> 32 in ids
        return {each for each in key.match if each[0] not in ("in_port", "eth_dst", "vlan_vid")} in matches

    for dpid, tables in sorted(blueprint.rules().items()) if ids and not assurance.fabric.hands_off else ():
        flows = [SetFlow(key, flow) for key, flow in tables.flows.items() if is_own(key, flow)]
        meters = {flow.meter for _, flow in flows if flow.meter}
        changes: list[Change] = [SetMeter(each, tables.meters[each], False) for each in sorted(meters)]
        for change in [*changes, *flows]:
            rule = describe_change(change).removeprefix("set ")
            yield RuleView(switch=assurance.network.name(dpid), dpid=str(dpid), rule=rule)

"""The live state as the API shows it."""

from datetime import datetime
from typing import Literal

from mild_runtime.assurance import Assurance
from mild_runtime.intents.compliance import State
from mild_runtime.intents.config import Mode
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState, Role
from mild_runtime.records import Record, moment
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import HopHealth
from mild_runtime.telemetry.reading import Reading

_MAX_PATHS_SHOWN = 20


class ForecastView(Record):
    risk: float
    threshold: float
    alert: bool
    gate: float
    stage: str | None
    time_to_failure_s: tuple[float, float] | None


class IntentView(Record):
    name: str
    objective: str | None
    state: State
    reason: str
    since: datetime
    value: float | None
    forecast: ForecastView | None
    no_forecast: str | None
    """Why there is no forecast."""
    context: dict[str, Reading]
    paths: list[list[str]]
    """The switches that its requests pass through."""


class KpiRow(Record):
    t: int
    time: datetime
    late: bool
    kpis: dict[str, Reading]


class PortView(Record):
    number: int
    name: str
    up: bool
    role: Role


class SwitchView(Record):
    name: str
    dpid: str
    """In decimal, as text: JSON readers round numbers of 64 bits."""
    connected: bool
    in_sync: bool
    fault: str | None
    has_meters: bool
    has_failover_groups: bool
    ports: list[PortView]


class LinkView(Record):
    name: str
    ends: tuple[str, str]
    state: LinkState
    declared: bool
    health: tuple[HopHealth, HopHealth]
    """From the first end to the second, and back."""


class HostView(Record):
    name: str | None
    mac: str
    vlan: int | None
    addresses: list[str]
    at: str


class Topology(Record):
    mode: Mode
    forwarding: Literal["managed", "external"]
    notice: str | None
    """Why nothing is written to the switches."""
    switches: list[SwitchView]
    links: list[LinkView]
    hosts: list[HostView]


def intent_view(name: str, situation: Situation) -> IntentView:
    config, compliance, forecast = situation.config, situation.compliance[name], situation.forecast
    intent, shown = config.intents[name], None
    lack: str | None = "no model covers this intent, so its compliance is only measured"
    if forecast and (own := forecast.intents.get(name)) and not (lack := forecast.blind):
        steps = own.time_to_failure
        seconds = steps and (steps[0] * config.step, steps[1] * config.step)
        shown = ForecastView(
            risk=own.risk,
            threshold=own.threshold,
            alert=own.alert,
            gate=own.gate,
            stage=own.stage,
            time_to_failure_s=seconds,
        )
    routes = situation.routes.of_class(situation.classes.of_intent[name][0]) if intent.traffic else []
    known = {route.hops: route for route in routes if route.hops is not None}
    unread = Reading.missing("not measured yet")
    return IntentView(
        name=name,
        objective=str(intent.objective) if intent.objective else None,
        state=compliance.state,
        reason=compliance.reason,
        since=moment(compliance.since),
        value=compliance.value,
        forecast=shown,
        no_forecast=lack,
        context={kpi: situation.sample.kpis.get(config.column(name, kpi), unread) for kpi in intent.context},
        paths=[list(map(situation.network.name, route.switches)) for route in known.values()][
            :_MAX_PATHS_SHOWN
        ],
    )


def kpi_row(assurance: Assurance) -> KpiRow:
    sample = assurance.situation().sample
    return KpiRow(t=assurance.steps, time=moment(sample.time), late=assurance.late, kpis=sample.kpis)


def topology(assurance: Assurance) -> Topology:
    network, fabric, health = assurance.network, assurance.fabric, assurance.situation().sample.health_of

    def switch_view(dpid: int) -> SwitchView:
        known = network.switches.get(dpid)
        return SwitchView(
            name=network.name(dpid),
            dpid=str(dpid),
            connected=bool(known and known.connected),
            in_sync=fabric.in_sync(dpid),
            fault=fabric.fault(dpid),
            has_meters=bool(known and known.features.meters),
            has_failover_groups=bool(known and known.features.failover),
            ports=[PortView(number=n, **vars(port)) for n, port in sorted(known.ports.items())]
            if known
            else [],
        )

    def link_view(a: Endpoint, b: Endpoint, state: LinkState) -> LinkView:
        ends = network.port_name(a), network.port_name(b)
        declared = a in network.declared and network.declared[a][0] == b
        return LinkView(
            name="-".join(ends), ends=ends, state=state, declared=declared, health=(health(a), health(b))
        )

    links = {(a, b): LinkState.DOWN for a, (b, _) in network.declared.items() if a < b}
    links |= {(link.a, link.b): link.state for link in network.links}
    return Topology(
        mode=assurance.config.mode,
        forwarding="managed" if fabric.blueprint.managed else "external",
        notice=fabric.hands_off,
        switches=[switch_view(dpid) for dpid in sorted(network.switches.keys() | network.names.keys())],
        links=[link_view(a, b, state) for (a, b), state in sorted(links.items())],
        hosts=[
            HostView(
                name=next(filter(None, map(network.hosts.names.get, host.addresses)), None),
                mac=host.key.mac,
                vlan=host.key.vlan,
                addresses=list(map(str, host.addresses)),
                at=network.port_name(host.at),
            )
            for host in network.hosts
        ],
    )

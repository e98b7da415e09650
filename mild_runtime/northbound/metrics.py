"""The controller's own Prometheus metrics, read from the live state at each scrape."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from mild_runtime.assurance import Assurance
from mild_runtime.drift.phases import Phase
from mild_runtime.findings import Problem
from mild_runtime.intents.compliance import State
from mild_runtime.network.graph import LinkState
from mild_runtime.northbound.exposition import PortFamily, family, single
from mild_runtime.notify.notifier import Notifier
from mild_runtime.notify.section import LABELS
from mild_runtime.remediation.remediation import NEXT_STAGES
from mild_runtime.situation import Situation

_LINK_GAUGES = (
    ("mild_link_load_ratio", "Load as a share of capacity.", "load_percent", 0.01),
    ("mild_link_loss_ratio", "Share of probes lost.", "loss_percent", 0.01),
    ("mild_link_delay_seconds", "One-way delay.", "delay_ms", 0.001),
    ("mild_link_jitter_seconds", "Mean change of delay between probes.", "jitter_ms", 0.001),
)
_OUTBOX_SERIES = (
    ("mild_notifications_sent_total", "Notifications that the destination took.", "sent"),
    ("mild_notification_failures_total", "Attempts that failed.", "failures"),
    ("mild_notifications_dropped_total", "Refused for good, or pushed out of a full queue.", "dropped"),
    ("mild_notification_failing", "1 if the last attempt failed.", "failing"),
)


class Metrics:
    def __init__(self, assurance: Assurance) -> None:
        self._assurance = assurance
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        self._ports = PortFamily("mild_port_bits_per_second", "Traffic over the last step.")

    def text(self) -> bytes:
        assurance, situation = self._assurance, self._assurance.situation()
        counters = assurance.sampler.ports
        families = [
            generate_latest(self._process).decode(),
            *_of_controller(assurance, situation),
            *_of_intents(assurance, situation),
            *_of_network(assurance, situation),
            *_of_notifications(assurance.notifier),
            self._ports.text(counters.ports, counters.rates),
        ]
        return "".join(families).encode(errors="replace")


def _of_controller(assurance: Assurance, situation: Situation) -> Iterator[str]:
    yield single("mild_steps_total", "Steps taken.", assurance.steps)
    yield single("mild_late_steps_total", "Steps that began or ended late.", assurance.late_steps)
    spent = assurance.sampler.assessment_cpu_s
    yield single("mild_assessment_cpu_seconds_total", "Spent in steps once the counters are in.", spent)
    yield single("mild_step_interval_seconds", "The configured step.", situation.config.step)
    yield single("mild_sample_age_seconds", "Since the last sample.", situation.now - situation.sample.time)
    yield single("mild_paused", "1 while remediation is paused.", situation.paused)
    yield single("mild_incidents_open", "Open incidents.", len(assurance.incidents.open))
    live = Counter(each.state for each in assurance.desk.live.values())
    stages = (((stage,), live[stage]) for stage in NEXT_STAGES)
    yield family("mild_remediations", "Remediations under way.", ("state",), stages)
    found = Counter(each.kind for each in assurance.findings)
    kinds = (((kind,), found[kind]) for kind in Problem)
    yield family("mild_findings", "Things that work against the intents.", ("kind",), kinds)


def _of_intents(assurance: Assurance, situation: Situation) -> Iterator[str]:
    kpis = (((name,), reading.value) for name, reading in situation.sample.kpis.items())
    yield family("mild_kpi", "Each KPI as sampled.", ("kpi",), kpis)
    objectives = {name: own for name, each in situation.config.intents.items() if (own := each.objective)}
    compliance, drifts = situation.compliance, assurance.drift.of
    limits = (((name,), each.limit) for name, each in objectives.items())
    yield family("mild_intent_limit", "The limit in its objective.", ("intent",), limits)
    values = (((name,), each.value) for name, each in compliance.items())
    yield family("mild_intent_value", "The KPI in its objective.", ("intent",), values)
    states = (((name, state), each.state is state) for name, each in compliance.items() for state in State)
    yield family("mild_intent_state", "1 for each intent's present state.", ("intent", "state"), states)
    phases = (((name, phase), each.phase is phase) for name, each in drifts.items() for phase in Phase)
    yield family("mild_intent_phase", "1 for each intent's present phase.", ("intent", "phase"), phases)
    forecasts = situation.forecast.intents if situation.forecast else {}
    risks = (((name,), each.risk) for name, each in forecasts.items() if not each.blind)
    yield family("mild_intent_risk", "Smoothed risk of failure.", ("intent",), risks)


def _of_network(assurance: Assurance, situation: Situation) -> Iterator[str]:
    network, replies = situation.network, assurance.sampler.ports.replies
    up = {(dpid, network.name(dpid)): switch.connected for dpid, switch in network.switches.items()}
    yield single("mild_switches_connected", "Switches with a live connection.", sum(up.values()))
    yield family("mild_switch_connected", "1 with a live connection.", ("dpid", "switch"), up.items())
    yield single("mild_port_stats_replies_total", "Whole port-stats replies.", replies)
    links = (
        ((network.link_name(link),), link.state in (LinkState.UP, LinkState.HELD))
        for link in network.links
        if not network.is_drained(link)
    )
    yield family("mild_link_up", "0 if down or silent. Absent during maintenance.", ("link",), links)
    for name, meaning, field, scale in _LINK_GAUGES:
        values = ((hop, getattr(health, field)) for hop, health in situation.sample.health.items())
        rows = ((hop, value and value * scale) for hop, value in values)
        yield family(name, f"{meaning} For the link that leaves by this port.", ("dpid", "port"), rows)


def _of_notifications(notifier: Notifier) -> Iterator[str]:
    alerts = (
        ((each.name, *(each.labels.get(label, "") for label in LABELS), notifier.url + each.page), 1)
        for each in notifier.alerts()
    )
    yield family("mild_alert", "What is firing and not silenced.", ("name", *LABELS, "console"), alerts)
    for name, meaning, field in _OUTBOX_SERIES:
        rows = (((each.name,), getattr(each, field)) for each in notifier.outboxes)
        yield family(name, meaning, ("destination",), rows)

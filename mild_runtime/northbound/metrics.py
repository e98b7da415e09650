"""The controller's own Prometheus metrics, read from the live state at each scrape."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mild_runtime.assurance import Assurance
from mild_runtime.intents.compliance import State
from mild_runtime.remediation.remediation import NEXT_STAGES

_PORT_RATES = "mild_port_bits_per_second"
_LINK_GAUGES = (
    ("mild_link_load_ratio", "Load as a share of capacity.", "load_percent", 0.01),
    ("mild_link_loss_ratio", "Share of probes lost.", "loss_percent", 0.01),
    ("mild_link_delay_seconds", "One-way delay.", "delay_ms", 0.001),
    ("mild_link_jitter_seconds", "Mean change of delay between probes.", "jitter_ms", 0.001),
)


class Metrics(Collector):
    def __init__(self, assurance: Assurance) -> None:
        self._assurance = assurance
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        # Port labels are numbers and need no escaping, and the library is ten times slower at this size.
        lines = [f"# HELP {_PORT_RATES} Traffic over the last step.\n# TYPE {_PORT_RATES} gauge\n"]
        lines += [
            f'{_PORT_RATES}{{dpid="{dpid}",port="{port}",direction="{direction}"}} {rate:.0f}\n'
            for (dpid, port), rates in self._assurance.sampler.ports
            for direction, rate in zip(("rx", "tx"), rates, strict=True)
            if not math.isnan(rate)
        ]
        return generate_latest(self._registry) + "".join(lines).encode()

    def collect(self) -> Iterator[Metric]:
        assurance, situation = self._assurance, self._assurance.situation()
        connected = sum(switch.connected for switch in assurance.network.switches.values())
        yield GaugeMetricFamily("mild_switches_connected", "Switches with a live connection.", connected)
        yield CounterMetricFamily(
            "mild_port_stats_replies", "Whole port-stats replies.", assurance.sampler.ports.replies
        )
        yield CounterMetricFamily("mild_steps", "Steps taken.", assurance.steps)
        yield CounterMetricFamily("mild_late_steps", "Steps that began or ended late.", assurance.late_steps)
        yield GaugeMetricFamily("mild_incidents_open", "Open incidents.", len(assurance.incidents.open))
        live = Counter(each.state for each in assurance.desk.live.values())
        yield _gauge(
            "mild_remediations", "Remediations under way.", ["state"], (([s], live[s]) for s in NEXT_STAGES)
        )
        kpis = (([name], reading.value) for name, reading in situation.sample.kpis.items())
        yield _gauge("mild_kpi", "Each KPI as sampled; absent when it has no value.", ["kpi"], kpis)
        states = (([name, s], each.state is s) for name, each in situation.compliance.items() for s in State)
        yield _gauge("mild_intent_state", "1 for each intent's present state.", ["intent", "state"], states)
        forecast = situation.forecast
        risks = (
            (([name], each.risk) for name, each in forecast.intents.items())
            if forecast and not forecast.blind
            else ()
        )
        yield _gauge("mild_intent_risk", "Smoothed risk of failure.", ["intent"], risks)
        for name, meaning, field, scale in _LINK_GAUGES:
            values = ((hop, getattr(health, field)) for hop, health in situation.sample.health.items())
            rows = ((list(map(str, hop)), value and value * scale) for hop, value in values)
            yield _gauge(name, f"{meaning} For the link that leaves by this port.", ["dpid", "port"], rows)


def _gauge(
    name: str, meaning: str, labels: list[str], rows: Iterable[tuple[Sequence[str], float | None]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, value in rows:
        if value is not None:
            family.add_metric(values, float(value))
    return family

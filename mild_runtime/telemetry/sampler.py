"""Gathers one step's row of KPIs from the switches and the services."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from mild_runtime.intents.config import PATH_KPIS, Config
from mild_runtime.network.description import Endpoint
from mild_runtime.network.fabric import Fabric
from mild_runtime.network.switches import Switches
from mild_runtime.scheduler import Scheduler
from mild_runtime.telemetry.class_rates import ClassRates
from mild_runtime.telemetry.flow_counters import FlowCounters
from mild_runtime.telemetry.link_health import HopHealth, LinkMeter
from mild_runtime.telemetry.path_kpis import measure_paths
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.prober import Prober
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample
from mild_runtime.telemetry.services import ServiceKpis


class Sampler:
    def __init__(self, config: Config, fabric: Fabric, switches: Switches, scheduler: Scheduler) -> None:
        self.ports = PortCounters()
        self.prober = Prober(fabric.network, switches, self.ports)
        self.assessment_cpu_s = 0.0
        """Spent in all steps so far, from the arrival of the counters to the step's end."""
        self._polled_at_cpu_s: float | None = None
        self._links = LinkMeter(fabric.network)
        self._flows = FlowCounters()
        self._services = ServiceKpis(config, scheduler)
        self._adopt(config)
        self._fabric = fabric
        self._switches = switches
        self._scheduler = scheduler

    def reconfigure(self, config: Config) -> None:
        """Between samples, and together with `Fabric.reconfigure`."""
        self._adopt(config)
        self._services.reconfigure(config)

    def _adopt(self, config: Config) -> None:
        self._config = config
        routed = {name: intent for name, intent in config.intents.items() if intent.traffic}
        self._columns = {name: [f"{name}.{kpi}" for kpi in PATH_KPIS] for name in routed}
        self._rates = ClassRates(config, self.ports)

    def sample(self) -> Sample:
        network, deadline = self._fabric.network, self._services.deadline
        connected = [dpid for dpid, switch in network.switches.items() if switch.connected]
        routes = self._fabric.blueprint.routes
        counting = routes.switches.intersection(connected) if routes.managed else ()
        tasks: list[Callable[[], Any]] = [
            partial(self._switches.read_port_stats, connected, deadline),
            partial(self._switches.read_flow_counts, counting, deadline),
            self._services.read,
        ]
        port_stats, flow_counts, services = self._scheduler.gather(tasks, deadline + self._config.step)
        now, self._polled_at_cpu_s = self._scheduler.now(), time.thread_time()
        self.ports.update(port_stats or {})
        self._flows.update(flow_counts or {})
        self._links.metered = {limit.hop for limit in self._fabric.blueprint.overlay.limits}
        health = self._links.measure(self.ports, self._flows.offered, self.prober.histories, now)
        offered = self._flows.offered if self._fabric.blueprint.managed else self._offered_at_most()
        stalled = dict.fromkeys(self._config.kpis, Reading.missing("the controller stalled"))
        return Sample(
            now, self._path_kpis(health) | self._rate_kpis(offered) | (services or stalled), health, offered
        )

    def end_step(self) -> None:
        if self._polled_at_cpu_s is not None:
            self.assessment_cpu_s += time.thread_time() - self._polled_at_cpu_s
            self._polled_at_cpu_s = None

    def _offered_at_most(self) -> dict[Endpoint, dict[int, float]]:
        """Without rules of ours to count it, a class is taken to be all that its senders' ports receive."""
        blueprint = self._fabric.blueprint
        offered: dict[Endpoint, dict[int, float]] = defaultdict(dict)
        for traffic in blueprint.classes.by_id.values():
            uses = {
                (route.enters, hop)
                for route in blueprint.routes.of_class(traffic)
                for hop in route.hops or ()
            }
            for enters, hop in uses:
                offered[hop][traffic.id] = offered[hop].get(traffic.id, 0) + (
                    self.ports.received(enters) or 0
                )
        return dict(offered)

    def _rate_kpis(self, offered: dict[Endpoint, dict[int, float]]) -> dict[str, Reading]:
        return self._rates.measure(self._fabric.blueprint, offered)

    def _path_kpis(self, health: dict[Endpoint, HopHealth]) -> dict[str, Reading]:
        routes = self._fabric.blueprint.routes
        known: dict[object, list[Reading]] = {}
        row: dict[str, Reading] = {}
        for name, columns in self._columns.items():
            row.update(zip(columns, measure_paths(name, routes, health, known), strict=True))
        if self._columns:
            scores = (row[f"{name}.snet"] for name in self._columns)
            row["snet"] = min(scores, key=lambda reading: 101 if reading.value is None else reading.value)
        return row

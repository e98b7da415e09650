"""The built-in KPIs of what an intent's own requests deliver to their hosts."""

import math
from collections import deque
from collections.abc import Mapping
from statistics import fmean

from mild_runtime.intents.config import RATE_KPIS, Config
from mild_runtime.network.blueprint import Blueprint
from mild_runtime.network.description import Endpoint
from mild_runtime.telemetry.flow_counters import WINDOW_S
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.reading import NoData, Reading

Offered = Mapping[Endpoint, Mapping[int, float]]


class ClassRates:
    """Mbit/s towards all of an intent's hosts, and the percentage by which the busiest exceeds their mean."""

    def __init__(self, config: Config, ports: PortCounters) -> None:
        built_in = set(RATE_KPIS).difference(config.kpis)
        named = {name: built_in.intersection(intent.kpis) for name, intent in config.intents.items()}
        self._wanted = [(name, config.intents[name].cap, kpis) for name, kpis in named.items() if kpis]
        self._ports = ports
        self._steps = math.ceil(WINDOW_S / config.step)
        self._sent: dict[tuple[str, Endpoint], deque[float]] = {}

    def measure(self, blueprint: Blueprint, offered: Offered) -> dict[str, Reading]:
        row: dict[str, Reading] = {}
        for name, cap, kpis in self._wanted:
            try:
                rates = self._delivered(name, cap, blueprint, offered)
            except NoData as reason:
                readings = dict.fromkeys(RATE_KPIS, Reading.missing(reason))
            else:
                imbalance = 100 * (max(rates) / fmean(rates) - 1) if any(rates) else 0.0
                readings = {
                    "path_rate": Reading.of(sum(rates) / 1e6),
                    "path_imbalance": Reading.of(imbalance),
                }
            row |= {f"{name}.{kpi}": readings[kpi] for kpi in kpis}
        return row

    def _delivered(self, name: str, cap: float | None, blueprint: Blueprint, offered: Offered) -> list[float]:
        requests, routes = blueprint.classes.of_intent[name][0], blueprint.routes
        own = [route for route in routes.of_class(requests) if route.hops is not None]
        if not routes.managed:
            raise NoData("another app forwards, so no rule of ours counts its traffic")
        if not own:
            raise NoData("no path between hosts of its traffic is known")
        if any(requests.id not in offered.get(route.leaves, ()) for route in own):
            raise NoData("a switch has sent no counters for its traffic")
        rates = {route.leaves: offered[route.leaves][requests.id] for route in own}
        # Open vSwitch also counts what a meter on the same switch drops. There, traffic is taken to exceed
        # its cap only as far as the port has sent more, throughout the counters' window, than the rest.
        for port in {route.leaves for route in own if not route.hops} if cap else ():
            sent = self._sent.setdefault((name, port), deque(maxlen=self._steps))
            if (latest := self._ports.sent(port)) is not None:
                sent.append(latest)
            rest = sum(offered[port].values()) - rates[port]
            rates[port] = min(rates[port], max(cap or 0, min(sent, default=0) - rest))
        return list(rates.values())

"""The routes and rules that follow from the network, the configuration and the plans in force."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mild_runtime.intents.config import Config, Mode
from mild_runtime.network.classes import Classes
from mild_runtime.network.diff import Phase, diff
from mild_runtime.network.external import ExternalPaths, external_rules
from mild_runtime.network.graph import Network
from mild_runtime.network.paths import Paths
from mild_runtime.network.pipeline import ManagedRules, probe_rules
from mild_runtime.network.routes import Limit, Route, Routes, is_whole
from mild_runtime.network.rules import Tables


@dataclass(frozen=True)
class Overlay:
    """What approved remediations add to base forwarding."""

    detours: tuple[Route, ...] = ()
    limits: tuple[Limit, ...] = ()


class Blueprint:
    """Works each out again only when what it depends on has changed."""

    def __init__(self, config: Config, network: Network) -> None:
        self.classes = Classes(config)
        self.overlay = Overlay()
        self.managed = self.writable = True
        self._config = config
        self._network = network
        self._observed: Mapping[int, Tables] = {}
        self._observations = self._edits = 0
        self._paths = Paths(network)
        self._routes: tuple[object, Routes] | None = None
        self._managed = ManagedRules(network)
        self._rules: tuple[object, dict[int, Tables]] = (None, {})

    @property
    def state(self) -> object:
        seen = 0 if self.managed else self._observations
        return self._network.version, self.overlay, self.managed, self.writable, seen, self._edits

    def reconfigure(self, config: Config) -> None:
        self._config, self.classes = config, Classes(config, self.classes)
        self._edits += 1

    def observe(self, tables: Mapping[int, Tables]) -> None:
        """Another app's paths are read from its flows."""
        self._observed = tables
        self._observations += 1

    @property
    def routes(self) -> Routes:
        state = self.state
        if self._routes is None or self._routes[0] != state:
            self._routes = (state, self._routes_with(self.overlay))
        return self._routes[1]

    def rules(self) -> dict[int, Tables]:
        if self._rules[0] != self.state:
            self._rules = (self.state, self._rules_with(self.routes, self.overlay))
        return self._rules[1]

    def preview(self, detours: Iterable[Route], limits: Iterable[Limit]) -> tuple[list[Phase], list[Phase]]:
        """What would be sent to add these to the overlay, and to take them out again."""
        overlay = Overlay((*self.overlay.detours, *detours), (*self.overlay.limits, *limits))
        before, after = self.rules(), self._rules_with(self._routes_with(overlay), overlay)
        return diff(after, before), diff(before, after)

    def _routes_with(self, overlay: Overlay) -> Routes:
        network, classes = self._network, self.classes
        if self._paths.version != network.wiring_version:
            self._paths = Paths(network, before=self._paths)
        paths = self._paths
        whole = [
            detour
            for detour in overlay.detours
            if self.writable and detour.traffic in classes.by_id and is_whole(detour, network)
        ]
        external = (
            None if self.managed else ExternalPaths(self._config, network, classes, paths, self._observed)
        )
        return Routes(network, classes, paths, whole, external, self._routes[1] if self._routes else None)

    def _rules_with(self, routes: Routes, overlay: Overlay) -> dict[int, Tables]:
        network = self._network
        if not self.managed:
            rules = probe_rules(network.switches)
            for dpid, own in external_rules(self.classes, routes.paths, routes.detours.values()).items():
                rules[dpid].flows |= own.flows
            return rules
        limits = [limit for limit in overlay.limits if limit.traffic in self.classes.by_id]
        return self._managed.build(self.classes, routes, limits, self._caps())

    def _caps(self) -> dict[int, float]:
        caps: dict[int, float] = {}
        for name, intent in self._config.intents.items():
            if intent.cap and self._config.mode is not Mode.OBSERVE:
                requests = self.classes.of_intent[name][0].id
                caps[requests] = min(caps.get(requests, intent.cap), intent.cap)
        return caps

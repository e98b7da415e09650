"""The runtime's sampler, fed by the simulated world."""

from collections.abc import Callable, Mapping

from mild_lab.sim.probes import DrawnHistory, ProbeFates
from mild_lab.sim.switches import DirectSwitches
from mild_lab.sim.world import World
from mild_runtime.intents.config import Config
from mild_runtime.network.description import Endpoint
from mild_runtime.network.fabric import Fabric
from mild_runtime.scheduler import Scheduler
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample
from mild_runtime.telemetry.sampler import Sampler, ServiceKpis

Derived = Mapping[str, Callable[[Mapping[str, float]], float]]
"""More KPIs, each worked out once a step from the services' own."""
_NOT_SIMULATED = Reading.missing("the simulator has no value for it")


class WorldKpis(ServiceKpis):
    """Binds by name, whatever source the configuration gives a KPI."""

    def __init__(self, config: Config, world: World, derived: Derived) -> None:
        self._world, self._derived = world, derived
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self.deadline, self._names = config.step, list(config.kpis)

    def read(self) -> dict[str, Reading]:
        own = self._world.kpis
        values = own | {name: derive(own) for name, derive in self._derived.items()}
        return {
            name: _NOT_SIMULATED if (value := values.get(name)) is None else Reading.of(value)
            for name in self._names
        }


class WorldSampler(Sampler):
    """Polls counters as the controller does, unless `take_short_cut` has been called for the step."""

    def __init__(
        self,
        config: Config,
        fabric: Fabric,
        switches: DirectSwitches,
        scheduler: Scheduler,
        services: WorldKpis,
        world: World,
    ) -> None:
        super().__init__(config, fabric, switches, scheduler)
        self._services = services
        self._direct = switches
        self._network = world.network
        self._short_cut = False

    def take_short_cut(self, fates: ProbeFates, now: float) -> None:
        """Draws the step's probes at once, and has the rates read without the counters in between."""
        self._short_cut = True
        histories = self.prober.histories
        for end, history in histories.items():
            if not isinstance(history, DrawnHistory):
                history = histories[end] = DrawnHistory(history)
            history.record(fates.of_a_second(self._network.lanes[end]), now)
            history.look_closely(fates, self._network.lanes[end], now)

    def sent(self, port: Endpoint) -> float:
        return self._network.sent[port].rate

    def sample(self) -> Sample:
        if not self._short_cut:
            return super().sample()
        self._short_cut, now = False, self._scheduler.now()
        offered: dict[Endpoint, dict[int, float]] = {}
        for hop, tallies in self._direct.counted().items():
            offered[hop] = {traffic: tally.rate for traffic, (_, tally) in tallies.items()}
        health = self._links.measure(self, offered, self.prober.histories, now)
        return Sample(
            now, self._path_kpis(health) | self._rate_kpis(offered) | self._services.read(), health, offered
        )

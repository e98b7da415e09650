"""The runtime's loop on a simulated world.

simulation = Simulation(World(layout, seed=1), settings)
simulation.run(30)
simulation.world.inject(Fault("cross_traffic"))
simulation.run(60)
simulation.assurance.desk.live
"""

import random
from dataclasses import replace
from heapq import heappop, heappush

from mild_lab.errors import LabError
from mild_lab.sim.clock import Clock
from mild_lab.sim.probes import ProbeFates
from mild_lab.sim.sampler import Derived, WorldKpis, WorldSampler
from mild_lab.sim.switches import DirectSwitches
from mild_lab.sim.world import World
from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.intents.settings import Settings
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState, Port, Role
from mild_runtime.network.pipeline import PROBE_FLOW, PROBE_KEY
from mild_runtime.network.rules import COOKIE
from mild_runtime.notify.section import NotifySection
from mild_runtime.store.database import Store
from mild_runtime.telemetry.prober import TICK_S

_MAX_DISCOVERY_STEPS = 120
_DARK = 0.5
"""From this loss on, a link may fall silent, which only single probes can show."""


class Simulation:
    """Starts with the network discovered. `detailed` sends every probe and polls every counter."""

    def __init__(
        self, world: World, settings: Settings, derived: Derived | None = None, detailed: bool = False
    ) -> None:
        if settings.config.step != 1:
            raise InputError(f"the simulator's step is 1s, not {settings.config.step:g}s")
        self.world = world
        self.clock = Clock()
        self.switches = DirectSwitches(world.network, lambda: world.seconds, self._send)
        # Nothing that is simulated may reach the real world.
        learning = settings.config.learning.model_copy(update={"backfill": 0})
        sealed = settings.config.model_copy(update={"notify": NotifySection(), "learning": learning})
        self._settings = replace(settings, config=sealed)
        self._kpis = WorldKpis(settings.config, world, derived or {})
        self._detailed = detailed
        self._fates = ProbeFates(random.Random(world.chance.random()))
        self._in_flight: list[tuple[float, Endpoint, bytes]] = []
        self.start_controller(Store("sqlite://"))

    def start_controller(self, store: Store) -> None:
        """In place of the one that runs, which is dropped without a word, as in a crash."""
        self._boot(store)
        for dpid in self.world.network.ports:
            self._connect(dpid)
        for _ in range(_MAX_DISCOVERY_STEPS):
            self.step()
            if self._is_sorted() and all(map(self.assurance.fabric.in_sync, self.world.network.ports)):
                break
        else:
            raise LabError(f"the network was not discovered in {_MAX_DISCOVERY_STEPS} steps")
        for host, place in self.world.network.places.items():
            self.assurance.packet_in(place, self.world.network.greeting(host), COOKIE)
        self.assurance.maintain()

    def _boot(self, store: Store) -> None:
        self.assurance = assurance = Assurance(self._settings, store, self.switches, self.clock)
        self._sampler = assurance.sampler = WorldSampler(
            assurance.config, assurance.fabric, self.switches, self.clock, self._kpis, self.world
        )
        self._chores = [
            timer for timer in assurance.timers if timer[0] not in (assurance.step, assurance.probe)
        ]
        self._sorted_at: int | None = None

    def _connect(self, dpid: int) -> None:
        self.assurance.switch_up(dpid, {end.port: self._port(end) for end in self.world.network.ports[dpid]})

    def set_up(self, end: Endpoint, up: bool) -> None:
        """Cuts or mends a link. The controller acts on it at the end of the next step."""
        self.world.network.set_up(end, up)
        for each in (end, self.world.network.far_end[end]):
            self.assurance.port_changed(each, self._port(each))

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()

    def step(self) -> None:
        self.world.advance()
        end = self.clock.epoch + self.world.seconds
        if self._detailed or not self._is_sorted() or self._has_dark_link():
            self._send_probes(end)
        else:
            self._in_flight.clear()
            self._sampler.take_short_cut(self._fates, end)
        self.clock.sleep_until(end)
        for chore, _ in self._chores:
            chore()
        self.assurance.step()

    def _port(self, end: Endpoint) -> Port:
        return Port(f"eth{end.port}", up=end not in self.world.network.down)

    def _is_sorted(self) -> bool:
        """Whether the controller knows what is behind every port, and probes every link."""
        network = self.assurance.network
        if self._sorted_at != network.version:
            probed = self.assurance.sampler.prober.histories
            if any(link.state is LinkState.SILENT for link in network.links) or any(
                port.up
                and (port.role is Role.NEW or (port.role is Role.LINK and (dpid, number) not in probed))
                for dpid, switch in network.switches.items()
                for number, port in switch.ports.items()
            ):
                return False
            self._sorted_at = network.version
        return True

    def _has_dark_link(self) -> bool:
        return any(lane.loss >= _DARK for lane in self.world.network.lanes.values())

    def _send_probes(self, end: float) -> None:
        ticks = round(1 / TICK_S)
        for tick in (end - (ticks - number) * TICK_S for number in range(1, ticks + 1)):
            while self._in_flight and self._in_flight[0][0] <= tick:
                time, port, frame = heappop(self._in_flight)
                self.clock.sleep_until(time)
                if self.world.network.tables[port.dpid].flows.get(PROBE_KEY) == PROBE_FLOW:
                    self.assurance.packet_in(port, frame, COOKIE)
            self.clock.sleep_until(tick)
            self.assurance.probe()
            for chore, interval in self._chores:
                if interval <= TICK_S:
                    chore()

    def _send(self, end: Endpoint, frame: bytes) -> None:
        network, now = self.world.network, self.clock.now()
        if end in network.lanes and (delay := self._fates.of_one(network.lanes[end], now)) is not None:
            heappush(self._in_flight, (now + delay, network.far_end[end], frame))

"""A topology file come to life: its network, the lab's workload on it, and the lab's faults."""

import random
from collections.abc import Callable

from mild_lab.faults import KINDS, Fault, possible_kinds
from mild_lab.layout import Layout
from mild_lab.sim.dataplane import Dataplane, Stream
from mild_lab.sim.demand import Demand
from mild_lab.sim.kpis import Monitor
from mild_lab.sim.services import SERVICES, Services
from mild_lab.workload import PORTS
from mild_lab.workload.bulk import PORT as BULK_PORT
from mild_runtime.errors import InputError

_CLIENT_PORT = 40_000
_BACKGROUND_PORT = 9
_CALL_BYTES = {"api": (230, 1190), "analytics": (830, 250), "telemetry": (530, 245)}
"""On the wire for one call, with headers and acknowledgements: to the service, and back."""


class World:
    """`advance` works out the second that begins, so the network can be asked about any moment in it."""

    def __init__(self, layout: Layout, seed: int | str, demand: Demand | None = None) -> None:
        self.layout = layout
        self.seconds = self._served = 0
        self.kpis: dict[str, float] = {}
        """The services' KPIs at the end of the second."""
        # Each part draws from a stream of its own, so that an action changes no more luck than it must.
        self.chance = chance = random.Random(seed)
        self.network = Dataplane(layout, chance)
        self._loss_chance = random.Random(chance.random())
        self._services = Services(random.Random(chance.random()))
        self._monitor = Monitor(self._services, random.Random(chance.random()))
        self._faults: dict[tuple[str, str | None], tuple[Fault, int, Callable[[float], None]]] = {}
        self._calls = {service: self._connect(service) for service in SERVICES if layout.roles}
        self._bulk = {
            link.end: self.network.add_stream(
                link.bulk_from, link.bulk_to, "udp", (BULK_PORT, BULK_PORT), True
            )
            for link in layout.lab.fault_links
        }
        self._demand = demand
        self._background = [
            self.network.add_stream(*pair, "udp", (_BACKGROUND_PORT, _BACKGROUND_PORT))
            for pair in (demand.pairs if demand else ())
        ]

    def inject(self, fault: Fault) -> None:
        if fault.kind not in possible_kinds(self.layout):
            raise InputError(f"this topology has no place for {fault.kind}")
        end = (fault.link or next(iter(self._bulk))) if KINDS[fault.kind].target == "link" else None
        if end and end not in self._bulk:
            raise InputError(f"{end!r} is not one of the fault links: {', '.join(self._bulk)}")
        self._faults[fault.kind, end] = (fault, self.seconds, self._setter(fault.kind, end))

    def heal(self) -> None:
        for _, _, apply in self._faults.values():
            apply(0)
        self._faults.clear()

    def set_background(self, load: float, cache_megabytes: float) -> None:
        self._services.knobs.update({("client", "load"): load, ("api", "cache"): cache_megabytes})

    def advance(self) -> None:
        for fault, since, apply in self._faults.values():
            apply(fault.level(self.seconds - since + 0.5))
        if self._demand:
            for stream, rate in zip(self._background, self._demand.at(self.seconds), strict=True):
                stream.bits_per_second = rate
        self.seconds += 1
        self.network.advance()
        if self._calls:
            self._serve()

    def _serve(self) -> None:
        way, chance = self.network.way, self._loss_chance
        ways = {name: (way(there, chance), way(back, chance)) for name, (there, back) in self._calls.items()}
        # As in the lab, the users come to work once the services can be reached.
        if not self._served and any(each.loss == 1 for pair in ways.values() for each in pair):
            return
        self._served += 1
        self._services.advance(self._served, ways)
        self.kpis = self._monitor.read(self._served, ways)
        for (service, (there, back)), calls in zip(self._calls.items(), self._services.calls, strict=True):
            there.bits_per_second = 8 * calls * _CALL_BYTES[service][0]
            back.bits_per_second = 8 * calls * _CALL_BYTES[service][1]

    def _connect(self, service: str) -> tuple[Stream, Stream]:
        client, server, port = self.layout.roles["client"], self.layout.roles[service], PORTS[service]
        return (
            self.network.add_stream(client, server, "tcp", (_CLIENT_PORT, port)),
            self.network.add_stream(server, client, "tcp", (port, _CLIENT_PORT)),
        )

    def _setter(self, kind: str, end: str | None) -> Callable[[float], None]:
        target, setting = KINDS[kind].target, KINDS[kind].setting
        if end is None:
            return lambda level: self._services.knobs.update({(target, setting): level})
        near = self.layout.endpoint(end)
        lanes = [self.network.lanes[near], self.network.lanes[self.network.far_end[near]]]

        def set_link(level: float) -> None:
            for lane in lanes:
                if setting == "bulk":
                    self._bulk[end].bits_per_second = level * (lane.capacity or 0)
                elif setting == "loss":
                    lane.loss = level / 100
                else:
                    lane.extra_delay = level

        return set_link

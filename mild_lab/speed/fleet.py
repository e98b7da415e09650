"""Many simulated switches, each with its own TCP connection to a controller."""

import asyncio
import gc
import random
import resource
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mild_lab.errors import LabError
from mild_lab.sim.dataplane import Dataplane, ethernet_fields
from mild_lab.sim.tcp_switch import TcpSwitch
from mild_lab.speed.contenders import LOOPBACK, Contender
from mild_runtime.network.base_rules import port_keys, to_host
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.frames import PROBE_DESTINATION, read_sender
from mild_runtime.network.rules import Change, FlowKey, Table

_PROBE = {"eth_dst": PROBE_DESTINATION}
_CONNECTIONS_AT_ONCE = 20


class _Timed(Dataplane):
    changed_at = 0.0
    log: list[tuple[float, int, Change]] | None = None

    def apply(self, dpid: int, change: Change, now: float) -> None:
        super().apply(dpid, change, now)
        self.changed_at = now
        if self.log is not None:
            self.log.append((now, dpid, change))


class Fleet:
    """No traffic is carried, but every port's counters rise."""

    def __init__(self, description: Description) -> None:
        chance = random.Random(0)
        self.network = network = _Timed(description, chance)
        for tally in (*network.sent.values(), *network.received.values()):
            tally.rate = chance.uniform(1e5, 1e9)
        self.switches = {dpid: TcpSwitch(network, dpid, self._clock, self._send) for dpid in network.tables}
        self._started = 0.0
        self._keys: dict[str, FlowKey] = {}

    @property
    def age(self) -> float:
        """Seconds since the first switch began to connect."""
        return time.monotonic() - self._started

    @property
    def polls(self) -> int:
        return sum(switch.polls for switch in self.switches.values())

    @asynccontextmanager
    async def connected(self, contender: Contender) -> AsyncIterator[None]:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        gc.disable()  # A pause of ours would count against the controller.
        self._contender, tasks = contender, []
        self._started = self._started or time.monotonic()
        try:
            for number, switch in enumerate(self.switches.values(), 1):
                tasks.append(asyncio.create_task(switch.serve(LOOPBACK, contender.openflow_port)))
                if number % _CONNECTIONS_AT_ONCE == 0:
                    await asyncio.sleep(0.02)
            yield
        finally:
            gc.enable()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def until(self, condition: Callable[[], object], what: str, every: float = 0.1) -> float:
        """The fleet's age when the condition first held."""
        deadline = self.age + 60 + len(self.switches) / 2
        while not condition():
            self._contender.check()
            if self.age > deadline:
                raise LabError(f"{self._contender.name} had not finished {what} after {self.age:.0f} s")
            await asyncio.sleep(every)
        return self.age

    async def until_quiet(self, seconds: float) -> float:
        """The fleet's age at the last change of its rules."""
        since = self.age
        await self.until(lambda: self.age - max(since, self.network.changed_at) > seconds, "changing rules")
        return self.network.changed_at

    def is_discovered(self) -> bool:
        """Whether the rules treat every link as a link, and every other port as a host's."""
        network = self.network
        return all(
            (flow := network.tables[end.dpid].flows.get(port_keys(end.port)[0]))
            and flow.goto == (Table.CLASSIFY if end in network.far_end else Table.LEARN)
            for end in network.sent
        )

    def key_of(self, host: str) -> FlowKey:
        """Of the rules that forward to it."""
        if host not in self._keys and (sighting := read_sender(self.network.greeting(host))):
            self._keys[host] = to_host(sighting.key)
        return self._keys[host]

    def greet(self) -> bool:
        """Each host that its switch has no rule for announces itself. True when there is none."""
        network = self.network
        unknown = [
            h for h, at in network.places.items() if self.key_of(h) not in network.tables[at.dpid].flows
        ]
        for host in unknown:
            at, frame = network.places[host], network.greeting(host)
            self.switches[at.dpid].receive(at.port, ethernet_fields(frame), frame)
        return not unknown

    def set_up(self, end: Endpoint, up: bool) -> None:
        self.network.set_up(end, up)
        for dpid, port in (end, self.network.far_end[end]):
            self.switches[dpid].announce(port)

    def _clock(self) -> tuple[float, float]:
        age = time.monotonic() - self._started
        return age, -age

    def _send(self, end: Endpoint, frame: bytes) -> None:
        if (far := self.network.far_end.get(end)) and end not in self.network.down:
            self.switches[far.dpid].receive(far.port, _PROBE, frame)

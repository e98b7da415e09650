"""The simulated world in real time, under a real `ryu-manager`. It needs no privileges, and only loopback."""

import asyncio
import math
import os
import random
import socket
import subprocess
import sysconfig
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import requests
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from mild_lab.errors import LabError
from mild_lab.faults import Fault
from mild_lab.lab import write_config
from mild_lab.layout import load_layout
from mild_lab.rest import Rest
from mild_lab.sim.dataplane import ethernet_fields
from mild_lab.sim.kpis import KPIS
from mild_lab.sim.probes import ProbeFates
from mild_lab.sim.tcp_switch import TcpSwitch
from mild_lab.sim.world import World
from mild_lab.waiting import wait_for
from mild_runtime.network.description import Endpoint
from mild_runtime.network.rule_text import describe_change
from mild_runtime.network.rules import Kind, SetFlow
from mild_runtime.shipped import locate

LOOPBACK = "127.0.0.1"


class LiveWorld:
    """Runs in a thread of its own, which alone changes the world."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._fates = ProbeFates(random.Random(world.chance.random()))
        self._switches = {
            dpid: TcpSwitch(world.network, dpid, self._age, self._send) for dpid in world.network.tables
        }
        self._second_ends = time.monotonic()

    def inject(self, fault: Fault) -> None:
        async def inject() -> None:
            self.world.inject(fault)

        asyncio.run_coroutine_threadsafe(inject(), self._loop).result()

    @contextmanager
    def connected(self, port: int) -> Iterator[threading.Thread]:
        thread = threading.Thread(target=self._loop.run_until_complete, args=(self._run(port),), daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            self._loop.call_soon_threadsafe(self._stopped.set)
            thread.join()
            self._loop.close()

    async def _run(self, port: int) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._stay_connected(each, port)) for each in self._switches.values()]
            tasks.append(group.create_task(self._keep_time()))
            await self._stopped.wait()
            for task in tasks:
                task.cancel()

    @staticmethod
    async def _stay_connected(switch: TcpSwitch, port: int) -> None:
        while True:
            with suppress(ConnectionRefusedError):
                await switch.serve(LOOPBACK, port)
            await asyncio.sleep(0.2)

    async def _keep_time(self) -> None:
        network, self._second_ends = self.world.network, time.monotonic()
        while True:
            self.world.advance()
            self._second_ends += 1
            for host, place in network.places.items():
                self._arrive(place, network.greeting(host))
            await asyncio.sleep(self._second_ends - time.monotonic())

    def _age(self) -> tuple[float, float]:
        to_go = max(0.0, self._second_ends - time.monotonic())
        return self.world.seconds - to_go, to_go

    def _send(self, end: Endpoint, frame: bytes) -> None:
        network = self.world.network
        if end in network.lanes and (delay := self._fates.of_one(network.lanes[end], self._age()[0])):
            self._loop.call_later(delay, self._arrive, network.far_end[end], frame)

    def _arrive(self, end: Endpoint, frame: bytes) -> None:
        self._switches[end.dpid].receive(end.port, ethernet_fields(frame), frame)


@dataclass(frozen=True)
class SimulatedLab:
    rest: Rest
    faults: LiveWorld
    controller: subprocess.Popen[bytes]
    thread: threading.Thread
    log: Path

    def directions(self) -> str:
        return f"REST API  {self.rest.url}\nToken     {self.rest.token_file}\nLog       {self.log}"

    def check(self) -> None:
        if (status := self.controller.poll()) is not None:
            raise LabError(f"the controller ended with status {status}\n{self.log.read_text()[-2000:]}")
        if not self.thread.is_alive():
            raise LabError("the simulated switches have stopped")

    def detour_rules(self) -> dict[str, list[str]]:
        """For each switch that has any."""
        world = self.faults.world
        rules = {
            name: [
                describe_change(SetFlow(key, flow)).partition(",")[2]
                for key, flow in world.network.tables[switch.dpid].flows.copy().items()
                if flow.kind == Kind.DETOUR
            ]
            for name, switch in world.layout.switches.items()
        }
        return {name: lines for name, lines in rules.items() if lines}


@contextmanager
def simulated_lab(
    topology: str | Path, folder: Path, settings: Mapping[str, Any], port: int = 0
) -> Iterator[SimulatedLab]:
    """As `running_lab`, on simulated switches. The services' KPIs come from an exporter."""
    path = locate(topology, "topology").absolute()
    live = LiveWorld(World(load_layout(path), seed=random.getrandbits(64)))
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        exporter = stack.enter_context(_exporting(live.world))
        kpis = {name: {"scrape": exporter, "metric": name} for name in KPIS if live.world.layout.roles}
        config = write_config(live.world.layout, path, {"prometheus": None, "kpis": kpis, **settings}, folder)
        openflow_port, port, log = _free_port(), port or _free_port(), folder / "controller.log"
        own = {"MILD_CONFIG": config, "MILD_STATE_DIR": folder / "state", "MILD_LISTEN": f"{LOOPBACK}:{port}"}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MILD_")}
        manager = Path(sysconfig.get_path("scripts"), "ryu-manager")
        controller = stack.enter_context(
            subprocess.Popen(
                [manager, "--ofp-tcp-listen-port", str(openflow_port), "ryu_apps.mild_assurance"],
                env=inherited | {name: str(value) for name, value in own.items()},
                stdout=stack.enter_context(log.open("wb")),
                stderr=subprocess.STDOUT,
            )
        )
        stack.callback(controller.terminate)
        rest = Rest(f"http://{LOOPBACK}:{port}", folder / "state" / "admin.token")
        lab = SimulatedLab(rest, live, controller, stack.enter_context(live.connected(openflow_port)), log)
        wait_for(partial(_is_ready, lab), "the switches to connect", timeout=90, every=0.1)
        yield lab


def _is_ready(lab: SimulatedLab) -> bool:
    lab.check()
    try:
        return lab.rest.ready()
    except requests.ConnectionError:
        return False


@contextmanager
def _exporting(world: World) -> Iterator[str]:
    def value(name: str) -> float:
        return world.kpis.get(name, math.nan)

    registry = CollectorRegistry()
    for name in KPIS:
        Gauge(name, "Simulated", registry=registry).set_function(partial(value, name))
    server, _ = start_http_server(0, LOOPBACK, registry)
    with server:
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/metrics"
        finally:
            server.shutdown()


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]

"""What it costs the real controller to watch many simulated switches over TCP."""

import asyncio
import os
import random
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from mild_lab.errors import LabError
from mild_lab.machine.namespace import search_path
from mild_lab.rest import Rest
from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.tcp_switch import TcpSwitch
from mild_lab.waiting import wait_for
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.frames import PROBE_DESTINATION


@dataclass(frozen=True)
class Polling:
    share_of_a_core: float
    replies_a_second: float
    late_steps: int
    memory_mb: float
    scrape_ms: float
    ready_s: float


def poll_fleet(folder: Path, switches: int, ports: int, seconds: float) -> Polling:
    """The switches form a ring, which the controller discovers, forwards over and probes all the while."""
    openflow_port, http_port = _free_port(), _free_port()
    (folder / "mild.yaml").write_text("step: 1s")
    variables = {
        "PATH": search_path(),
        "MILD_CONFIG": str(folder / "mild.yaml"),
        "MILD_STATE_DIR": str(folder / "state"),
        "MILD_DATABASE_URL": "",
        "MILD_LISTEN": f"127.0.0.1:{http_port}",
    }
    argv = ["ryu-manager", "--ofp-tcp-listen-port", str(openflow_port), "ryu_apps.mild_assurance"]
    log = folder / "controller.log"
    with (
        log.open("w") as output,
        subprocess.Popen(argv, env=os.environ | variables, stderr=output) as controller,
    ):
        try:
            url = f"http://127.0.0.1:{http_port}"
            wait_for(lambda: _status(f"{url}/healthz") or controller.poll(), "the controller", timeout=90)
            if controller.poll() is not None:
                raise LabError(f"the controller ended at once:\n{log.read_text()}")
            rest = Rest(url, folder / "state" / "admin.token")
            return asyncio.run(_run(_ring(switches, ports), openflow_port, rest, seconds))
        finally:
            controller.terminate()


def _ring(switches: int, ports: int) -> Description:
    numbers = range(1, switches + 1)
    return Description.model_validate(
        {
            "switches": {f"s{n}": {"dpid": n} for n in numbers},
            "links": [{"ends": [f"s{n}:1", f"s{n % switches + 1}:2"]} for n in numbers],
            "hosts": {
                f"h{n}-{port}": {"at": f"s{n}:{port}", "ip": f"10.{n >> 8}.{n & 255}.{port}"}
                for n in numbers
                for port in range(3, ports + 1)
            },
        }
    )


async def _run(ring: Description, port: int, rest: Rest, seconds: float) -> Polling:
    network, started = Dataplane(ring, random.Random(0)), time.monotonic()

    def send(end: Endpoint, frame: bytes) -> None:
        if far := network.far_end.get(end):
            fleet[far.dpid].receive(far.port, {"eth_dst": PROBE_DESTINATION}, frame)

    fleet = {
        dpid: TcpSwitch(network, dpid, lambda: (time.monotonic() - started, 0), send)
        for dpid in network.tables
    }
    serving = asyncio.gather(*(switch.serve("127.0.0.1", port) for switch in fleet.values()))
    try:
        return await asyncio.to_thread(_measure, rest, len(fleet), seconds)
    finally:
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving


def _measure(rest: Rest, switches: int, seconds: float) -> Polling:
    def ready() -> bool:
        if _status(f"{url}/readyz") != 200:
            return False
        known = rest.get("topology")["switches"]
        return len(known) == switches and all(
            port["role"] != "new" for each in known for port in each["ports"]
        )

    url, started = rest.url, time.monotonic()
    wait_for(ready, "every port to be discovered", timeout=60 + switches, every=1 + switches / 200)
    ready_s = time.monotonic() - started
    time.sleep(min(seconds, 5))  # Paths settle once every switch may carry transit traffic.
    started, before = time.monotonic(), _scrape(url)
    time.sleep(seconds)
    ended, after = time.monotonic(), _scrape(url)
    scrape_ms = 1e3 * requests.get(f"{url}/metrics", timeout=60).elapsed.total_seconds()

    def gained(name: str) -> float:
        return after[name] - before[name]

    return Polling(
        share_of_a_core=gained("process_cpu_seconds_total") / (ended - started),
        replies_a_second=gained("mild_port_stats_replies_total") / (ended - started),
        late_steps=int(gained("mild_late_steps_total")),
        memory_mb=after["process_resident_memory_bytes"] / 1e6,
        scrape_ms=scrape_ms,
        ready_s=ready_s,
    )


def _scrape(url: str) -> dict[str, float]:
    lines = [line for line in requests.get(f"{url}/metrics", timeout=60).text.splitlines() if "{" not in line]
    return {
        s.name: s.value for family in text_string_to_metric_families("\n".join(lines)) for s in family.samples
    }


def _status(url: str) -> int | None:
    try:
        return requests.get(url, timeout=60).status_code
    except requests.ConnectionError:
        return None


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])

"""The programs that a fleet is run against, each in a process of its own."""

import json
import math
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from mild_lab.errors import LabError
from mild_lab.machine.namespace import search_path
from mild_lab.waiting import wait_for
from mild_runtime.network.description import Description

LOOPBACK = "127.0.0.1"
FAUCET = "faucet==1.10.12"
_GAUGE_SWITCHES_A_SECOND = 400


@dataclass(frozen=True)
class Contender:
    name: str
    process: subprocess.Popen[bytes]
    openflow_port: int
    url: str | None
    log: Path

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            raise LabError(f"{self.name} ended with status {status}:\n{self.log.read_text()[-2000:]}")

    def cpu_s(self) -> float:
        # Linux names each process's CPU clock this way. /proc counts only hundredths of a second.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def scrape(self) -> str:
        return requests.get(f"{self.url}/metrics", headers={"Accept-Encoding": "identity"}, timeout=300).text

    @contextmanager
    def timing_answers(self, seconds: list[float]) -> Iterator[None]:
        """Asks for /healthz ten times a second during the block, and adds each wait to `seconds`."""

        def ask() -> None:
            while not over.wait(0.1):
                seconds.append(requests.get(f"{self.url}/healthz", timeout=300).elapsed.total_seconds())

        over = threading.Event()
        asker = threading.Thread(target=ask, daemon=True)
        asker.start()
        try:
            yield
        finally:
            over.set()
            asker.join()

    def totals(self) -> dict[str, float]:
        """The metrics that have no labels."""
        lines = (line.split() for line in self.scrape().splitlines() if "{" not in line and line[:1] != "#")
        return {line[0]: float(line[1]) for line in lines if line}


def mild(folder: Path, config: Mapping[str, Any]) -> AbstractContextManager[Contender]:
    (folder / "mild.yaml").write_text(json.dumps(config))
    port = free_port()
    variables = {
        "PATH": search_path(),
        "MILD_CONFIG": str(folder / "mild.yaml"),
        "MILD_STATE_DIR": str(folder / "state"),
        "MILD_LISTEN": f"{LOOPBACK}:{port}",
    }
    return _running("mild", ["ryu-manager", "ryu_apps.mild_assurance"], variables, folder, port)


def bare_monitor(folder: Path) -> AbstractContextManager[Contender]:
    return _running("bare", ["ryu-manager", "ryu_apps.bare_monitor"], {"PATH": search_path()}, folder)


def gauge(
    folder: Path, environment: Path, ports: Description, each: int
) -> AbstractContextManager[Contender]:
    """Polls port counters for Prometheus, and does nothing else. Past 400 switches it is given longer."""
    interval = math.ceil(len(ports.switches) / _GAUGE_SWITCHES_A_SECOND)
    port, ranges = free_port(), {f"1-{each}": {"native_vlan": 100}}
    dps = {
        name: {"dp_id": switch.dpid, "interface_ranges": ranges} for name, switch in ports.switches.items()
    }
    (folder / "faucet.yaml").write_text(json.dumps({"vlans": {"all": {"vid": 100}}, "dps": dps}))
    watching = {
        "faucet_configs": [str(folder / "faucet.yaml")],
        "watchers": {"ports": {"type": "port_stats", "all_dps": True, "interval": interval, "db": "metrics"}},
        "dbs": {"metrics": {"type": "prometheus", "prometheus_addr": LOOPBACK, "prometheus_port": port}},
    }
    (folder / "gauge.yaml").write_text(json.dumps(watching))
    variables = {
        "GAUGE_CONFIG": str(folder / "gauge.yaml"),
        "GAUGE_LOG": "STDERR",
        "GAUGE_EXCEPTION_LOG": "STDERR",
        "GAUGE_LOG_LEVEL": "WARNING",
    }
    return _running(
        "gauge", [str(environment / "bin" / "osken-manager"), "faucet.gauge"], variables, folder, port
    )


def install_gauge(environment: Path) -> None:
    """Faucet needs an older os-ken than ours, and so an environment of its own."""
    pip = [str(environment / "bin" / "python"), "-m", "pip", "install", "--quiet", FAUCET]
    for argv in ([sys.executable, "-m", "venv", str(environment)], pip):
        if (done := subprocess.run(argv, capture_output=True, text=True)).returncode:
            raise LabError(f"cannot install {FAUCET}; --no-gauge does without it\n{done.stderr[-500:]}")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(
    name: str, argv: list[str], variables: Mapping[str, str], folder: Path, http_port: int | None = None
) -> Iterator[Contender]:
    port, log = free_port(), folder / f"{name}.log"
    argv = [*argv, "--ofp-listen-host", LOOPBACK, "--ofp-tcp-listen-port", str(port)]
    env = {key: value for key, value in os.environ.items() if not key.startswith("MILD_")} | dict(variables)
    with log.open("ab") as output, subprocess.Popen(argv, env=env, stdout=output, stderr=output) as process:
        contender = Contender(
            name, process, port, (http_port and f"http://{LOOPBACK}:{http_port}") or None, log
        )
        try:
            for each in filter(None, (port, http_port)):
                wait_for(lambda each=each: _listens(contender, each), f"{name} to start", 600)  # type: ignore[misc]
            yield contender
        finally:
            process.kill()


def _listens(contender: Contender, port: int) -> bool:
    contender.check()
    with suppress(ConnectionError), socket.create_connection((LOOPBACK, port)):
        return True
    return False

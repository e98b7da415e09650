"""Real Open vSwitch with two ways between two hosts, and controllers that can be stopped on cue."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from signal import SIGUSR1
from typing import Any

from mild_lab.errors import LabError
from mild_lab.machine.namespace import Process
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_runtime.network.description import load_description

TOPOLOGY = """
switches: {s1: {dpid: 1}, s2: {dpid: 2}, s3: {dpid: 3}, s4: {dpid: 4}}
links:
  - {ends: ["s1:1", "s2:1"]}
  - {ends: ["s2:2", "s3:1"]}
  - {ends: ["s1:2", "s4:1"], cost: 2}
  - {ends: ["s4:2", "s3:2"], cost: 2}
hosts:
  h1: {at: "s1:3", ip: 10.0.0.1}
  h2: {at: "s3:3", ip: 10.0.0.2}
"""
CONFIG = """
step: 500ms
network: {file: topology.yaml, forwarding: managed}
intents:
  web: {objective: path_loss < 50, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
"""
_TOKEN = "for-this-lab-only-0123456789abcdef"
# Only one port inside the lab can be reached from outside, and a pair has two.
_ASK = """
import http.client, json, sys
port, token, method, path, body = sys.argv[1:]
try:
    line = http.client.HTTPConnection("127.0.0.1", int(port), timeout=20)
    line.request(method, path, body or None, {"Authorization": token, "Content-Type": "application/json"})
    reply = line.getresponse()
    print(json.dumps([reply.status, reply.read().decode()]))
except (OSError, http.client.HTTPException):
    print('[0, ""]')
"""


class Controller:
    def __init__(self, bed: Testbed, number: int, env: Mapping[str, object]) -> None:
        self.state = bed.folder / f"state{number}"
        self.state.mkdir()
        (self.state / "admin.token").write_text(_TOKEN)
        self.openflow_port, self._port = 6653 + number, 8080 + number
        self._bed, self._trap = bed, self.state / "trap"
        self._sprung = self._trap.with_suffix(".sprung")
        self.env = {
            "MILD_CONFIG": bed.folder / "mild.yaml",
            "MILD_STATE_DIR": self.state,
            "MILD_LISTEN": f"127.0.0.1:{self._port}",
            "MILD_TRAP": self._trap,
            **env,
        }

    def start(self) -> Process:
        apps = ["ryu_apps.mild_assurance", "mild_lab.chaos.trap"]
        argv = ["ryu-manager", "--ofp-tcp-listen-port", self.openflow_port, *apps]
        self.process = self._bed.spawn(argv, env=self.env, name="controller")
        return self.process

    def ask(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        """Status 0 when it does not answer."""
        status, text = json.loads(self._bed.run(self._request(method, path, body)))
        return status, text

    def get(self, path: str) -> Any:
        status, text = self.ask("GET", f"/api/v1/{path}")
        if not status:
            raise LabError(f"the controller does not answer; see {self.process.log}")
        return json.loads(text)

    def wait_until_ready(self) -> None:
        wait_for(lambda: self.ask("GET", "/readyz")[0] == 200, f"readiness; see {self.process.log}", 90, 0.2)

    def try_to_plan(self) -> int | None:
        asked = {"action": "reroute", "traffic": "web", "link": "s1:1"}
        status, text = self.ask("POST", "/api/v1/remediations", asked)
        return json.loads(text)["id"] if status == 201 else None

    def plan_reroute(self) -> int:
        return wait_for(self.try_to_plan, "a plan", 60, 0.2)

    def act(self, number: int, verb: str) -> int:
        return self.ask("POST", f"/api/v1/remediations/{number}/{verb}")[0]

    def act_into_trap(self, number: int, verb: str, signal: int, moment: int) -> Process:
        """Returns at once, with the process that waits for the answer."""
        self._sprung.write_text("")
        self._trap.write_text(f"{signal:d} {moment}")
        return self._bed.spawn(self._request("POST", f"/api/v1/remediations/{number}/{verb}"), name="request")

    def was_trapped(self) -> bool:
        return bool(self._sprung.read_text())

    def set_clock_ahead(self, seconds: float) -> None:
        """Its own idea of the time, now and after a restart. The machine's clock is left alone."""
        self._trap.with_suffix(".clock").write_text(str(seconds))
        self.process.send_signal(SIGUSR1)

    def wait_until_trapped(self) -> float:
        """When that was, on the monotonic clock."""
        return float(wait_for(self._sprung.read_text, "the controller to reach the trap"))

    def settled_state(self, number: int) -> str:
        def settled() -> str | None:
            state = self.get(f"remediations/{number}").get("state")
            return None if state in ("applying", "rolling_back") else state

        return wait_for(settled, f"remediation {number} to be finished or undone", 60)

    def _request(self, method: str, path: str, body: object = None) -> list[object]:
        text = json.dumps(body) if body else ""
        return [sys.executable, "-S", "-c", _ASK, self._port, f"Bearer {_TOKEN}", method, path, text]


@contextmanager
def square(folder: Path, config: str = CONFIG) -> Iterator[Testbed]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "topology.yaml").write_text(TOPOLOGY)
    (folder / "mild.yaml").write_text(config)
    with Testbed(load_description(folder / "topology.yaml"), folder) as bed:
        for host in bed.description.hosts:
            bed.run(["tee", "/proc/sys/net/ipv6/conf/eth0/disable_ipv6"], host, stdin="1")
        yield bed


def connect(bed: Testbed, *controllers: Controller) -> None:
    targets = [f"tcp:127.0.0.1:{each.openflow_port}" for each in controllers]
    bed.vsctl(
        *(word for name in bed.description.switches for word in ("--", "set-controller", name, *targets))
    )
    records = bed.vsctl("--bare", "--columns=_uuid", "list", "controller").split()
    bed.vsctl(*(word for each in records for word in ("--", "set", "controller", each, "max_backoff=1000")))


def introduce_hosts(bed: Testbed) -> None:
    wait_for(lambda: bed.succeeds(["ping", "-c1", "-W1", bed.address("h2")], "h1"), "the hosts to meet", 60)


def rules(bed: Testbed) -> dict[str, list[str]]:
    def dump(name: str) -> str:
        return bed.ofctl("--no-stats", "--no-names", "dump-flows", name)

    return {name: sorted(dump(name).splitlines()) for name in bed.description.switches}

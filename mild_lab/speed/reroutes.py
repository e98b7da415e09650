"""Approves and rolls back reroutes on real Open vSwitch while a stream of packets takes them."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from mild_lab.rest import Rest
from mild_lab.speed.stream import stream
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_runtime.network.description import load_description

# Only the controller is told that the first link is small, so it has a reason to reroute
# although no packet is being lost.
_TOPOLOGY = """
switches: {s1: {dpid: 1}, s2: {dpid: 2}, s3: {dpid: 3}, s4: {dpid: 4}}
links:
  - {ends: ["s1:1", "s2:1"], capacity: %s}
  - {ends: ["s2:2", "s3:1"]}
  - {ends: ["s1:2", "s4:1"], cost: 2, capacity: %s}
  - {ends: ["s4:2", "s3:2"], cost: 2, capacity: %s}
hosts:
  h1: {at: "s1:3", ip: 10.0.0.1}
  h2: {at: "s3:3", ip: 10.0.0.2}
"""
_CONFIG = """
step: 200ms
network: {file: believed.yaml}
intents:
  stream: {objective: path_load < 20, for: 1, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
"""
_FRAME_BITS = 8 * (42 + 32)


@dataclass(frozen=True)
class Reroutes:
    sent: int
    lost: int
    by_detour: int
    approval_ms: list[float]
    """From sending the request to the answer, which follows the barriers and the read-back."""


def reroute_repeatedly(folder: Path, times: int, rate: int) -> Reroutes:
    (folder / "built.yaml").write_text(_TOPOLOGY % ("null", "null", "null"))
    (folder / "believed.yaml").write_text(
        _TOPOLOGY % (f"{2 * rate * _FRAME_BITS}bit/s", "1Gbit/s", "1Gbit/s")
    )
    (folder / "mild.yaml").write_text(_CONFIG)
    with Testbed(load_description(folder / "built.yaml"), folder) as bed:
        bed.start_controller(env={"MILD_CONFIG": bed.folder / "mild.yaml"})
        bed.connect_switches()
        rest = Rest(bed.url, bed.folder / "state" / "admin.token")
        wait_for(rest.ready, "the switches")
        wait_for(lambda: bed.succeeds(["ping", "-c1", "-W1", "10.0.0.2"], "h1"), "the hosts to meet")
        approval_ms = []
        with stream(bed, "h1", "h2", rate) as outcome:
            for _ in range(times):
                (suggestion,) = wait_for(lambda: rest.items("remediations?state=suggested"), "a suggestion")
                asked = time.perf_counter()
                rest.post(f"remediations/{suggestion['id']}/approve")
                approval_ms.append(1e3 * (time.perf_counter() - asked))
                step = rest.get("kpis")["t"]
                wait_for(lambda step=step: rest.get("kpis")["t"] > step, "a step on the detour")  # type: ignore[misc]
                rest.post(f"remediations/{suggestion['id']}/rollback")
        counts = re.findall(
            r"n_packets=(\d+).*in_port=2 ", bed.ofctl("--no-names", "dump-flows", "s3", "table=0")
        )
    return Reroutes(outcome.sent, outcome.lost, int(counts[0]), approval_ms)

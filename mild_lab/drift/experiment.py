"""Standing caps on real Open vSwitch, loosened gradually while each host's ingress is read once a second.

Half the hosts have the paper's intent B: a flood is held down, and their users' traffic passes. The others
have intent D: all their ingress is capped. Every host has rates and a timetable of its own.
"""

import json
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from mild_lab.errors import LabError
from mild_lab.rest import Rest
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_lab.workload.bulk import transfer
from mild_lab.workload.knobs import Knobs
from mild_runtime.network.description import Description
from mild_runtime.telemetry.tables_csv import write_csv

_SENDERS = {"flood": "10.0.0.1", "users": "10.0.0.2"}
_LOOSEN_EVERY = 5
_SETTLE_STEPS = 5
_PAUSE_S = (0.01, 0.03)
"""Between a sender's bursts. Longer bursts overflow the socket that the userspace switch reads from."""
_MOST_STARVED = 0.005


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    cap: float
    """In bits a second, like the two loads."""
    flood: float
    users: float
    start: int
    failure_time: int

    def cap_at(self, t: int) -> float:
        """Rises in even notches from `start`, and at `failure_time` holds nothing back."""
        loosened = ((t - self.start) // _LOOSEN_EVERY + 1) * _LOOSEN_EVERY
        share = min(max(loosened / (self.failure_time - self.start + _LOOSEN_EVERY), 0), 1)
        return self.cap + share * ((self.flood or self.users) - self.cap)

    def intent_at(self, t: int) -> dict[str, Any]:
        traffic = {"to": self.address} | ({"from": _SENDERS["flood"]} if self.flood else {})
        return {"traffic": traffic, "cap": f"{self.cap_at(t):.0f}bit/s"}


def plan_hosts(seed: int, count: int, steps: int) -> list[Host]:
    chance, hosts = random.Random(seed), []
    for index in range(count):
        cap = chance.uniform(2e5, 4e5)
        if index % 2:
            kind, flood, users = "d", 0.0, cap * chance.uniform(2.5, 5)
        else:
            kind, flood, users = "b", cap * chance.uniform(5, 10), cap * chance.uniform(0.5, 1.5)
        start = round(steps * chance.uniform(0.5, 0.63))
        failure_time = start + round(steps * chance.uniform(0.2, 0.3))
        hosts.append(Host(f"{kind}{index}", f"10.0.0.{10 + index}", cap, flood, users, start, failure_time))
    return hosts


def record(hosts: Sequence[Host], steps: int, seed: int, scratch: Path, out: Path) -> None:
    """Writes a data set: each host's ingress in Mbit/s, and when its cap began to loosen."""
    addresses = _SENDERS | {host.name: host.address for host in hosts}
    plugged = {name: {"at": f"s1:{n}", "ip": ip} for n, (name, ip) in enumerate(addresses.items(), 1)}
    topology = {"switches": {"s1": {"dpid": 1}}, "hosts": plugged}
    (scratch / "topology.yaml").write_text(yaml.safe_dump(topology))
    config, chance = scratch / "mild.yaml", random.Random(seed)

    def declare(t: int) -> None:
        intents = {host.name: host.intent_at(t) for host in hosts}
        config.write_text(yaml.safe_dump({"network": {"file": "topology.yaml"}, "intents": intents}))

    declare(0)
    with Testbed(Description.model_validate(topology), scratch) as bed:
        bed.start_controller(env={"MILD_CONFIG": config})
        bed.connect_switches()
        rest = Rest(bed.url, bed.folder / "state" / "admin.token")
        wait_for(rest.ready, "the switch")
        knobs = {name: _start_sender(bed, name) for name in _SENDERS}
        for host in hosts:
            knobs["flood"].turn(host.address, host.flood)
            knobs["users"].turn(host.address, host.users)
        wait_for(lambda: bed.ofctl("dump-meters", "s1").count("meter=") == len(hosts), "the caps")
        readings, began = [], time.monotonic()
        for t in range(-_SETTLE_STEPS, steps + 1):
            time.sleep(max(0, began + t + _SETTLE_STEPS - time.monotonic()))
            readings.append(_clock_and_bytes(bed, hosts))
            if any(host.cap_at(t) != host.cap_at(t - 1) for host in hosts):
                declare(t)
                rest.post("config/reload")
            for host in hosts:
                knobs["users"].turn(host.address, host.users * chance.lognormvariate(0, 0.2))
    changes = np.diff(readings[_SETTLE_STEPS:], axis=0)
    table = pd.DataFrame(8e-6 * changes[:, 1:] / changes[:, :1], columns=[host.name for host in hosts])
    if (table < [0.5e-6 * host.cap for host in hosts]).to_numpy().mean() > _MOST_STARVED:
        raise LabError("hosts often got under half their caps: the machine is too busy, or try fewer --hosts")
    write_csv(out / "dataset.csv.gz", table.round(4).reset_index(names="t"))
    events = {
        host.name: [{"start": host.start, "failure_time": host.failure_time, "end": steps}] for host in hosts
    }
    (out / "events_by_intent.json").write_text(json.dumps(events) + "\n")


def _start_sender(bed: Testbed, name: str) -> Knobs:
    knobs = Knobs(bed.folder / f"{name}.knobs")
    knobs.reset()
    bed.spawn([sys.executable, "-m", __name__, knobs.path], name, name=name)
    return knobs


def _clock_and_bytes(bed: Testbed, hosts: Sequence[Host]) -> list[float]:
    """What a switch port has sent is what its host has received. One command reads it and the clock."""
    clock, *lines = bed.run(["cat", "/proc/uptime", "/proc/net/dev"]).splitlines()
    counters = {name.strip(): numbers.split() for name, _, numbers in (line.partition(":") for line in lines)}
    ports = (bed.description.endpoint(bed.description.hosts[host.name].at) for host in hosts)
    return [float(clock.split()[0]), *(float(counters[bed.interface(port)][8]) for port in ports)]


if __name__ == "__main__":
    transfer(Knobs(Path(sys.argv[1])), _PAUSE_S)

"""The whole lab: a testbed, the controller, and the workload that the topology file asks for."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mild_lab.errors import LabError
from mild_lab.injector import Injector
from mild_lab.layout import Layout, load_layout
from mild_lab.machine.namespace import Process
from mild_lab.monitoring import start_prometheus
from mild_lab.rest import Rest
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_lab.workload import PORTS
from mild_lab.workload.knobs import Knobs
from mild_runtime.errors import InputError
from mild_runtime.intents.config import Config
from mild_runtime.shipped import Kind, locate
from mild_runtime.yaml_files import YamlFile

_DETOUR_RULES = "table=4,cookie=0x4d494c4404000000/0xffffffffff000000"
_NAMED_FILES: dict[str, Kind] = {"model": "models", "policy": "policies"}


@dataclass(frozen=True)
class Lab:
    layout: Layout
    bed: Testbed
    rest: Rest
    faults: Injector
    config: Path
    processes: list[Process]

    def directions(self) -> str:
        return f"REST API  {self.rest.url}\nToken     {self.rest.token_file}\nLogs      {self.bed.folder}"

    def detour_rules(self) -> dict[str, list[str]]:
        """For each switch that has any, as `ovs-ofctl` shows them."""
        dumps = {name: self.bed.ofctl("dump-flows", name, _DETOUR_RULES) for name in self.layout.switches}
        return {name: rules for name, dump in dumps.items() if (rules := dump.splitlines()[1:])}

    def check(self) -> None:
        """Raises if any program of the lab has ended."""
        for process in self.processes:
            if (status := process.poll()) is not None:
                raise LabError(f"{process.log}: ended with status {status}\n{process.output()[-2000:]}")


@contextmanager
def running_lab(
    topology: str | Path, folder: Path, settings: Mapping[str, Any], port: int = 0
) -> Iterator[Lab]:
    """`settings` replace keys of the controller's configuration. Yields once the users are at work."""
    path = locate(topology, "topology").absolute()
    layout = load_layout(path)
    if not layout.switches:
        raise InputError(f"{path}: the lab needs at least one switch")
    with Testbed(layout, folder, layout.roles.get("client"), port) as bed:
        config = write_config(layout, path, settings, bed.folder)
        hosts = [*layout.roles.values(), *layout.bulk_hosts]
        knobs = {host: Knobs(bed.folder / f"{host}.knobs") for host in hosts}

        def start(role: str, host: str) -> Process:
            knobs[host].reset()
            # Reno is in every kernel, so recordings do not depend on a machine's default.
            bed.run(["tee", "/proc/sys/net/ipv4/tcp_congestion_control"], host, stdin="reno")
            addresses = json.dumps({name: bed.address(at) for name, at in layout.roles.items()})
            argv = [sys.executable, "-m", "mild_lab.workload", role, knobs[host].path, addresses]
            return bed.spawn(argv, host, name=host)

        services = {role: host for role, host in layout.roles.items() if role in PORTS}
        processes = [start_prometheus(bed, layout.roles)] if services else []
        processes += [start(role, host) for role, host in services.items()]
        processes += [start("bulk", host) for host in layout.bulk_hosts]
        processes.append(bed.start_controller(env={"MILD_CONFIG": config}))
        bed.connect_switches()
        rest = Rest(bed.url, bed.folder / "state" / "admin.token")
        wait_for(rest.ready, "the switches to connect")
        if services:
            for role, host in services.items():
                _wait_until_served(bed, bed.address(host), PORTS[role])
            processes.append(start("client", layout.roles["client"]))
        with closing(Injector(bed, layout, knobs)) as faults:
            yield Lab(layout, bed, rest, faults, config, processes)


def _wait_until_served(bed: Testbed, address: str, port: int) -> None:
    connect = [sys.executable, "-c", f"import socket; socket.create_connection(({address!r}, {port}), 0.3)"]
    wait_for(lambda: bed.succeeds(connect), f"{address}:{port} to answer through the switches")


def write_config(layout: Layout, topology: Path, settings: Mapping[str, Any], folder: Path) -> Path:
    """The topology's configuration with `settings` in it, and with paths that hold from `folder`."""
    config = dict(settings)
    if layout.lab.config:
        original = locate(layout.lab.config, "topology", topology.parent)
        YamlFile(original).parse(Config)  # Faults are placed in the user's file, not in our copy.
        config = (yaml.safe_load(original.read_text()) or {}) | config
        for key, kind in _NAMED_FILES.items():
            if name := config.get(key):
                config[key] = str(locate(name, kind, original.parent).absolute())
    config["network"] = (config.get("network") or {}) | {"file": str(topology)}
    path = folder / "mild.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path

"""Prometheus, and the management network over which it scrapes, clear of every fault."""

from collections.abc import Mapping
from ipaddress import IPv4Address

import yaml

from mild_lab.machine.namespace import Process, require_programs
from mild_lab.testbed import Testbed
from mild_lab.workload import METRICS_PORT

ADDRESS = "127.0.0.1:9090"
_MANAGEMENT_NETWORK = IPv4Address("10.255.255.0")


def start_prometheus(bed: Testbed, roles: Mapping[str, str]) -> Process:
    require_programs({"prometheus": "prometheus"})
    jobs = [
        {"job_name": role, "static_configs": [{"targets": [f"{_connect(bed, host, index)}:{METRICS_PORT}"]}]}
        for index, (role, host) in enumerate(roles.items())
    ]
    config = bed.folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump({"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs}))
    flags = {
        "config.file": config,
        "web.listen-address": ADDRESS,
        "storage.tsdb.path": "/run/prometheus",
        "storage.tsdb.retention.time": "2h",
        "query.lookback-delta": "3s",
    }
    return bed.spawn(["prometheus", *(f"--{flag}={value}" for flag, value in flags.items())])


def _connect(bed: Testbed, host: str, index: int) -> IPv4Address:
    """Lays a cable from the controller's namespace to the host, and returns the host's address on it."""
    if not bed.netns(host):
        return IPv4Address("127.0.0.1")
    near, far = (_MANAGEMENT_NETWORK + 4 * index + offset for offset in (1, 2))
    cable = f"_mgmt{index}"
    bed.ip(
        f"link add name {cable} type veth peer name mgmt0 netns {host}",
        f"address add {near}/30 dev {cable}",
        f"link set dev {cable} up",
    )
    bed.ip(f"address add {far}/30 dev mgmt0", "link set dev mgmt0 up", host=host)
    return far

"""What reading many service KPIs costs, from a real Prometheus and straight from an exporter."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from mild_lab.machine.namespace import require_programs
from mild_lab.waiting import wait_for
from mild_runtime.intents.config import Config
from mild_runtime.preflight.sources import Threads
from mild_runtime.telemetry.services import ServiceKpis

_BOUNDS = ("0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "5", "+Inf")
_ROUNDS = 5


def time_kpis(folder: Path, count: int) -> dict[str, dict[str, float]]:
    """For each kind of KPI, the median CPU and wall time of one step's reading."""
    require_programs({"prometheus": "prometheus"})
    _publish(folder, count)
    with _serving(folder) as (exporter, prometheus):
        kinds = {
            "promql": lambda n: {"promql": f'sum(depth{{service="s{n}"}})'},
            "scraped_gauge": lambda n: {
                "scrape": exporter,
                "metric": "depth",
                "labels": {"service": f"s{n}"},
            },
            "scraped_quantile": lambda n: {
                "scrape": exporter,
                "metric": "seconds",
                "labels": {"service": f"s{n}"},
                "quantile": 0.95,
            },
            "an_exporter_each": lambda n: {"scrape": f"{exporter}.own?{n}", "metric": "depth"},
        }
        return {
            kind: _time(folder, {"prometheus": prometheus, "kpis": {f"k{n}": kpi(n) for n in range(count)}})
            for kind, kpi in kinds.items()
        }


def _time(folder: Path, keys: dict[str, object]) -> dict[str, float]:
    config = Config.model_validate({"step": "15s", **keys})
    services, spent = ServiceKpis(config, Threads()), []

    def reads_all() -> bool:
        _publish(folder, len(config.kpis))
        cpu, wall = time.process_time(), time.monotonic()
        readings = services.read()
        spent.append((time.process_time() - cpu, time.monotonic() - wall))
        return all(each.value is not None for each in readings.values())

    for _ in range(_ROUNDS + 1):
        wait_for(reads_all, "every KPI to have a value")
    cpu_ms, wall_ms = (round(1000 * median(times), 1) for times in zip(*spent[-_ROUNDS:], strict=True))
    return {"cpu_ms": cpu_ms, "wall_ms": wall_ms}


def _publish(folder: Path, count: int) -> None:
    seen = int(time.monotonic() * 1000)
    lines = ["# TYPE depth gauge", *(f'depth{{service="s{n}"}} {n}' for n in range(count))]
    lines.append("# TYPE seconds histogram")
    for n in range(count):
        lines += [f'seconds_bucket{{service="s{n}",le="{le}"}} {seen * i}' for i, le in enumerate(_BOUNDS, 1)]
    (folder / "next").write_text("\n".join(lines) + "\n")
    (folder / "next").replace(folder / "metrics.txt")
    (folder / "metrics.txt.own").write_text("# TYPE depth gauge\ndepth 1\n")


@contextmanager
def _serving(folder: Path) -> Iterator[tuple[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, address = one.getsockname()[1], f"127.0.0.1:{other.getsockname()[1]}"
    job = {
        "job_name": "a",
        "metrics_path": "/metrics.txt",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (folder / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    commands = (
        [sys.executable, "-m", "http.server", "--bind=127.0.0.1", "--protocol=HTTP/1.1", str(port)],
        [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ],
    )
    quiet = subprocess.DEVNULL
    processes = [subprocess.Popen(argv, cwd=folder, stdout=quiet, stderr=quiet) for argv in commands]
    try:
        yield f"http://127.0.0.1:{port}/metrics.txt", f"http://{address}"
    finally:
        for process in processes:
            process.kill()
            process.wait()

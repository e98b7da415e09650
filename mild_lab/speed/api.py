"""Times the real controller's API over HTTP, with many intents and a long audit, beside Alertmanager's."""

import multiprocessing
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests

from mild_lab.machine.namespace import require_programs
from mild_lab.sim.live import LOOPBACK, simulated_lab
from mild_lab.speed import api_clients
from mild_lab.speed.api_clients import Target
from mild_lab.waiting import wait_for
from mild_runtime.incidents.incident import Attribution, Cause, CauseKind, Incident, IncidentState
from mild_runtime.network.description import Endpoint
from mild_runtime.records import moment
from mild_runtime.remediation.policy import Action
from mild_runtime.remediation.remediation import PathChange, Plan, Remediation, Stage
from mild_runtime.store.database import Store

_ALERTMANAGER = "prometheus-alertmanager"


def time_api(folder: Path, intents: int, audit_rows: int, consoles: int, step: float, seconds: float) -> Any:
    _fill(folder / "state", audit_rows, 2 * intents)
    declared = {
        f"i{n}": {
            "objective": "path_loss < 50",
            "traffic": {"from": "10.0.0.1", "to": f"10.0.0.{11 + n % 3}", "tcp_port": 10_000 + n},
        }
        for n in range(intents)
    }
    settings = {"step": f"{step}s", "model": None, "intents": declared}
    # The client gets a process to itself, because this one is busy being the switches.
    with (
        _alertmanager(folder) as theirs,
        simulated_lab("edge_cloud", folder, settings) as lab,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client,
    ):

        def is_settled() -> bool:
            links = lab.rest.get("topology")["links"]
            healthy = all(way["condition"] == "healthy" for link in links for way in link["health"])
            return healthy and lab.rest.get("intents/i0")["forecast"] is not None

        wait_for(is_settled, "links to be measured, and intents forecast", timeout=120 + 30 * step, every=0.5)
        ours = Target(f"{lab.rest.url}/api/v1", lab.rest.token_file.read_text().strip())
        client.submit(api_clients.populate, ours, theirs, intents).result()
        return {
            "reads": client.submit(api_clients.time_reads, ours, theirs, intents, seconds).result(),
            "steps": {
                count: client.submit(api_clients.time_steps, ours, count, step, seconds / 3).result()
                for count in (1, consoles)
            },
            "others": client.submit(api_clients.time_others, ours).result(),
        }


@contextmanager
def _alertmanager(folder: Path) -> Iterator[Target]:
    require_programs({_ALERTMANAGER: _ALERTMANAGER})
    with socket.create_server((LOOPBACK, 0)) as free:
        address = f"{LOOPBACK}:{free.getsockname()[1]}"
    (folder / "alertmanager.yaml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]")
    flags = {
        "config.file": folder / "alertmanager.yaml",
        "storage.path": folder / "alertmanager",
        "web.listen-address": address,
        "cluster.listen-address": "",
        "log.level": "error",
    }

    def is_ready() -> bool:
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{address}/-/ready", timeout=10).ok
        return False

    with subprocess.Popen([_ALERTMANAGER, *(f"--{flag}={value}" for flag, value in flags.items())]) as server:
        try:
            wait_for(is_ready, "Alertmanager")
            yield Target(f"http://{address}/api/v2")
        finally:
            server.terminate()


def _fill(state: Path, audit_rows: int, incidents: int) -> None:
    state.mkdir()
    store, now = Store(f"sqlite:///{state / 'state.db'}"), time.time()
    shares = Attribution(baseline=0.1, risk=0.9, values={f"kpi_{n}": 0.1 for n in range(8)})
    for number in range(1, incidents + 1):
        incident = Incident(
            id=number,
            state=IncidentState.RESOLVED,
            cause=Cause(kind=CauseKind.INTENT, name="i0", evidence="path_loss < 50 is broken at 60"),
            victims=["i1", "i2"],
            troubled=["i0", "i1", "i2"],
            attributions={"i0": shares, "i1": shares},
            opened_at=moment(now),
            resolved_at=moment(now),
        )
        store.save_incident(incident)
        store.save_remediation(_remediation(incident), now, "controller", None)
    entries = [
        {"time": now - audit_rows + n, "actor": f"operator-{n % 50}", "subject": f"intent i{n % 500}"}
        | {"event": "suspended", "note": "the branch is being rewired"}
        for n in range(audit_rows)
    ]
    with store.writing() as connection:
        connection.execute(store.tables["audit"].insert(), entries)
    store.engine.dispose()


def _remediation(incident: Incident) -> Remediation:
    """Of the size that a reroute has on this network."""
    rule = "s4: set table=4,priority=300,in_port=1,metadata=0x1234567800000000,output:2"
    return Remediation(
        id=incident.id,
        incident_id=incident.id,
        state=Stage.RELEASED,
        action=Action.REROUTE,
        summary="Move i0 off s1:1-s2:1 onto s1-s4-s3, in both directions",
        intents=["i0"],
        paths=[PathChange(intent="i0", before=["s1", "s2", "s3"], after=["s1", "s4", "s3"])],
        plan=Plan(hop=Endpoint(1, 1), capacity=1.5e6),
        cause=incident.cause,
        rules=[rule] * 16,
        undo=[rule] * 16,
        created_at=incident.opened_at,
        expires_at=incident.opened_at,
    )

"""Times the real controller's API over HTTP, with many intents and a long audit."""

import json
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from mild_lab.errors import LabError
from mild_lab.sim.live import simulated_lab
from mild_lab.waiting import wait_for
from mild_runtime.incidents.incident import Attribution, Cause, CauseKind, Incident, IncidentState
from mild_runtime.records import moment
from mild_runtime.store.database import Store

CALLS = (
    "status",
    "intents",
    "intents/i7",
    "incidents",
    "remediations",
    "audit",
    "audit?actor=operator-3",
    "topology",
)
_INCIDENTS, _REMEDIATIONS = 1000, 100
_MEAN_PAUSE_S = 0.02


def time_api(folder: Path, intents: int, audit_rows: int, streams: int, step: float, seconds: float) -> Any:
    _fill(folder / "state", audit_rows)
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
        simulated_lab("edge_cloud", folder, settings) as lab,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client,
    ):
        wait_for(lambda: lab.rest.get("status")["intents"]["compliant"] == intents, "every intent", timeout=120)
        target = lab.rest.url, lab.rest.token_file.read_text().strip()
        client.submit(_add_remediations, *target).result()
        return {
            "calls_ms": client.submit(_time_calls, *target, seconds).result(),
            "streams": {
                count: client.submit(_time_steps, *target, count, step, seconds).result() for count in (1, streams)
            },
        }


class _Client:
    def __init__(self, url: str, secret: str) -> None:
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
        self._headers = {"Authorization": f"Bearer {secret}"}

    def call(self, path: str, body: object = None) -> HTTPResponse:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, f"/api/v1/{path}", content, self._headers)
        answer = self._connection.getresponse()
        if answer.status >= 300:
            raise LabError(f"{path} gave {answer.status}: {answer.read().decode()}")
        return answer


def _fill(state: Path, audit_rows: int) -> None:
    state.mkdir()
    store, now = Store(f"sqlite:///{state / 'state.db'}"), time.time()
    shares = Attribution(baseline=0.1, risk=0.9, values={f"kpi_{n}": 0.1 for n in range(8)})
    for number in range(1, _INCIDENTS + 1):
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
    entries = [
        {"time": now - audit_rows + n, "actor": f"operator-{n % 50}", "subject": f"intent i{n % 500}"}
        | {"event": "suspended", "note": "the branch is being rewired"}
        for n in range(audit_rows)
    ]
    with store.writing() as connection:
        connection.execute(store.tables["audit"].insert(), entries)
    store.engine.dispose()


def _add_remediations(url: str, secret: str) -> None:
    client = _Client(url, secret)
    for _ in range(_REMEDIATIONS):
        asked = json.load(client.call("remediations", {"action": "reroute", "traffic": "i0", "link": "s1:1"}))
        client.call(f"remediations/{asked['id']}/reject", {}).read()


def _time_calls(url: str, secret: str, seconds: float) -> dict[str, dict[str, float]]:
    """At random moments, so that calls meet steps and probes as often as a user's would."""
    client, chance = _Client(url, secret), random.Random(0)
    taken: dict[str, list[float]] = {path: [] for path in CALLS}
    ends = time.monotonic() + seconds
    while time.monotonic() < ends:
        for path in CALLS:
            time.sleep(chance.expovariate(1 / _MEAN_PAUSE_S))
            started = time.perf_counter()
            client.call(path).read()
            taken[path].append(time.perf_counter() - started)
    taken["all"] = [each for path in CALLS for each in taken[path]]
    return {path: _spread(times) for path, times in taken.items()}


def _time_steps(url: str, secret: str, streams: int, step: float, seconds: float) -> dict[str, Any]:
    """How far steps' samples stray from their beat, and how soon after them each listener hears."""

    def listen(_: int) -> list[tuple[float, bytes]]:
        lines = _Client(url, secret).call(f"events?types=step&duration={seconds}")
        return [(time.time(), line) for line in lines if line.startswith(b'data: {"status"')]

    with ThreadPoolExecutor(streams) as pool:
        heard = [each for listener in pool.map(listen, range(streams)) for each in listener]
    if not heard:
        raise LabError("no step was heard of; measure for longer than a step")
    statuses = {line: json.loads(line[6:])["status"] for line in {line for _, line in heard}}
    sampled = {line: datetime.fromisoformat(each["sampled_at"]).timestamp() for line, each in statuses.items()}
    offsets = [sampled[line] - each["t"] * step for line, each in statuses.items()]
    return {
        "steps": len(statuses),
        "late_steps": sum(each["late"] for each in statuses.values()),
        "off_the_beat_ms": _spread([each - min(offsets) for each in offsets]),
        "heard_after_ms": _spread([at - sampled[line] for at, line in heard]),
    }


def _spread(seconds: list[float]) -> dict[str, float]:
    median, p99 = np.percentile(seconds, [50, 99]) * 1e3
    return {"median": round(median, 1), "p99": round(p99, 1), "n": len(seconds)}

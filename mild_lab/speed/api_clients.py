"""The callers that the API's benchmark times."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPResponse
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from mild_lab.errors import LabError
from mild_lab.waiting import wait_for
from mild_runtime.records import moment

_SILENCES = 100
_MEAN_PAUSE_S = 0.01
_ROUNDS_OF_OTHERS = 5
_REROUTE = {"action": "reroute", "traffic": "i0", "link": "s1:1"}


class _Refused(LabError):
    pass


class Target(NamedTuple):
    url: str
    secret: str = ""


class _Client:
    def __init__(self, target: Target) -> None:
        self._url = urlsplit(target.url)
        self._connection = HTTPConnection(self._url.netloc, timeout=120)
        self._headers = {"Authorization": f"Bearer {target.secret}", "Content-Type": "application/json"}

    def open(self, call: str, body: object = None) -> HTTPResponse:
        method, _, path = call.rpartition(" ")
        content = None if body is None else json.dumps(body).encode()
        self._connection.request(method or "GET", f"{self._url.path}/{path}", content, self._headers)
        answer = self._connection.getresponse()
        if answer.status >= 300:
            kind = _Refused if answer.status == 409 else LabError
            raise kind(f"{call} gave {answer.status}: {answer.read().decode()}")
        return answer

    def read(self, call: str, body: object = None) -> bytes:
        return self.open(call, body).read()


class _Stopwatch:
    def __init__(self) -> None:
        self.taken: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.taken[name].append(time.perf_counter() - started)

    def spreads(self) -> dict[str, dict[str, float]]:
        return {name: _spread(times) for name, times in self.taken.items()}


def populate(ours: Target, theirs: Target, intents: int) -> None:
    """Alertmanager gets an alert for each intent, and both get the same silences."""
    mild, alertmanager = _Client(ours), _Client(theirs)
    for number in range(_SILENCES):
        for client in (mild, alertmanager):
            client.read("POST silences", _silence(number))
    alerts = [
        {
            "labels": {"alertname": "IntentAtRisk", "intent": f"i{number}"},
            "annotations": {"summary": "path_loss < 50 holds at 0"},
            "endsAt": moment(time.time() + 86400).isoformat(),
        }
        for number in range(intents)
    ]
    alertmanager.read("POST alerts", alerts)


def time_reads(ours: Target, theirs: Target, intents: int, seconds: float) -> dict[str, dict[str, float]]:
    """At random moments, so that calls meet steps and probes as often as a user's would."""
    mild, alertmanager, chance, watch = _Client(ours), _Client(theirs), random.Random(0), _Stopwatch()
    lists = ("incidents", "incidents?intent=i7", "remediations", "silences", "topology", "audit")
    calls = {path: (mild, path) for path in ("status", "intents/i7", *lists, "audit?actor=operator-3")}
    calls["intents"] = mild, f"intents?limit={intents}"
    calls["audit?since=A_MINUTE_AGO"] = mild, f"audit?since={moment(time.time() - 60):%FT%TZ}"
    own = list(calls)
    calls |= {f"Alertmanager's {path}": (alertmanager, path) for path in ("status", "alerts", "silences")}
    ends = time.monotonic() + seconds
    while time.monotonic() < ends:
        for name, (client, path) in calls.items():
            time.sleep(chance.expovariate(1 / _MEAN_PAUSE_S))
            with watch.timing(name):
                client.read(path)
    watch.taken["all of ours"] = [each for name in own for each in watch.taken[name]]
    return watch.spreads()


def time_steps(ours: Target, consoles: int, step: float, seconds: float) -> dict[str, Any]:
    """How far steps stray from their beat, and how soon each console hears. Each then reads two lists."""

    def listen(_: int) -> list[tuple[float, bytes]]:
        client, heard = _Client(ours), []
        for line in _Client(ours).open(f"events?types=step&duration={max(seconds, 2 * step)}"):
            if line.startswith(b'data: {"status"'):
                heard.append((time.time(), line))
                client.read("intents")
                client.read("topology")
        return heard

    with ThreadPoolExecutor(consoles) as pool:
        heard = [each for listener in pool.map(listen, range(consoles)) for each in listener]
    statuses = {line: json.loads(line[6:])["status"] for line in {line for _, line in heard}}
    sampled = {
        line: datetime.fromisoformat(each["sampled_at"]).timestamp() for line, each in statuses.items()
    }
    offsets = [sampled[line] - each["t"] * step for line, each in statuses.items()]
    return {
        "late_steps": len({each["t"] for each in statuses.values() if each["late"]}),
        "off_the_beat": _spread([each - min(offsets) for each in offsets]),
        "heard_after": _spread([at - sampled[line] for at, line in heard]),
    }


def time_others(ours: Target) -> dict[str, dict[str, float]]:
    """Changes, and the reads that are not lists."""
    client, watch = _Client(ours), _Stopwatch()

    def call(path: str, body: object = None, name: str = "") -> bytes:
        with watch.timing(name or path):
            return client.read(path, body)

    def reroute() -> bool:
        """It is refused while a link's health is unknown, as it can be on a busy machine."""
        with suppress(_Refused):
            call("POST remediations", _REROUTE | {"dry_run": True}, "POST remediations, a dry run")
            asked = json.loads(call("POST remediations", _REROUTE))
            for verb in ("approve", "rollback"):
                call(f"POST remediations/{asked['id']}/{verb}", name=f"POST remediations/ID/{verb}")
            return True
        return False

    spec = {"objective": "path_loss < 50", "traffic": {"from": "10.0.0.50", "to": "10.0.0.52"}}
    for number in range(_ROUNDS_OF_OTHERS):
        for path in ("kpis", "findings", "preflight", "config", "intents/i7/rules", "audit.jsonl"):
            call(path)
        call("POST silences", _silence(number))
        call("POST tokens", {"name": f"t{number}", "role": "viewer"})
        wait_for(reroute, "a reroute to be accepted", timeout=120, every=1)
        call("POST intents/new/preview", spec)
        call("PUT intents/new", spec)
        call("DELETE intents/new")
        call("POST config/reload")
    return watch.spreads()


def _silence(number: int) -> dict[str, Any]:
    return {
        "matchers": [{"name": "intent", "value": f"i{number}", "isRegex": False}],
        "startsAt": moment(time.time()).isoformat(),
        "endsAt": moment(time.time() + 86400).isoformat(),
        "createdBy": "admin",
        "comment": "the branch is being rewired",
    }


def _spread(seconds: list[float]) -> dict[str, float]:
    median, p99 = np.percentile(seconds, [50, 99]) * 1e3
    return {"median_ms": round(median, 1), "p99_ms": round(p99, 1), "n": len(seconds)}

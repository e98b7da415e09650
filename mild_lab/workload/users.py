"""The load generator. It also measures latency, as the users see it."""

import random
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from prometheus_client import Histogram

from mild_lab.workload.calls import Peer
from mild_lab.workload.knobs import Knobs
from mild_lab.workload.services import EVENT


@dataclass(frozen=True)
class Crowd:
    service: str
    path: str
    body: bytes | None
    size: int
    pause: float
    on_a_timer: bool = False
    """Agents send on a timer; people pause after each answer, so slow answers slow them down."""


CROWDS = (
    Crowd("api", "/work", None, size=6, pause=0.35),
    Crowd("analytics", "/submit", bytes(500), size=9, pause=0.45),
    Crowd("telemetry", "/ingest", EVENT, size=8, pause=0.7, on_a_timer=True),
)
_BUCKETS = [round(0.005 * 1.15**power, 4) for power in range(45)]


def generate_load(knobs: Knobs, addresses: Mapping[str, str]) -> None:
    latency = Histogram("request_seconds", "From request to answer", ["service"], buckets=_BUCKETS)

    def user(crowd: Crowd) -> None:
        peer = Peer(crowd.service, addresses[crowd.service])
        time.sleep(random.uniform(0, crowd.pause))
        while True:
            started = time.monotonic()
            peer.call(crowd.path, crowd.body)
            took = time.monotonic() - started
            latency.labels(crowd.service).observe(took)
            pause = crowd.pause * random.uniform(0.5, 1.5) / (1 + knobs.get("load") + knobs.get("surge"))
            time.sleep(max(0, pause - took) if crowd.on_a_timer else pause)

    users = [threading.Thread(target=user, args=(crowd,)) for crowd in CROWDS for _ in range(crowd.size)]
    for thread in users:
        thread.start()
    for thread in users:
        thread.join()

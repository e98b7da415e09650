"""The API, analytics and telemetry services."""

import queue
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress

from prometheus_client import Counter, Gauge

from mild_lab.workload.calls import Peer, Routes
from mild_lab.workload.small_host import SmallHost

PAGE = bytes(1000)
EVENT = bytes(200)
QUEUE_LIMIT = 160
EVENTS_A_JOB = 4
SPOOL_LIMIT = 1_000_000


def api(host: SmallHost, addresses: Mapping[str, str]) -> Routes:
    telemetry = Peer("telemetry", addresses["telemetry"])

    def work(_: bytes) -> bytes:
        host.compute(0.012)
        host.wait_for_storage()
        telemetry.call("/ingest", EVENT)
        return PAGE

    return {"/work": work}


def analytics(host: SmallHost, _: Mapping[str, str]) -> Routes:
    # With a label, the series is absent rather than zero until the first job.
    jobs = Counter("jobs_done", "Jobs that have run to their end", ["queue"])

    def submit(_: bytes) -> bytes:
        host.compute(0.018)
        jobs.labels("default").inc()
        return b"done"

    return {"/submit": submit}


def telemetry(host: SmallHost, addresses: Mapping[str, str]) -> Routes:
    events: queue.Queue[bytes] = queue.Queue(QUEUE_LIMIT)
    analytics = Peer("analytics", addresses["analytics"])
    Gauge("queue_depth", "Events that wait to be stored").set_function(events.qsize)
    Gauge("spool_limit_bytes", "The size at which the spool is emptied").set(SPOOL_LIMIT)

    def store_events() -> None:
        with tempfile.TemporaryFile() as spool:
            Gauge("spool_bytes", "Events stored on disk").set_function(spool.tell)
            while True:
                batch = b""
                for _ in range(EVENTS_A_JOB):
                    batch += events.get()
                    host.compute(0.006)
                    host.wait_for_storage()
                if spool.tell() + len(batch) > SPOOL_LIMIT:
                    spool.truncate(spool.seek(0))
                spool.write(batch)
                analytics.call("/submit", batch)

    def ingest(event: bytes) -> bytes:
        with suppress(queue.Full):
            events.put(event, timeout=1)  # Back-pressure: the sender waits for room.
        return b""

    threading.Thread(target=store_events, daemon=True).start()
    return {"/ingest": ingest}


SERVICES = {"api": api, "analytics": analytics, "telemetry": telemetry}

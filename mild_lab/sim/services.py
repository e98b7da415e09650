"""The lab's users and services, request by request. `mild_lab.workload` is the real thing."""

import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush

from mild_lab.sim.lanes import Way
from mild_lab.workload.calls import TIMEOUT
from mild_lab.workload.services import EVENTS_A_JOB, QUEUE_LIMIT
from mild_lab.workload.users import CROWDS

SERVICES = [crowd.service for crowd in CROWDS]
SCRAPES_A_SECOND = 2
_API, _ANALYTICS, _TELEMETRY, _JOB, _JOB_DONE = range(5)
_API_WORK_S, _JOB_WORK_S, _EVENT_WORK_S = 0.012, 0.018, 0.006
_BATCH_EVERY_S = 0.05
_BACK_PRESSURE_S = 1.0
_GIVEN_UP_S = TIMEOUT + 1e-6
_CALL_S, _HICCUP_S = 0.002, 0.003
"""What one HTTP call costs on the lab's machine: always, and on average beyond that."""
Ways = Mapping[str, tuple[Way, Way]]
"""To each service from the users, and back."""


@dataclass
class Scrape:
    """What happened between two of Prometheus's scrapes."""

    latencies: list[float] = field(default_factory=list)
    jobs: int = 0
    cpu_seconds: float = 0.0


class Services:
    """Each request is one event, its arrival at a service. The services are at one site.

    This is the simulator's inner loop, where a call of `min` or `max` costs more than the rest of a line.
    """

    def __init__(self, chance: random.Random) -> None:
        self.knobs: dict[tuple[str, str], float] = defaultdict(float)
        """By role and name, as in the lab."""
        self.scrapes: dict[int, Scrape] = defaultdict(Scrape)
        self.calls = [0] * len(CROWDS)
        """To each service in the latest second."""
        self.stored_events = 0
        self.queue_depth = 0.0
        self._random = chance.random
        self._hiccups = [_CALL_S + chance.expovariate(1 / _HICCUP_S) for _ in range(997)]
        self._events = sorted(
            (start := crowd.pause * chance.random(), kind, start)
            for kind, crowd in enumerate(CROWDS)
            for _ in range(crowd.size)
        )
        self._api_free = self._analytics_free = self._next_batch = 0.0
        self._job_seconds = EVENTS_A_JOB * _EVENT_WORK_S
        self._waiting = 0
        self._storing = False

    def advance(self, end: float, ways: Ways) -> None:
        """Runs the second that ends at `end`."""
        self.calls = [0] * len(CROWDS)
        depths = 0
        for scrape in range(SCRAPES_A_SECOND, 0, -1):
            self._run_until(end - (scrape - 1) / SCRAPES_A_SECOND, ways)
            depths += min(self._waiting, QUEUE_LIMIT) * self._storing
        self.queue_depth = depths / SCRAPES_A_SECOND

    def _run_until(self, end: float, ways: Ways) -> None:
        events, draw, hiccups, calls = self._events, self._random, self._hiccups, self.calls
        haste = 1 + self.knobs["client", "load"] + self.knobs["client", "surge"]
        crowds = [(crowd.pause / haste, crowd.on_a_timer, *ways[crowd.service]) for crowd in CROWDS]
        while events[0][0] < end:
            now, kind, started = heappop(events)
            if kind == _JOB:
                heappush(events, (self._analyse(now) + _CALL_S, _JOB_DONE, started))
                continue
            if kind == _JOB_DONE:
                self._job_seconds, self._storing = now - started, False
                self._store(now, EVENTS_A_JOB)
                continue
            pause, on_a_timer, there, back = crowds[kind]
            took = now - started
            if took < TIMEOUT:
                calls[kind] += 1
                done = (
                    self._analyse(now)
                    if kind == _ANALYTICS
                    else self._work(now)
                    if kind == _API
                    else self._ingest(now)
                )
                took = done - started + back.transit(done, TIMEOUT) + hiccups[int(draw() * len(hiccups))]
            if took > TIMEOUT:
                took = TIMEOUT
            if kind == _API:
                self.scrapes[int((started + took) * SCRAPES_A_SECOND)].latencies.append(took)
            pause *= 0.5 + draw()
            started += (pause if pause > took else took) if on_a_timer else took + pause
            transit = there.transit(started, TIMEOUT)
            heappush(events, (started + (transit if transit < _GIVEN_UP_S else _GIVEN_UP_S), kind, started))
        self._run_batch_work(end)

    def _work(self, now: float) -> float:
        seconds = _API_WORK_S * (0.6 + 0.8 * self._random())
        self._api_free = done = (now if now > self._api_free else self._api_free) + seconds
        self.scrapes[int(done * SCRAPES_A_SECOND)].cpu_seconds += seconds
        if stall := self.knobs["api", "stall"]:
            done += stall * (0.7 + 0.6 * self._random())
        return done + _CALL_S + self._ingest(now) - now

    def _analyse(self, now: float) -> float:
        if now >= self._next_batch:
            self._run_batch_work(now)
        seconds = _JOB_WORK_S * (0.6 + 0.8 * self._random())
        self._analytics_free = done = (now if now > self._analytics_free else self._analytics_free) + seconds
        scrape = self.scrapes[int(done * SCRAPES_A_SECOND)]
        scrape.jobs += 1
        scrape.cpu_seconds += seconds
        return done

    def _run_batch_work(self, now: float) -> None:
        seconds = self.knobs["analytics", "batch_work"] * _BATCH_EVERY_S
        if not seconds:
            self._next_batch = max(self._next_batch, now) + 1 / SCRAPES_A_SECOND * (now >= self._next_batch)
        while self._next_batch <= now:
            self._analytics_free = max(self._next_batch, self._analytics_free) + seconds
            self.scrapes[int(self._analytics_free * SCRAPES_A_SECOND)].cpu_seconds += seconds
            self._next_batch += _BATCH_EVERY_S

    def _ingest(self, now: float) -> float:
        """Those beyond the queue's limit are senders that wait for room."""
        ahead = self._waiting - QUEUE_LIMIT + 1
        wait = ahead * self._job_seconds / EVENTS_A_JOB if ahead > 0 else 0.0
        if wait > _BACK_PRESSURE_S:
            return now + _BACK_PRESSURE_S
        self._waiting += 1
        if not self._storing and self._waiting >= EVENTS_A_JOB:
            self._store(now, 1)
        return now + wait

    def _store(self, now: float, unworked: int) -> None:
        """An idle worker has dealt with each event as it came, so only the last of a batch is left."""
        if self._waiting < EVENTS_A_JOB:
            return
        self._waiting -= EVENTS_A_JOB
        self.stored_events += EVENTS_A_JOB
        self._storing = True
        self.scrapes[int(now * SCRAPES_A_SECOND)].cpu_seconds += EVENTS_A_JOB * _EVENT_WORK_S
        each = (_EVENT_WORK_S + self.knobs["telemetry", "stall"]) * (0.85 + 0.3 * self._random())
        heappush(self._events, (now + unworked * each + _CALL_S, _JOB, now))

"""The paper's service reliability score, sri, from HTTP requests."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from mild_runtime.scheduler import Scheduler
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.fetch import Fetcher
from mild_runtime.telemetry.reading import NoData, Reading

_STEPS = 5


def _nothing(pieces: Iterator[bytes]) -> bytes:
    deque(pieces, maxlen=0)
    return b""


class HttpProbe:
    """100 times the mean worth of recent requests: 1 if in time, `within / latency` if late, 0 if failed."""

    def __init__(self, name: str, kpi: Kpi, scheduler: Scheduler, timeout: float) -> None:
        self.names = [name]
        self._kpi = kpi
        self._scheduler = scheduler
        # Ends just before the step's own deadline, so that a hung service scores 0 and is not merely unknown.
        self._timeout = 0.9 * timeout
        self._fetcher = Fetcher(self._timeout, keep_alive=False)
        self._worths: deque[float] = deque(maxlen=_STEPS * len(kpi.probe))

    def read(self, now: float) -> list[Reading]:
        worths = self._scheduler.gather([partial(self._worth, url) for url in self._kpi.probe], self._timeout)
        self._worths.extend(worth or 0.0 for worth in worths)
        return [Reading.of(100 * fmean(self._worths) * self._kpi.scale)]

    def _worth(self, url: str) -> float:
        started = self._scheduler.now()
        try:
            succeeded = self._fetcher.get(url, keep=_nothing).status < 400
        except NoData:
            succeeded = False
        return succeeded * self._kpi.within / max(self._kpi.within, self._scheduler.now() - started)

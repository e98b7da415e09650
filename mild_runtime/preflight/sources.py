"""Reads every service KPI as the controller would."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from multiprocessing import TimeoutError as Overran
from multiprocessing.pool import AsyncResult, ThreadPool

from mild_runtime.intents.config import Config
from mild_runtime.intents.objective import Objective
from mild_runtime.preflight.checks import Check, Outcome
from mild_runtime.scheduler import Result
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.fetch import OUT_OF_REACH
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sampler import ServiceKpis

_AT_ONCE = 32
_NO_PROBE = "every request failed"
_BETWEEN_SCRAPES_S = 1.0


class _Threads:
    now, sleep = staticmethod(time.time), staticmethod(time.sleep)

    def lock(self) -> AbstractContextManager[object]:
        return threading.RLock()

    def gather(self, tasks: Sequence[Callable[[], Result]], timeout: float) -> list[Result | None]:
        def wait(pending: "AsyncResult[Result]") -> Result | None:
            try:
                return pending.get(timeout)
            except Overran:
                return None

        # Unlike an executor's, this pool's threads do not hold up the exit when a reply never ends.
        with ThreadPool(min(len(tasks), _AT_ONCE) or 1) as pool:
            return [wait(each) for each in [pool.apply_async(task) for task in tasks]]


def check_sources(config: Config, needed_now: bool) -> Iterator[Check]:
    """Unless a controller needs them now, a source may not be up yet, and is then only unchecked."""
    services = ServiceKpis(config, _Threads())
    readings = services.read()
    if any(reading.idle for reading in readings.values()):
        time.sleep(_BETWEEN_SCRAPES_S)
        readings = services.read()
    objectives = {each.objective.kpi: each.objective for each in config.intents.values() if each.objective}
    for name, kpi in config.kpis.items():
        outcome, message = _judge(kpi, readings[name], objectives.get(name))
        if not needed_now and (message == _NO_PROBE or message.startswith(OUT_OF_REACH)):
            outcome = Outcome.UNCHECKED
        yield Check(outcome=outcome, subject=f"kpi {name}", message=message)


def _judge(kpi: Kpi, reading: Reading, objective: Objective | None) -> tuple[Outcome, str]:
    if reading.value is None:
        return Outcome.WARNING if reading.idle else Outcome.FAILED, str(reading.reason)
    if kpi.probe and not reading.value:
        return Outcome.FAILED, _NO_PROBE
    seen = f"{reading.value:.4g} {kpi.unit}".strip()
    if objective and not objective.holds(reading.value):
        return Outcome.WARNING, f"{seen}, which breaks {objective} already; is it in the objective's unit?"
    return Outcome.OK, f"{seen}, {reading.age_s:.0f}s old"

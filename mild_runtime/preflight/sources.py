"""Reads every service KPI as the controller would."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from mild_runtime.intents.config import Config
from mild_runtime.intents.objective import Objective
from mild_runtime.preflight.checks import Check, Outcome
from mild_runtime.scheduler import Result
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.fetch import OUT_OF_REACH
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.services import ServiceKpis

_NO_PROBE = "every request failed"
_BETWEEN_SCRAPES_S = 1.0


class Threads:
    now, sleep = staticmethod(time.time), staticmethod(time.sleep)

    def lock(self) -> AbstractContextManager[object]:
        return threading.RLock()

    def gather(self, tasks: Sequence[Callable[[], Result]], timeout: float) -> list[Result | None]:
        results: list[Result | None] = [None] * len(tasks)

        def run(index: int) -> None:
            results[index] = tasks[index]()

        # Daemons do not hold up the exit when a reply never ends.
        threads = [threading.Thread(target=run, args=(index,), daemon=True) for index in range(len(tasks))]
        deadline = time.monotonic() + timeout
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return results.copy()


def check_sources(config: Config, needed_now: bool) -> Iterator[Check]:
    """Unless a controller needs them now, a source may not be up yet, and is then only unchecked."""
    services = ServiceKpis(config, Threads())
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

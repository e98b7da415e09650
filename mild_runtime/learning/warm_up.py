"""Gives intents a past as they are declared, from the history and from Prometheus."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mild_runtime.drift.phases import Phases
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.outlook import MEMORY_STEPS, Outlook
from mild_runtime.intents.config import Config
from mild_runtime.learning.backfill import backfill
from mild_runtime.learning.recorder import Recorder, kpi_series
from mild_runtime.store.history import BLOCK, History

if TYPE_CHECKING:
    from mild_runtime.assurance import Assurance

LOG = logging.getLogger(__name__)

_DRIFT_MEMORY_S = 3 * 86_400
_MOST_DRIFT_VALUES = 2_000_000
_VALUES_AT_ONCE = 30_000
"""Between two chances for other tasks to run."""
_RETRY_S = 300


class WarmUp:
    def __init__(self, assurance: "Assurance", history: History, recorder: Recorder) -> None:
        self._assurance, self._history, self._recorder = assurance, history, recorder
        self._config: Config | None = None
        self._known: dict[str, object] = {}
        """What each intent was when it was warmed, and each query when it was backfilled."""
        self._filled: dict[str, object] = {}
        self._retry_at = np.inf

    def tend(self) -> None:
        config, now = self._assurance.config, self._assurance.scheduler.now()
        if not config.learning.retention or (config is self._config and now < self._retry_at):
            return
        self._config, self._retry_at = config, now + _RETRY_S
        queries = {name: kpi for name, kpi in config.kpis.items() if kpi.promql}
        wanted = [name for name, kpi in queries.items() if self._filled.get(name) != kpi]
        reach = round(min(config.learning.backfill, config.learning.retention) / config.step)
        watched = {name: (each.objective, each.context) for name, each in config.intents.items()}
        fresh = [name for name, each in watched.items() if self._known.get(name) != each]
        memory = int(min(_DRIFT_MEMORY_S / config.step, _MOST_DRIFT_VALUES / max(len(fresh), 1)))
        memory = max(memory, MEMORY_STEPS)
        # What the forecast needs comes first, so that a long backfill does not hold it up.
        filled = self._backfill(config, wanted, min(reach, memory))
        late = [name for name, each in config.intents.items() if filled.intersection(each.kpis)]
        self._warm(config, {*fresh, *late}, memory)
        self._known = dict(watched)
        if reach > memory:
            filled = self._backfill(config, [name for name in wanted if name in filled], reach)
        self._filled = {name: kpi for name, kpi in queries.items() if name in filled or name not in wanted}
        if len(filled) == len(wanted):
            self._retry_at = np.inf

    def _backfill(self, config: Config, kpis: list[str], steps: int) -> set[str]:
        """Gives those that Prometheus answered for."""
        if not (kpis and steps):
            return set()
        span = self._recorder.before(self._assurance.scheduler.now(), steps)
        return set(kpis).difference(backfill(config, kpis, span, self._recorder, self._history))

    def _warm(self, config: Config, intents: set[str], steps: int) -> None:
        """Primes a second forecast aside, while the loop goes on, and then hands over what it has learned."""
        assurance, earliest = self._assurance, self._recorder.earliest()
        own = {name: each for name, each in config.intents.items() if name in intents}
        objectives = list({config.column(n, each.objective.kpi) for n, each in own.items() if each.objective})
        if not objectives or earliest is None:
            return
        part = config.model_copy(update={"intents": own})
        bundle = assurance.settings.bundle if len(intents) == len(config.intents) else None
        outlook, phases = Outlook(part, bundle), Phases(part)
        groups, forecast_from = assurance.situation().relations.groups, self._present() - MEMORY_STEPS
        first = max(self._present() - steps, round(earliest / config.step))
        for span, values in self._pieces(objectives, first, forecast_from if config.forecast else None):
            phases.prime(objectives, values, span[-1] * config.step)
        for span, values in (
            self._pieces(outlook.columns, max(first, forecast_from)) if config.forecast else ()
        ):
            phases.prime(outlook.columns, values, span[-1] * config.step)
            outlook.replay(values, groups)
        with assurance.fabric.lock:
            assurance.drift.inherit(phases)
            if assurance.assessment.outlook:
                assurance.assessment.outlook.inherit(outlook)
        LOG.info("warmed up from the history: %d of %d intents", len(own), len(config.intents))

    def _pieces(self, columns: list[str], at: int, stop: int | None = None) -> Iterator[tuple[range, Array]]:
        """The history from a step on; by default up to the present, which moves on meanwhile."""
        series, size = list(map(kpi_series, columns)), max(_VALUES_AT_ONCE // len(columns), 1)
        while span := range(at, min(at + max(size, BLOCK), self._present() if stop is None else stop)):
            values = self._recorder.read(series, span)
            for row in () if np.isnan(values).all() else range(0, len(span), size):
                yield span[row : row + size], values[row : row + size]
                self._assurance.scheduler.sleep(0)
            at = span.stop

    def _present(self) -> int:
        return self._recorder.before(self._assurance.scheduler.now(), 0).stop

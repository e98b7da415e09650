"""Reads all the service KPIs of a configuration at once, within a deadline."""

import logging
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from mild_runtime.intents.config import Config
from mild_runtime.scheduler import Scheduler
from mild_runtime.telemetry.http_probe import HttpProbe
from mild_runtime.telemetry.promql import Query
from mild_runtime.telemetry.promql_batches import Queries
from mild_runtime.telemetry.reading import NoData, Reading
from mild_runtime.telemetry.scrape import Exporter, Formula

LOG = logging.getLogger(__name__)

_DEADLINE_SHARE, _MAX_DEADLINE_S = 0.8, 10.0
Kept = TypeVar("Kept")


class Source(Protocol):
    names: list[str]

    def read(self, now: float) -> list[Reading]:
        """One reading for each name. Raises NoData when that holds for all of them."""


class ServiceKpis:
    def __init__(self, config: Config, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._kept: dict[str, Any] = {}
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """A KPI that is declared as before keeps its history."""
        deadline = self.deadline = min(_DEADLINE_SHARE * config.step, _MAX_DEADLINE_S)
        before, self._kept = self._kept, {}

        def kept(name: str, kind: Callable[..., Kept], *arguments: object) -> Kept:
            key = repr((name, kind, arguments))
            self._kept[key] = before.get(key) or kind(*arguments)
            return self._kept[key]

        sources: list[Source] = []
        queries: dict[str, Query] = {}
        exporters: dict[str, dict[str, Formula]] = defaultdict(dict)
        for name, kpi in config.kpis.items():
            if kpi.scrape:
                exporters[kpi.scrape][name] = kept(name, Formula, kpi, config.step)
            elif kpi.promql:
                queries[name] = kept(name, Query, kpi, config.step)
            else:
                sources.append(kept(name, HttpProbe, name, kpi, self._scheduler, deadline))
        if queries and config.prometheus:
            sources.append(Queries(queries, config.prometheus, self._scheduler, deadline))
        self._sources = sources + [Exporter(url, formulas, deadline) for url, formulas in exporters.items()]

    def read(self) -> dict[str, Reading]:
        sources = self._sources
        results = self._scheduler.gather([partial(self._read, source) for source in sources], self.deadline)
        overdue = Reading.missing(f"no answer within {self.deadline:g}s")
        return {
            name: readings[index] if readings else overdue
            for source, readings in zip(sources, results, strict=True)
            for index, name in enumerate(source.names)
        }

    def _read(self, source: Source) -> list[Reading]:
        try:
            return source.read(self._scheduler.now())
        except NoData as reason:
            return [Reading.missing(reason)] * len(source.names)
        except Exception as error:  # One odd reply must not blind every other KPI.
            LOG.exception("could not read %s", ", ".join(source.names))
            return [Reading.missing(f"the reply could not be read ({type(error).__name__})")] * len(
                source.names
            )

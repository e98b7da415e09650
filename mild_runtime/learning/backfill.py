"""Past values of the KPIs that are Prometheus queries."""

import logging
import time

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.intents.config import Config
from mild_runtime.learning.recorder import Recorder, kpi_series
from mild_runtime.store.history import PAGE, History
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.prometheus import Prometheus
from mild_runtime.telemetry.reading import NoData

LOG = logging.getLogger(__name__)

MAX_POINTS = 10_800
"""For one request. Prometheus refuses more than 11,000."""
TIMEOUT_S = 30
_HANGS_IN_A_ROW = 2


def read_range(prometheus: Prometheus, kpi: Kpi, steps: range, step: float) -> Array:
    """One value for each step since the epoch. As live, it is missing unless exactly one series has it."""
    assert kpi.promql
    values, series = np.full(len(steps), np.nan), np.zeros(len(steps), int)
    for first in steps[::MAX_POINTS]:
        last = min(first + MAX_POINTS, steps.stop) - 1
        for each in prometheus.query_range(kpi.promql, first * step, last * step, step):
            if "histograms" in each:
                raise NoData("the query gives a histogram; wrap it in histogram_quantile()")
            try:
                times, numbers = np.array(each["values"], float).reshape(-1, 2).T
            except (KeyError, TypeError, ValueError):
                raise NoData("the answer is not a Prometheus range") from None
            # A caching proxy may move the points onto a grid of its own, and past the ends.
            rows = np.rint(times / step)
            inside = (rows >= first) & (rows <= last)
            rows = rows[inside].astype(int) - steps.start
            values[rows] = numbers[inside] * kpi.scale
            series[rows] += 1
    if (series > 1).any() and not (series == 1).any():
        raise NoData(f"the query gives {series.max()} series; aggregate them, for example with sum()")
    return np.where((series == 1) & np.isfinite(values), values, np.nan)


def backfill(
    config: Config, names: list[str], steps: range, recorder: Recorder, history: History
) -> list[str]:
    """Fills the gaps that these KPIs have in `steps`, one request at a time. Gives those that failed."""
    reader = _Reader(config)
    for at in range(0, len(names), PAGE):
        batch = names[at : at + PAGE]
        series = list(map(kpi_series, batch))
        for first in reversed(steps[::MAX_POINTS]):
            span = range(first, min(first + MAX_POINTS, steps.stop))
            unknown = np.isnan(recorder.read(series, span))
            values = np.full(unknown.shape, np.nan)
            for column, name in enumerate(batch):
                if len(gaps := np.flatnonzero(unknown[:, column])):
                    rows = slice(int(gaps[0]), int(gaps[-1]) + 1)
                    values[rows, column] = reader.read(name, span[rows])
            history.write(series, first, config.step, np.where(unknown, values, np.nan))
    for name, cause in list(reader.failed.items())[:1]:
        LOG.warning("%d KPIs could not be backfilled; %s: %s", len(reader.failed), name, cause)
    return list(reader.failed)


class _Reader:
    """Asks no more for a KPI that has failed, nor for any once Prometheus seems to hang."""

    def __init__(self, config: Config) -> None:
        assert config.prometheus
        self._config, self._prometheus = config, Prometheus(config.prometheus, timeout=TIMEOUT_S)
        self._hangs = 0
        self.failed: dict[str, str] = {}

    def read(self, name: str, steps: range) -> Array | float:
        if self._hangs >= _HANGS_IN_A_ROW:
            self.failed.setdefault(name, "Prometheus does not answer")
        if name in self.failed:
            return np.nan
        began = time.monotonic()
        try:
            values = read_range(self._prometheus, self._config.kpis[name], steps, self._config.step)
        except NoData as reason:
            self.failed[name] = str(reason)
            self._hangs += time.monotonic() - began > TIMEOUT_S / 2
            return np.nan
        self._hangs = 0
        return values

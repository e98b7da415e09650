"""Past values of the KPIs that are Prometheus queries."""

import logging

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
    assert config.prometheus
    prometheus = Prometheus(config.prometheus, timeout=TIMEOUT_S)
    failed: dict[str, NoData] = {}
    for at in range(0, len(names), PAGE):
        batch = names[at : at + PAGE]
        series = list(map(kpi_series, batch))
        for first in reversed(steps[::MAX_POINTS]):
            span = range(first, min(first + MAX_POINTS, steps.stop))
            unknown = np.isnan(recorder.read(series, span))
            values = np.full(unknown.shape, np.nan)
            for column, name in enumerate(batch):
                if name not in failed and unknown[:, column].any():
                    try:
                        values[:, column] = read_range(prometheus, config.kpis[name], span, config.step)
                    except NoData as reason:
                        failed[name] = reason
            history.write(series, first, config.step, np.where(unknown, values, np.nan))
    for name, cause in list(failed.items())[:1]:
        LOG.warning("%d KPIs could not be backfilled; %s: %s", len(failed), name, cause)
    return list(failed)

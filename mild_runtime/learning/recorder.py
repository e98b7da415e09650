"""Gathers each step's KPIs and forecasts for the history, and reads them back as a chart."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.intents.config import Config
from mild_runtime.records import Record
from mild_runtime.situation import Situation
from mild_runtime.store.history import BLOCK, History

MAINTENANCE = "maintenance"
_FLUSH_STEPS, _SERIES_A_STEP = 12, 20
_LEVELS = 1024
"""A risk needs no finer steps, and compresses far better with them."""


def kpi_series(kpi: str) -> str:
    return f"kpi {kpi}"


class Chart(Record):
    times: list[float]
    value: list[float | None]
    risk: list[float | None]
    gate: list[float | None]


class _Row(NamedTuple):
    at: int
    """In steps since the epoch."""
    names: list[str]
    values: Array


class Recorder:
    def __init__(self, history: History, step: float) -> None:
        self._history, self._step = history, step
        self._pending: list[_Row] = []
        self._last = 0
        self._config: Config | None = None
        self._kpis: list[str] = []
        self._names: list[str] = []

    def record(self, situation: Situation) -> None:
        if situation.config is not self._config:
            self._adopt(situation.config)
        kpis, forecasts = situation.sample.kpis, situation.forecast.intents if situation.forecast else {}
        shares = np.array(
            [
                (f.risk, f.gate) if (f := forecasts.get(name)) else (None, None)
                for name in situation.config.intents
            ],
            float,
        )
        measured = np.array([each.value if (each := kpis.get(name)) else None for name in self._kpis], float)
        maintenance = [any(situation.network.drained)]
        values = np.concatenate((maintenance, measured, np.rint(shares.ravel() * _LEVELS) / _LEVELS))
        # Samples take varying times, so rounding alone would put two in one step and none in the next.
        exact = situation.sample.time / self._step
        self._last = self._last + 1 if abs(exact - self._last - 1) < 1 else round(exact)
        self._pending.append(_Row(self._last, self._names, values))
        del self._pending[: -10 * BLOCK]  # while the database is away

    @property
    def due(self) -> bool:
        """A write repacks whole blocks, so a large site writes less often."""
        return len(self._pending) >= min(_FLUSH_STEPS + len(self._names) // _SERIES_A_STEP, BLOCK)

    def earliest(self) -> float | None:
        return self._history.earliest() or (self._pending[0].at * self._step if self._pending else None)

    def flush(self) -> None:
        for (names, _), group in groupby(list(self._pending), lambda row: (row.names, row.at // BLOCK)):
            rows = list(group)
            first = rows[0].at - rows[0].at % BLOCK
            values = np.full((BLOCK, len(names)), np.nan, np.float32)
            with np.errstate(over="ignore"):
                values[[row.at - first for row in rows]] = [row.values for row in rows]
            self._history.write(names, first, self._step, values)
            self._pending = [row for row in self._pending if row.at > rows[-1].at]

    def read(self, names: list[str], steps: range) -> Array:
        """[steps, names], NaN where nothing is known."""
        values = np.full((len(steps), len(names)), np.nan)
        for columns, times, block in self._scan(
            names, steps.start * self._step, (steps.stop - 1) * self._step
        ):
            place = np.ix_(np.rint(times / self._step).astype(int) - steps.start, columns)
            values[place] = np.where(np.isnan(block), values[place], block)
        return values

    def before(self, now: float, steps: int) -> range:
        """That many steps, up to the one that the next sample will follow."""
        stop = self._last + 1 if now / self._step - self._last < 2 else round(now / self._step)
        return range(stop - steps, stop)

    def chart(self, config: Config, intent: str, since: float, until: float, points: int) -> Chart:
        """Each point is the worst of its span, so that no breach or alert is averaged away."""
        objective = config.intents[intent].objective
        value = kpi_series(config.column(intent, objective.kpi)) if objective else ""
        names = [value, f"risk {intent}", f"gate {intent}"]
        signs = np.array([-1 if objective and objective.comparison[0] == ">" else 1, 1, 1])
        first, last = np.ceil(since / self._step), until // self._step
        width = max(np.ceil((last - first + 1) / points), 1)
        starts = np.arange(first, last + 1, width)
        worst = np.full((len(starts), len(names)), np.nan)
        for columns, times, values in self._scan(names, first * self._step, last * self._step):
            rows = ((np.rint(times / self._step) - first) // width).astype(int)
            np.fmax.at(worst, np.ix_(rows, columns), values * signs[columns])
        shown = [
            [None if x != x else float(f"{x:.7g}") for x in column] for column in (worst * signs).T.tolist()
        ]
        return Chart(
            times=(starts * self._step).round(3).tolist(), value=shown[0], risk=shown[1], gate=shown[2]
        )

    def _scan(self, names: list[str], since: float, until: float) -> Iterator[tuple[list[int], Array, Array]]:
        """As `History.scan`, with the rows that are not stored yet."""
        pending = [row for row in self._pending if since <= row.at * self._step <= until]
        yield from self._history.scan(names, since, until)
        for known, group in groupby(pending, lambda row: row.names):
            rows, places = list(group), {name: place for place, name in enumerate(known)}
            columns = [column for column, name in enumerate(names) if name in places]
            values = np.array([row.values for row in rows])[:, [places[names[column]] for column in columns]]
            yield columns, np.array([row.at for row in rows]) * self._step, values

    def _adopt(self, config: Config) -> None:
        self._config, self._kpis = config, config.columns
        shares = [f"{share} {intent}" for intent in config.intents for share in ("risk", "gate")]
        self._names = [MAINTENANCE, *map(kpi_series, self._kpis), *shares]

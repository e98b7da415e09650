"""Forecasts for every intent: by the site model where it covers one, and by the general model elsewhere."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle, GeneralBundle, load_general
from mild_runtime.forecast.evidence import Evidence, alerts_from, grounds_of
from mild_runtime.forecast.features import WINDOW, Array
from mild_runtime.forecast.forecaster import Explanation, Forecast, Forecaster, IntentForecast, is_unclear
from mild_runtime.forecast.general import GeneralForecaster, Verdicts
from mild_runtime.forecast.signs import PATH_UNITS
from mild_runtime.forecast.tracks import BLOCK, MEMORY_STEPS
from mild_runtime.forecast.urgency import Urgency
from mild_runtime.forecast.watch import Groups, Watch, in_common, positions
from mild_runtime.intents.config import Config, Intent
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS, Objective

__all__ = ["MEMORY_STEPS", "Outlook", "table_config"]

Row = Mapping[str, float]
Related = Sequence[Sequence[str]]
_CHUNK_VALUES = 8192
"""Steps times series that a replay takes at once: few enough to stay in the processor's cache."""
_SITE_STEPS = 4 * WINDOW
"""Rows kept for a site model: its window, and enough for its smoothing to forget where it began."""
_WARMING_UP = f"warming up: a forecast needs about {BLOCK} steps of data"


class Outlook:
    def __init__(
        self, config: Config, bundle: Bundle | None = None, general: GeneralBundle | None = None
    ) -> None:
        self._general = GeneralForecaster(general or load_general(), {})
        self._site: Forecaster | None = None
        self._recent: deque[tuple[list[str], Array]] = deque(maxlen=_SITE_STEPS)
        """Rows, each with the names of its columns."""
        self.reconfigure(config, bundle)

    def reconfigure(self, config: Config, bundle: Bundle | None) -> None:
        """An intent whose objective stays keeps its history and its alert. A new site model starts warm."""
        # The general model follows the site model's intents too, so that it is ready if that is taken away.
        general = GeneralForecaster(self._general.bundle, watches_of(config))
        general.inherit(self._general)
        self._general = general
        if not bundle:
            self._site = None
        elif not self._site or self._site.manifest != bundle.manifest:
            self._site = Forecaster(bundle)
            if self._recent:
                self._site.replay(self._recent_table(bundle.manifest.kpis))
        self._covered, kpis = (bundle.manifest.intents, bundle.manifest.kpis) if bundle else ([], [])
        self.intents = list(dict.fromkeys([*general.watches, *self._covered]))
        self.columns = list(dict.fromkeys([*general.watcher.columns, *kpis]))
        self._kept = list(dict.fromkeys([*self.columns, *config.columns]))
        self._related: Related = []
        self._groups = Groups(general.watcher.intents, [])

    def step(self, row: Row, groups: Related = ()) -> Forecast:
        """Call once a step. KPIs bind by name; absent and non-finite ones are missing."""
        values = np.array([list(map(row.get, self._kept))], dtype=float)
        self._recent.append((self._kept, values[0]))
        intents = self._general_step(values, groups) if self._general.watches else {}
        return Forecast(intents | self._site.step(row).intents if self._site else intents)

    def prime(self, values: Array, groups: Related = ()) -> None:
        """Takes in past steps [steps, `columns`] for the general model alone. `replay` the last few."""
        for chunk in self._chunks(values):
            self._general.advance(chunk, self._grouped(groups))

    def inherit(self, other: "Outlook") -> None:
        """Takes the history and alerts of `other`'s intents, and its state of the same site model."""
        self._general.inherit(other._general)
        if self._site and other._site and self._site.manifest == other._site.manifest:
            self._site = other._site

    def replay(self, values: Array, groups: Related = ()) -> Verdicts:
        """As `step` for each row of `values`, which is [steps, `columns`]. The results are by `intents`."""
        self._recent.extend((self.columns, row) for row in values[-_SITE_STEPS:].copy())
        kinds = np.float32, bool, np.float32, np.int32, bool, np.int8, bool, bool
        verdicts = Verdicts(*(np.zeros((len(values), len(self.intents)), kind) for kind in kinds))
        at, grouped = 0, self._grouped(groups)
        for chunk in self._chunks(values):
            for whole, part in zip(verdicts, self._general.advance(chunk, grouped), strict=True):
                whole[at : at + len(chunk), : part.shape[1]] = part
            at += len(chunk)
        if self._site:
            covered = positions(self._covered, self.intents)
            site = self._site.replay(values[:, positions(self._site.manifest.kpis, self.columns)])
            unclear = np.fromiter(
                map(is_unclear, site.gate.tolist(), (~(site.warm & site.fed)).tolist()), bool
            )
            cause = covered[site.gate.argmax(axis=1)]
            parts = site.risk, site.alert, site.gate, cause, unclear, site.urgency, site.warm, site.fed
            for whole, part in zip(verdicts, parts, strict=True):
                whole[:, covered] = part.reshape(len(values), -1)
        return verdicts

    def explain(self, intent: str) -> Explanation:
        """Of the latest step."""
        return self._model_of(intent).explain(intent)

    def prevented(self, intents: Iterable[str]) -> None:
        """Their latest rise was stopped by an action, and so must not come to count as harmless."""
        self._general.watcher.count_as_failed(name for name in intents if name in self._general.watches)

    def evidence(self, intents: Sequence[str]) -> Evidence:
        """Of the latest step. Intents that have no forecast are left out."""
        covered = [name for name in intents if name in self._covered]
        others = [name for name in intents if name in self._general.watches and name not in covered]
        kpis = self._site.manifest.kpis if self._site and covered else []
        rows = dict(zip(kpis, self._recent_table(kpis).T.tolist(), strict=True))
        return Evidence(general=grounds_of(self._general, others), site_intents=covered, site_rows=rows)

    def recompute(self, evidence: Evidence) -> dict[str, bool]:
        """The alerts, by the models now loaded. Raises InputError if the evidence no longer fits them."""
        alerts = alerts_from(evidence, self._general.watches, self._general.bundle)
        if not evidence.site_intents:
            return alerts
        if (
            not self._site
            or {*evidence.site_intents} - {*self._covered}
            or {*self._site.manifest.kpis} - {*evidence.site_rows}
        ):
            raise InputError("the site model has changed")
        rows = np.array([evidence.site_rows[kpi] for kpi in self._site.manifest.kpis], float).T
        latest = Forecaster(self._site.bundle).replay(rows).alert[-1].tolist()
        return alerts | {name: latest[self._site.index_of(name)] for name in evidence.site_intents}

    def urgency_levels(self, intent: str) -> list[Urgency]:
        return self._model_of(intent).urgency.levels

    def index_of(self, intent: str) -> int:
        if intent not in self.intents:
            raise InputError(f"no intent {intent!r} is forecast; there are {', '.join(self.intents)}")
        return self.intents.index(intent)

    def _chunks(self, values: Array) -> Iterator[Array]:
        """Of the general model's columns."""
        if (watcher := self._general.watcher).series:
            size = max(BLOCK, _CHUNK_VALUES // len(watcher.series))
            for at in range(0, len(values), size):
                yield values[at : at + size, : len(watcher.columns)]

    def _recent_table(self, kpis: Sequence[str]) -> Array:
        table, at = np.full((len(self._recent), len(kpis)), np.nan), 0
        for names, rows in groupby(self._recent, itemgetter(0)):
            values, (ours, theirs) = np.array([row for _, row in rows]), in_common(kpis, names)
            table[at : at + len(values), ours] = values[:, theirs]
            at += len(values)
        return table

    def _model_of(self, intent: str) -> Forecaster | GeneralForecaster:
        return self._site if self._site and intent in self._covered else self._general

    def _grouped(self, groups: Related) -> Groups:
        if groups != self._related:
            self._related = [list(group) for group in groups]
            self._groups = Groups(self._general.watcher.intents, groups)
        return self._groups

    def _general_step(self, values: Array, groups: Related) -> dict[str, IntentForecast]:
        general = self._general
        verdicts = general.advance(values[:, : len(general.watcher.columns)], self._grouped(groups))
        names, levels = general.watcher.intents, general.urgency.levels
        assert general.latest
        horizons, thresholds, forecasts = (
            general.bundle.manifest.horizons,
            general.latest.thresholds.tolist(),
            {},
        )
        for index, (risk, alert, gate, cause, unclear, level, warm, fed) in enumerate(
            zip(*(part.tolist()[0] for part in verdicts), strict=True)
        ):
            name, blind, within = names[index], None if warm else _WARMING_UP, None
            if not fed:
                blind = f"{general.watches[name].objective.kpi} is missing"
            if alert:
                within = dict(zip(horizons, general.latest.risk[index].tolist(), strict=True))
            (stage, span), root = levels[level], names[cause]
            forecasts[name] = IntentForecast(
                risk, thresholds[index], alert, gate, stage, span, root, unclear, blind, "general", within
            )
        return forecasts


def table_config(
    objectives: Mapping[str, Objective], context: Sequence[str] = (), breach_steps: int = DEFAULT_BREACH_STEPS
) -> Config:
    """For a table, whose columns are its KPIs and need no source."""
    intents = {
        name: Intent.model_construct(
            objective=objective,
            context=[kpi for kpi in context if kpi != objective.kpi],
            breach_steps=breach_steps,
        )
        for name, objective in objectives.items()
    }
    named = [kpi for name, each in objectives.items() for kpi in (each.kpi, *intents[name].context)]
    return Config.model_construct(kpis=dict.fromkeys(named), intents=intents)


def watches_of(config: Config) -> dict[str, Watch]:
    path = [kpi for kpi in PATH_UNITS if kpi not in config.kpis]
    return {
        name: Watch(
            replace(intent.objective, kpi=config.column(name, intent.objective.kpi)),
            intent.breach_steps,
            tuple(dict.fromkeys(config.column(name, kpi) for kpi in intent.context)),
            tuple((kpi, config.column(name, kpi)) for kpi in path if intent.traffic),
        )
        for name, intent in config.intents.items()
        if intent.objective
    }

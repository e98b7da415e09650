"""Runs a bundle over KPI rows. A live step and the replay of a table are the same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.alerts import Alerter, raise_alerts
from mild_runtime.forecast.bundle import Bundle
from mild_runtime.forecast.features import FEATURE_SPECS, WARM_UP, WINDOW, Array, masked, no_history, sight
from mild_runtime.forecast.shapley import shapley_values
from mild_runtime.forecast.urgency import UrgencyScale

CLEAR_LEAD = 0.3
"""The cause is unclear unless the gate's first choice leads its second by this much."""
CHUNK_STEPS = 512
"""Rows that a replay scores at once: few enough to stay in the processor's cache."""


class IntentForecast(NamedTuple):
    risk: float
    threshold: float
    alert: bool
    """Starts above the threshold, or lower while another intent alerts, and ends at a lower level still."""
    gate: float
    stage: str | None
    time_to_failure: tuple[int, int] | None
    """In steps, low and high."""
    root_cause: str
    """The gate's first choice, among the intents of the site model or those related to this one."""
    cause_unclear: bool
    blind: str | None
    """Why no forecast can be made this step."""
    model: Literal["general", "site"]
    within: Mapping[int, float] | None = None
    """While the general model alerts: by horizon, the chance of a failure within that many steps."""


@dataclass(frozen=True)
class Forecast:
    intents: dict[str, IntentForecast]


@dataclass(frozen=True)
class Explanation:
    baseline: float
    """The risk with every KPI at its typical healthy behaviour."""
    risk: float
    """The model's output for the latest step, before smoothing."""
    values: dict[str, float]
    """Each KPI's Shapley value. They sum to the risk less the baseline."""


class Replay(NamedTuple):
    """Forecasts as columns. Axis 0 is the step and axis 1, where there is one, the intent."""

    risk: Array
    alert: Array
    gate: Array
    urgency: Array
    """Indexes `Forecaster.urgency.levels`."""
    warm: Array
    fed: Array
    """Whether most KPIs had a value."""


def is_unclear(gate: Sequence[float], blind: bool) -> bool:
    *_, second, first = sorted([0, *gate])
    return blind or first - second < CLEAR_LEAD


class Forecaster:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self.urgency = UrgencyScale(manifest.horizons)
        self._spec = FEATURE_SPECS[manifest.feature_spec]
        by_intent = [manifest.thresholds[intent] for intent in manifest.intents]
        self._alerters = [Alerter(rules) for rules in zip(*by_intent, strict=True)]
        self._history = no_history(len(manifest.kpis))
        self._features = np.full((len(manifest.kpis), len(self._spec.names)), np.nan, np.float32)

    def step(self, row: Mapping[str, float]) -> Forecast:
        """Call once a step. KPIs bind by name; absent and non-finite ones are missing."""
        values = np.array([[row.get(kpi, np.nan) for kpi in self.manifest.kpis]], dtype=float)
        risk, alert, gate, level, warm, fed = (part.tolist()[0] for part in self._advance(values))
        names, blind = self.manifest.intents, self._why_blind(warm, fed)
        cause, unclear = names[gate.index(max(gate))], is_unclear(gate, blind is not None)
        intents = {
            name: IntentForecast(
                risk[i],
                self.manifest.thresholds[name][0].threshold,
                alert[i],
                gate[i],
                self.urgency.levels[level[i]].stage,
                self.urgency.levels[level[i]].time_to_failure,
                cause,
                unclear,
                blind,
                "site",
            )
            for i, name in enumerate(names)
        }
        return Forecast(intents)

    def replay(self, values: Array) -> Replay:
        """As `step` for each row of `values`, whose columns are the manifest's KPIs in order."""
        chunks = [self._advance(values[at : at + CHUNK_STEPS]) for at in range(0, len(values), CHUNK_STEPS)]
        return Replay(*map(np.concatenate, zip(*chunks, strict=True)))

    def explain(self, intent: str) -> Explanation:
        """Shares out the latest step's risk among the KPIs, by masking them in the deployed model."""
        index, kpis = self.index_of(intent), self.manifest.kpis

        def risk_from(shown: Array) -> Array:
            return self.bundle.score(np.where(shown[:, :, None], self._features, np.nan))[0][:, index, 0]

        baseline, risk = risk_from(np.repeat([[False], [True]], len(kpis), axis=1)).tolist()
        values = shapley_values(risk_from, len(kpis)).tolist()
        return Explanation(baseline, risk, dict(zip(kpis, values, strict=True)))

    def index_of(self, intent: str) -> int:
        if intent not in self.manifest.intents:
            raise InputError(f"the model has no intent {intent!r}; it has {', '.join(self.manifest.intents)}")
        return self.manifest.intents.index(intent)

    def _advance(self, values: Array) -> Replay:
        history = np.concatenate((self._history, masked(values)))
        features = self._spec(history)
        self._history, self._features = history[1 - WINDOW :], features[-1]
        scores, gate = self.bundle.score(features)
        warm, fed = sight(history)
        risk, active = raise_alerts(self._alerters, scores, warm, fed)
        return Replay(risk[..., 0], active[..., 0], gate, self.urgency.level(active), warm, fed)

    def _why_blind(self, warm: bool, fed: bool) -> str | None:
        if not fed:
            missing = np.array(self.manifest.kpis)[np.isnan(self._history[-1])]
            return f"too many inputs are missing: {', '.join(missing)}"
        return None if warm else f"warming up: a forecast needs {WARM_UP} steps of data"

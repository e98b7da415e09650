"""What operators use today: the objective's own limit, and Prometheus's predict_linear on it."""

from itertools import product

import numpy as np
import pandas as pd

from mild_runtime.errors import InputError
from mild_runtime.forecast.features import Array
from mild_runtime.intents.objective import Objective
from mild_runtime.telemetry.tables_objectives import violations
from mild_training.dataset import Dataset
from mild_training.scoring import Outcome, score
from mild_training.settings import Settings

LIMIT_BASELINES = ("limit", "predict-linear")
_SHARES_OF_HORIZON = (1 / 8, 1 / 4, 1 / 2, 1)


def predict_linear(values: Array, back: int, ahead: int) -> Array:
    """The least-squares line through the values in the last `back` steps, read `ahead` steps on."""
    series = pd.Series(values)
    now = np.arange(len(values), dtype=float)
    times = pd.Series(now).where(series.notna()).rolling(back, min_periods=2)
    slope = times.cov(series) / times.var()
    return (series.rolling(back, min_periods=2).mean() + slope * (now + ahead - times.mean())).to_numpy()


def run_limit_baseline(
    name: str, known: Dataset, data: Dataset, settings: Settings, objectives: dict[str, Objective]
) -> Outcome:
    if set(objectives) != set(data.intents):
        raise InputError(f"{name} needs one --objective for each intent: {', '.join(data.intents)}")
    for objective in objectives.values():
        if objective.kpi not in data.kpis:
            raise InputError(f"no KPI is named {objective.kpi!r}; the data has {', '.join(data.kpis)}")
    limits = [objectives[intent] for intent in data.intents]
    if name == "limit":
        return _outcome(data, limits, None)

    def merit(window: tuple[int, int]) -> tuple[float, float]:
        """Within the budget, the most warning; failing that, the least overshoot."""
        outcome = _outcome(known, limits, window)
        figures = score(known, outcome.alert, outcome.gate.argmax(axis=1), range(len(known)))
        overshoot = max((figures["fp_per_day"] or 0) - settings.fp_budget, 0)
        return -overshoot, (figures["detection"] or 0) * (figures["lead"] or 0)

    lengths = sorted({max(2, round(share * settings.horizons[0])) for share in _SHARES_OF_HORIZON})
    return _outcome(data, limits, max(product(lengths, lengths), key=merit))


def _outcome(data: Dataset, limits: list[Objective], window: tuple[int, int] | None) -> Outcome:
    alerts, excesses = [], []
    for objective in limits:
        values = data.values[:, data.kpis.index(objective.kpi)]
        if window:
            values = predict_linear(values, *window)
            alerts.append(~np.isnan(values) & ~objective.holds(values))
        else:
            alerts.append(violations(values, objective) == 1)
        excess = np.nan_to_num(np.abs(values - objective.limit))
        excesses.append(excess / (excess + (abs(objective.limit) or 1)))
    alert = np.stack(alerts, axis=1)
    # The cause is the alerting intent that is furthest past its limit.
    return Outcome(alert.astype(float), alert, alert * (1 + np.stack(excesses, axis=1)), [0.5] * len(limits))

"""Scores the general model on other people's labelled data sets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import GeneralBundle
from mild_runtime.forecast.general import Verdicts
from mild_runtime.forecast.outlook import Outlook, table_config
from mild_runtime.intents.objective import Objective
from mild_training.dataset import Dataset
from mild_training.scoring import Figures, score

_QUIET_STEPS = 5
"""An incident ends after this many steps without an alert."""


class Incidents(NamedTuple):
    false: int
    others: int
    intent_steps: int


def score_events(
    bundle: GeneralBundle, data: Dataset, objectives: Mapping[str, Objective], rows: range
) -> Figures:
    if set(objectives) != set(data.intents):
        raise InputError(f"give one --objective for each intent: {', '.join(data.intents)}")
    verdicts = _replay(bundle, data, {name: objectives[name] for name in data.intents})
    return score(data, verdicts.alert, verdicts.cause[:, 0], rows)


def count_incidents(bundle: GeneralBundle, data: Dataset, rows: range) -> Incidents:
    """Each KPI is an intent, limited to twice its maximum less its median before `rows`.

    An incident is false unless it meets a labelled event, or its KPI breaches before it ends.
    """
    earlier = data.values[: rows.start]
    limits = 2 * np.nanmax(earlier, axis=0) - np.nanmedian(earlier, axis=0)
    objectives = {kpi: Objective(kpi, "<=", limit) for kpi, limit in zip(data.kpis, limits, strict=True)}
    alerts = _replay(bundle, data, objectives).alert
    explained = (data.values > limits) | data.covered.any(axis=1, keepdims=True)
    verdicts = []
    for alert, reasons in zip(alerts.T, explained.T, strict=True):
        steps = rows.start + np.flatnonzero(alert[rows.start :])
        episodes = np.split(steps, np.flatnonzero(np.diff(steps) > _QUIET_STEPS) + 1) if len(steps) else []
        verdicts += [bool(reasons[each[0] : each[-1] + _QUIET_STEPS + 1].any()) for each in episodes]
    return Incidents(verdicts.count(False), verdicts.count(True), len(rows) * len(objectives))


def _replay(bundle: GeneralBundle, data: Dataset, objectives: Mapping[str, Objective]) -> Verdicts:
    outlook = Outlook(table_config(objectives), general=bundle)
    if absent := set(outlook.columns).difference(data.kpis):
        raise InputError(f"no KPI is named {min(absent)!r}; the data has {', '.join(data.kpis)}")
    return outlook.replay(
        data.values[:, [data.kpis.index(kpi) for kpi in outlook.columns]], [outlook.intents]
    )

"""Replays a table through a drift detector, and prints what came of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mild_cli.table_output import time_columns
from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detector import WARM_UP_STEPS
from mild_runtime.drift.detectors import make_detector
from mild_runtime.errors import InputError
from mild_runtime.intents.objective import Objective
from mild_runtime.telemetry.tables import KpiTable

_SUMMARISED = 20


def mark_drift(
    table: KpiTable, name: DetectorName, chosen: Sequence[str], objectives: Iterable[Objective]
) -> pd.DataFrame:
    by_kpi: dict[str, Objective] = {}
    for objective in objectives:
        if by_kpi.setdefault(objective.kpi, objective) != objective:
            raise InputError(f"--objective is given twice for the KPI {objective.kpi!r}")
    kpis = list(dict.fromkeys([*(chosen or [*table.values.columns, *table.unreadable]), *by_kpi]))
    detector = make_detector(name, [by_kpi.get(kpi) for kpi in kpis], table.step_s)
    drift = detector.feed(table.columns(kpis), int(table.values.index[0]))
    return pd.DataFrame(drift.astype(np.int8), table.values.index, kpis)


def with_times(table: KpiTable, marks: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(time_columns(table) | {f"{kpi}_drift": marks[kpi].to_numpy() for kpi in marks})


def summary(table: KpiTable, marks: pd.DataFrame) -> Iterator[str]:
    if len(marks) <= WARM_UP_STEPS:
        yield f"the table has {len(marks)} steps, and nothing is judged in the first {WARM_UP_STEPS}"
        return
    drifting = marks.columns[marks.any()]
    yield f"{len(drifting)} of {marks.shape[1]} KPIs drift in {len(marks):,} steps"
    for kpi in drifting[:_SUMMARISED]:
        t = marks.index[marks[kpi] == 1]
        yield f"  {kpi!r}: {len(t):,} steps, the first at t = {t[0]}"
    if empty := [kpi for kpi in marks if table.values[kpi].isna().all()]:
        yield f"no data, so not judged: {', '.join(map(repr, empty[:_SUMMARISED]))}"


def print_comparison(figures: Mapping[DetectorName, Mapping[str, Any]]) -> None:
    print(pd.DataFrame.from_dict(dict(figures), orient="index").to_string(float_format="{:.4g}".format))

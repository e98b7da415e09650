"""Tells which rows of a table belong to which series: long tables, and a row for each device."""

import pandas as pd

from mild_runtime.telemetry.tables_csv import Sheet
from mild_runtime.telemetry.tables_time import Clock

_NAME_COLUMNS = ("metric", "metric_name", "kpi", "name", "__name__", "variable", "series", "_field")
_VALUE_COLUMNS = ("value", "_value")
_COLUMNS_TRIED = 20


def long_columns(sheet: Sheet) -> tuple[str, str] | None:
    """In a long table, the column that names the KPI and the column that holds its value."""
    names = {name.lower(): name for name in sheet.cells.columns}
    name = next((names[known] for known in _NAME_COLUMNS if known in names), None)
    value = next((names[known] for known in _VALUE_COLUMNS if known in names), None)
    return (name, value) if name and value else None


def series_keys(sheet: Sheet, clock: Clock, text_columns: list[str], given: list[str]) -> list[str]:
    """`given`, and before it the text columns needed to tell apart rows that were sampled together."""
    keys = list(given)
    for name in text_columns[:_COLUMNS_TRIED]:
        if name not in keys and _separates(sheet, clock, keys, name):
            keys.insert(len(keys) - len(given), name)
    return keys


def intervals(sheet: Sheet, clock: Clock, keys: list[str]) -> pd.Series:
    """The time from each row to the next one of the same series."""
    ticks = clock.ticks.sort_values(kind="stable")
    if not keys:
        return ticks.diff().dropna()
    return ticks.groupby([sheet.cells[key] for key in keys], dropna=False).diff().dropna()


def _separates(sheet: Sheet, clock: Clock, keys: list[str], name: str) -> bool:
    values = sheet.cells[name].nunique()
    if not 1 < values <= len(sheet.cells) / 2:
        return False
    without, with_it = intervals(sheet, clock, keys), intervals(sheet, clock, [*keys, name])
    if (without == 0).mean() - (with_it == 0).mean() > 0.05:
        return True
    # A poll of many devices stamps each a moment after the last, then pauses until the next poll.
    return clock.timestamped and with_it.median() > 3 * values * without.quantile(0.4) > 0

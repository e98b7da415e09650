"""Finds a table's time column, and reads it as step numbers or as timestamps."""

import re
import warnings
from dataclasses import dataclass

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables_csv import Sheet, first_line

_TIME_NAME = re.compile(
    r"[_@]?(t|step|ts|time|time[ _]?stamp|date|date[ _]?time|epoch|unix[ _]?time)"
    r"([ _]\(?(utc|s|ms|us|ns)\)?)?",
    re.IGNORECASE,
)
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_SMALLEST_EPOCH = 1e9
_EPOCH = pd.Timestamp(0, tz="UTC")


@dataclass(frozen=True)
class Clock:
    name: str
    ticks: pd.Series
    """For each line: its step number, or its seconds since 1970."""
    timestamped: bool


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def read_clock(sheet: Sheet) -> Clock:
    name = _time_column(sheet)
    column = sheet.cells[name]
    if column.isna().any():
        raise sheet.fault(first_line(column.isna()), f"the row has no time in column {name!r}")
    first = str(column.iloc[0]).strip()
    if not re.fullmatch(r"[-+]?[\d.,]+([eE]\+?\d+)?", first) or re.fullmatch(_DATE, first):
        return Clock(name, _seconds(sheet, name), timestamped=True)
    ticks = sheet.numbers(name)
    if ticks is None:
        ticks = pd.to_numeric(column, errors="coerce")
    timestamped = ticks.median() >= _SMALLEST_EPOCH
    wrong = ~(ticks.abs() < 1e19) | (False if timestamped else ticks % 1 != 0)
    if wrong.any():
        line = first_line(wrong)
        raise sheet.fault(
            line, f"{str(column[line])[:40]!r} in column {name!r} is not a step number or a time"
        )
    while timestamped and ticks.median() >= 100 * _SMALLEST_EPOCH:  # milliseconds, microseconds, nanoseconds
        ticks = ticks / 1000
    return Clock(name, ticks, timestamped)


def _time_column(sheet: Sheet) -> str:
    """`t` if there is one, or else a column of dates, or else one that is named like a time."""
    first = sheet.cells.iloc[0]
    names = list(sheet.cells.columns)
    candidates = [
        *(name for name in names if name.lower() == "t"),
        *(name for name in names if re.match(rf"\s*{_DATE}[T ,]+\d", str(first[name]))),
        *filter(is_time_name, names),
    ]
    if not candidates:
        raise InputError(
            f"{sheet.path}: no time column among {', '.join(names[:12])}; add step numbers named t, "
            "or timestamps such as 2026-01-31T12:00:00Z"
        )
    return candidates[0]


def _guess_form(text: str, day_first: bool) -> str:
    # pandas guesses a 12-hour clock only for hours that read the same on a 24-hour one.
    morning = re.sub(r"\b\d\d?((?::\d\d)+ ?)[AP]M", r"11\1AM", text, flags=re.IGNORECASE)
    return guess_datetime_format(morning, dayfirst=day_first) or "ISO8601"


def _seconds(sheet: Sheet, name: str) -> pd.Series:
    """Times without a zone count as UTC."""
    text = sheet.cells[name].astype(str).str.strip()
    first = text.iloc[0]
    forms = {"ISO8601"}
    if not re.match(r"\d{4}-\d\d-\d\d($|[T ][\d:.]+ ?(Z|[-+][\d:]+)?$)", first):
        with warnings.catch_warnings(action="ignore"):
            orders = [False] if re.match(r"\d{4}", first) else [False, True]
            forms = {_guess_form(first, order) for order in orders}
    readings = [pd.to_datetime(text, format=form, utc=True, errors="coerce") for form in sorted(forms)]
    readings.sort(key=lambda times: times.isna().sum())
    best = readings[0]
    advice = "write times such as 2026-01-31T12:00:00Z"
    if best.isna().any():
        line = first_line(best.isna())
        raise sheet.fault(line, f"{text[line][:40]!r} in column {name!r} is not a time; {advice}")
    # Where day and month could be swapped, it matters only if the intervals between the rows change.
    if any(other.notna().all() and not other.diff().equals(best.diff()) for other in readings[1:]):
        raise sheet.fault(text.index[0], f"{first!r} could have the day or the month first; {advice}")
    return (best - _EPOCH).dt.total_seconds()

"""A KPI table on a regular grid of steps, from a wide or long CSV file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables_csv import Sheet, read_sheet
from mild_runtime.telemetry.tables_series import intervals, long_columns, series_keys
from mild_runtime.telemetry.tables_time import Clock, is_time_name, read_clock
from mild_runtime.yaml_files import did_you_mean

TABLE_FILES = ("dataset.csv", "dataset.csv.gz")
MAX_STEPS = 5_000_000
MAX_VALUES = 100_000_000
MAX_REPEATED_SHARE = 0.2
STEP_TOLERANCE = 0.05


@dataclass(frozen=True)
class KpiTable:
    path: Path
    values: pd.DataFrame
    """Indexed by `t`, with a row for every step. NaN is missing."""
    step_s: float | None
    times: pd.Series | None
    """The file's own timestamps, as it wrote them, by `t`."""
    unreadable: dict[str, str]
    """Columns that are partly numbers, with the fault. It matters only to a caller that needs them."""
    notes: list[str]
    """What the reader did that the user should know."""

    def columns(self, kpis: Sequence[str]) -> NDArray[Any]:
        """[steps, KPIs], bound by name."""
        for kpi in kpis:
            if kpi in self.unreadable:
                raise InputError(self.unreadable[kpi])
        absent = [kpi for kpi in kpis if kpi not in self.values]
        if absent:
            hint = did_you_mean(absent[0], [name for name in self.values.columns if name not in kpis])
            raise InputError(f"{self.path}: no column of numbers named {', '.join(map(repr, absent))}{hint}")
        return self.values[list(kpis)].to_numpy(float)


def same_step(one: float | None, other: float | None) -> bool:
    """An unknown step length fits any."""
    return one is None or other is None or abs(one - other) <= STEP_TOLERANCE * other


def read_table(path: Path, step_s: float | None = None) -> KpiTable:
    """From a file or a data set's folder.

    `step_s` says how long a numbered step is, or puts timestamps on a grid of that length.
    """
    sheet = read_sheet(_table_in(path) if path.is_dir() else path)
    path = sheet.path
    clock = read_clock(sheet)
    numbers, text_columns, unreadable = _sort_columns(sheet, clock)
    long = long_columns(sheet)
    if long and long[1] in unreadable:
        raise InputError(unreadable[long[1]])
    if long and long[1] in numbers:
        numbers, unreadable = numbers[[long[1]]], {}
    if numbers.columns.empty:
        raise InputError(next(iter(unreadable.values()), f"{path}: no column of numbers beside the time"))
    keys = series_keys(sheet, clock, text_columns, [long[0]] if long else [])
    gaps = intervals(sheet, clock, keys)
    notes = _check_repeats(sheet, clock, keys, gaps)
    t, step_s = _steps(sheet, clock, gaps[gaps > 0], step_s)
    in_order = clock.ticks.sort_values(kind="stable").index
    values = _spread(sheet, numbers.loc[in_order], t, keys, named_by_key=bool(long))
    grid = pd.RangeIndex(t.min(), t.max() + 1, name="t")
    if len(grid) > len(values):
        notes.append(f"{path}: {len(grid) - len(values):,} steps have no row, and count as missing")
    if ignored := [name for name in text_columns if name not in keys]:
        notes.append(f"{path}: ignored the text in {', '.join(ignored)}")
    times = (
        sheet.cells[clock.name][in_order].groupby(t).last().convert_dtypes() if clock.timestamped else None
    )
    return KpiTable(
        path, values.reindex(grid), step_s, None if times is None else times.reindex(grid), unreadable, notes
    )


def _table_in(folder: Path) -> Path:
    found = [folder / name for name in TABLE_FILES if (folder / name).is_file()]
    if len(found) != 1:
        raise InputError(
            f"{folder}: expected either {' or '.join(TABLE_FILES)} in it, and found {len(found)}"
        )
    return found[0]


def _sort_columns(sheet: Sheet, clock: Clock) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    numbers, text, unreadable = {}, [], {}
    for name in sheet.cells.columns:
        # A column without a name is a row counter or a trailing delimiter.
        if name == clock.name or is_time_name(name) or name.removeprefix("column ").isdecimal():
            continue
        try:
            column = sheet.numbers(name)
        except InputError as error:
            unreadable[name] = str(error)
            continue
        if column is None:
            text.append(name)
        else:
            numbers[name] = column.where(np.isfinite(column))
    return pd.DataFrame(numbers), text, unreadable


def _check_repeats(sheet: Sheet, clock: Clock, keys: list[str], gaps: pd.Series) -> list[str]:
    """A few repeated times are a clock change or a retry. Many are runs or devices mixed together."""
    repeats = gaps.index[gaps == 0]
    if repeats.empty:
        return []
    differing = repeats.difference(sheet.cells.index[sheet.cells.duplicated()])
    if len(differing) > max(2, MAX_REPEATED_SHARE * len(sheet.cells)):
        line = differing.min()
        raise sheet.fault(
            line,
            f"{clock.name} {sheet.cells[clock.name][line]} comes again with other values, as do "
            f"{len(differing) - 1:,} more; give each run its own file, "
            "or name each row's device in a text column",
        )
    return [
        f"{sheet.path}: {len(repeats):,} rows repeat a time, first on line {repeats.min()}; the last counts"
    ]


def _steps(
    sheet: Sheet, clock: Clock, gaps: pd.Series, step_s: float | None
) -> tuple[pd.Series, float | None]:
    """Each line's `t`, and the step length."""
    usual = float(gaps.quantile(0.5, interpolation="lower")) if len(gaps) else None
    t = clock.ticks
    if clock.timestamped:
        if step_s and usual and usual > step_s and not same_step(usual, step_s):
            raise InputError(
                f"{sheet.path}: its rows are {usual:.3g} s apart, too few for a step of {step_s:g} s"
            )
        if usual and not step_s:
            step_s = float(round(usual) if same_step(round(usual), usual) else f"{usual:.2g}")
        t = ((t - t.min()) / (step_s or 1) + 0.5) // 1
    elif usual and gaps.min() > 1:
        raise InputError(
            f"{sheet.path}: {clock.name} counts steps, but rises by {usual:g} a row; number the rows one by "
            "one, or give timestamps"
        )
    if t.max() - t.min() >= min(MAX_STEPS, 100_000 + 20 * len(t)):
        line = (t - t.median()).abs().idxmax()
        raise sheet.fault(
            line,
            f"{clock.name} {sheet.cells[clock.name][line]} makes the table span {t.max() - t.min() + 1:,.0f} "
            f"steps with {len(t):,} rows; correct it or split the file (the limit is {MAX_STEPS:,} steps)",
        )
    return t.astype("int64"), step_s


def _spread(
    sheet: Sheet, numbers: pd.DataFrame, t: pd.Series, keys: list[str], named_by_key: bool
) -> pd.DataFrame:
    """One row for each step that has any, and one column for each series."""
    labels = [sheet.text(key).reindex(t.index, fill_value="") for key in keys]
    series = len(pd.concat(labels, axis=1).drop_duplicates()) if keys else 1
    if (t.max() - t.min() + 1) * series * numbers.shape[1] > MAX_VALUES:
        raise InputError(
            f"{sheet.path}: steps times KPIs come to more than the limit of {MAX_VALUES:,} values"
        )
    latest = numbers.groupby([t, *labels]).last()
    if not keys:
        return latest
    wide = pd.DataFrame(latest.unstack(list(range(1, len(keys) + 1))))
    wide.columns = pd.Index(
        ["/".join(key if named_by_key else [*key, name]) for name, *key in map(list, wide.columns)]
    )
    return wide

"""Labelled recordings, joined into one series of rows."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.features import FEATURE_SPECS, WARM_UP, WINDOW, Array, masked, no_history, sight
from mild_runtime.forecast.forecaster import CHUNK_STEPS
from mild_runtime.learning.job import MAX_INTENTS, MAX_KPIS
from mild_runtime.telemetry.tables import TABLE_FILES, KpiTable, read_table, same_step
from mild_runtime.telemetry.tables_events import read_events

EVENT_FILE = "events_by_intent.json"
MIN_FAILURES = 3
"""For each intent. Fewer leave none to check on."""
MIN_HEALTHY_ROWS = 100
MAX_VALUES = 20_000_000


class Failure(NamedTuple):
    """An event, in row numbers."""

    intent: int
    start: int
    failure: int
    end: int
    victim: bool

    def shifted(self, rows: int) -> "Failure":
        return self._replace(start=self.start + rows, failure=self.failure + rows, end=self.end + rows)


@dataclass(frozen=True)
class Dataset:
    kpis: list[str]
    intents: list[str]
    values: Array
    """[rows, KPIs]. A window of missing rows separates two runs, so that features restart with each."""
    failures: list[Failure]
    step_s: float | None = None
    notes: tuple[str, ...] = ()
    first_t: int = 0
    unsure: Sequence[range] = ()
    """Rows that are not known to be healthy. Unless a failure covers them, nothing is learned from them."""
    near_misses: Sequence[range] = ()
    """Healthy rows that came so close to failing that an alert in them does not count against the budget."""

    def __len__(self) -> int:
        return len(self.values)

    def rows_from(self, t: int) -> range:
        if not 0 < t - self.first_t < len(self):
            raise InputError(
                f"cannot split at t = {t}: the rows run from {self.first_t} to {self.first_t + len(self) - 1}"
            )
        return range(t - self.first_t, len(self))

    def before(self, row: int) -> Self:
        """What was known by then. The build-up of a failure that was still to come has no label yet."""
        values = self.values[: max(row, 0)].copy()
        values[min((max(f.start, 0) for f in self.failures if f.failure >= row), default=len(values)) :] = (
            np.nan
        )
        return replace(self, values=values, failures=[f for f in self.failures if f.failure < row])

    @cached_property
    def history(self) -> Array:
        return np.concatenate((no_history(len(self.kpis)), masked(self.values)))

    @cached_property
    def sight(self) -> tuple[Array, Array]:
        return sight(self.history)

    @cached_property
    def usable(self) -> Array:
        """The rows at which a forecast can be made, and judged."""
        return np.logical_and(*self.sight) & ~self.unlabelled

    @cached_property
    def unlabelled(self) -> Array:
        unlabelled = np.zeros(len(self), bool)
        for rows in self.unsure:
            unlabelled[max(rows.start, 0) : max(rows.stop, 0)] = True
        return unlabelled & ~self.covered.any(axis=1)

    @cached_property
    def covered(self) -> Array:
        """[rows, intents]: from each event's start to its end."""
        covered = np.zeros((len(self), len(self.intents)), bool)
        for f in self.failures:
            covered[max(f.start, 0) : f.end + 1, f.intent] = True
        return covered

    @cached_property
    def healthy(self) -> Array:
        return self.usable & ~self.covered.any(axis=1)

    @cached_property
    def failure_counts(self) -> dict[str, int]:
        """By intent, of the failures whose build-up has data."""
        seen = Counter(f.intent for f in self.failures if self.usable[f.start : f.failure + 1].any())
        return {intent: seen[index] for index, intent in enumerate(self.intents)}

    def features(self, spec_name: str) -> Array:
        spec = FEATURE_SPECS[spec_name]
        features = np.empty((len(self), len(self.kpis), len(spec.names)), np.float32)
        for at in range(0, len(self), CHUNK_STEPS):
            features[at : at + CHUNK_STEPS] = spec(self.history[at : at + CHUNK_STEPS + WINDOW - 1])
        return features


def load_dataset(
    folders: Sequence[Path],
    until: int | None = None,
    step_s: float | None = None,
    kpis: Sequence[str] = (),
    labelled: bool = True,
) -> Dataset:
    """The first folder sets the KPIs, unless they are given, and the intents. Unlabelled, tables do too."""
    first = _load_run(folders[0], until, step_s, list(dict.fromkeys(kpis)), [], labelled)
    parts, failures, notes = [first.values], list(first.failures), first.notes
    for folder in folders[1:]:
        run = _load_run(folder, until, step_s, first.kpis, first.intents, labelled)
        if not same_step(run.step_s, first.step_s):
            raise InputError(
                f"{folder} has a step of {run.step_s:g} s, but {folders[0]} has {first.step_s:g} s"
            )
        parts.append(np.full((WINDOW, len(first.kpis)), np.nan))
        offset = sum(map(len, parts))
        failures += [f.shifted(offset) for f in run.failures]
        parts.append(run.values)
        notes += run.notes
    values = np.concatenate(parts)
    if values.size > MAX_VALUES:
        raise InputError(f"{values.size:,} values to train on, and the limit is {MAX_VALUES:,}; use --until")
    return replace(first, values=values, failures=failures, notes=notes)


def check_learnable(data: Dataset, known: Container[str] = ()) -> None:
    """The `known` intents, which an earlier model has learned, need no failures of their own."""
    for intent, count in data.failure_counts.items():
        if count < MIN_FAILURES and intent not in known:
            raise InputError(
                f"too few failures to learn from: intent {intent!r} has {count} with data in the "
                f"training rows, and needs at least {MIN_FAILURES}; record more, "
                "or take it out of the event file"
            )
    if data.healthy.sum() < MIN_HEALTHY_ROWS:
        raise InputError(
            f"too few healthy rows to learn from: {data.healthy.sum()} lie outside every event and after the "
            f"{WARM_UP} steps of warm-up, and at least {MIN_HEALTHY_ROWS} are needed"
        )


def _load_run(
    folder: Path, until: int | None, step_s: float | None, kpis: list[str], intents: list[str], labelled: bool
) -> Dataset:
    if labelled and not (folder / EVENT_FILE).exists():
        raise InputError(
            f"{folder}: expected a folder with {' or '.join(TABLE_FILES)}, and {EVENT_FILE}; "
            "with no event file, give each intent's limit, as in --objective 'api=api_latency<45'"
        )
    events = read_events(folder / EVENT_FILE) if labelled else {}
    intents = intents or list(events)
    table = read_table(folder, step_s)
    first, last = int(table.values.index[0]), int(table.values.index[-1])
    if until is not None and until <= first:
        raise InputError(f"{table.path}: no row has t below {until}; the first is {first}")
    rows = len(table.values) if until is None else min(until - first, len(table.values))
    kpis = kpis or _kpis_with_data(table, rows)
    if len(kpis) > MAX_KPIS or len(intents) > MAX_INTENTS:
        raise InputError(
            f"{folder}: {len(kpis)} KPIs and {len(intents)} intents, and the limits are {MAX_KPIS} and "
            f"{MAX_INTENTS}; choose KPIs with --kpi"
        )
    failures = []
    for intent, own in events.items():
        if intent not in intents:
            raise InputError(f"{folder / EVENT_FILE}: unknown intent {intent!r}; expected {intents}")
        for number, event in enumerate(own, 1):
            if event.failure_time < first or (event.start > last and (until is None or event.start < until)):
                raise InputError(
                    f"{folder / EVENT_FILE}: {intent}: event {number}: steps {event.start} to {event.end} "
                    f"lie outside the table, whose t runs from {first} to {last}"
                )
            times = max(event.start, first), event.failure_time, min(event.end, max(last, event.failure_time))
            failures.append(Failure(intents.index(intent), *times, event.is_victim).shifted(-first))
    return Dataset(
        kpis, intents, table.columns(kpis), failures, table.step_s, tuple(table.notes), first
    ).before(rows)


def _kpis_with_data(table: KpiTable, rows: int) -> list[str]:
    """Sorted, so that the order of the columns does not change the model."""
    filled = table.values.iloc[:rows].notna().any()
    if not filled.any():
        raise InputError(f"{table.path}: every KPI is empty in the rows to train on")
    return sorted([*filled.index[filled], *table.unreadable])

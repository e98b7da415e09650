"""Scores alerts against labelled events. docs/evaluation.md defines each figure."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.urgency import Urgency
from mild_training.dataset import Dataset, Failure

STEPS_PER_DAY = 1440
Figures = dict[str, float | None]


class Outcome(NamedTuple):
    """What a method made of a data set. The arrays are [rows, intents]."""

    risk: Array
    alert: Array
    gate: Array
    """The largest in a row names the root cause."""
    thresholds: list[float]


def mean_of(values: Iterable[float | None], factor: float = 1) -> float | None:
    known = [value for value in values if value is not None]
    return factor * fmean(known) if known else None


def failures_within(data: Dataset, rows: range) -> list[Failure]:
    return [f for f in data.failures if f.start >= rows.start and f.failure < rows.stop]


def first_alert(alert: Array, failure: Failure) -> int | None:
    """The first alerting row from the failure's start to the failure, in one intent's column."""
    window = alert[failure.start : failure.failure + 1]
    return failure.start + int(window.argmax()) if window.any() else None


def days_in(data: Dataset, rows: range) -> float:
    """Steps without data are no chance to be wrong, so they do not count."""
    return max(int((data.sight[1] & ~data.unlabelled)[rows.start : rows.stop].sum()), 1) / STEPS_PER_DAY


def score(data: Dataset, alert: Array, root_cause: Array, rows: range) -> Figures:
    """`alert` is [rows, intents] and `root_cause` an intent's index for each row, over all of `data`."""
    leads: dict[int, list[int | None]] = {}
    named: list[bool] = []
    held: list[bool] = []
    anyone = np.logical_or.reduce(alert, axis=1)
    for f in failures_within(data, rows):
        hit = first_alert(alert[:, f.intent], f)
        leads.setdefault(f.intent, []).append(None if hit is None else f.failure - hit)
        if hit is not None:
            held += alert[hit : f.failure, f.intent].tolist()
        if not f.victim:
            hit = first_alert(anyone, f)
            named.append(hit is not None and root_cause[hit] == f.intent)
    alert, covered = alert[rows.start : rows.stop], data.covered[rows.start : rows.stop]
    quiet = ~covered.any(axis=1, keepdims=True)
    begins = np.diff(alert, axis=0, prepend=False) & alert
    judged = ~data.unlabelled[rows.start : rows.stop, None]
    alert, begins = alert & judged, begins & judged
    days = days_in(data, rows)
    return {
        "detection": mean_of((fmean(lead is not None for lead in own) for own in leads.values()), 100),
        "lead": mean_of(mean_of(own) or 0 for own in leads.values()),
        "fp_per_day": int((alert & quiet).sum()) / days,
        "root_cause": mean_of(named, 100),
        "false_episodes_per_day": int((begins & quiet).sum()) / days,
        "stray_per_day": int((alert & ~covered & ~quiet).sum()) / days,
        "held": mean_of(held, 100),
    }


def range_coverage(data: Dataset, level: Array, levels: Sequence[Urgency], rows: range) -> float | None:
    """Of the build-up steps that gave a time-to-failure range, the percentage where it was right."""
    right = [
        bounds[0] <= f.failure - row <= bounds[1]
        for f in failures_within(data, rows)
        for row in range(f.start, f.failure + 1)
        if (bounds := levels[level[row, f.intent]].time_to_failure)
    ]
    return mean_of(right, 100)

"""Labels a recording from its objectives alone, and from what the controller and its operators know."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.intents.objective import Objective
from mild_runtime.learning.verdicts import IncidentVerdict, Word
from mild_training.dataset import Dataset, Failure
from mild_training.excursions import Excursion, find_excursions, onset, runs, steadied

NEAR_MISS = 0.8
"""Of the way from a KPI's usual level to its limit. Such a rise is no failure, and no proof of health."""
_RARE = 0.98
_ONSET_DOUBT = 0.25
"""As a share of the build-up: the rows before an onset that may already belong to it."""
_PRECURSOR_SPREADS, _PRECURSOR_SHARE, _PRECURSOR_REACH = 4, 0.2, 10


class Goal(NamedTuple):
    objective: Objective
    breach_steps: int


@dataclass(frozen=True)
class Report:
    """An episode that the controller saw, in rows."""

    intent: str
    first: int
    last: int
    link: str | None = None
    prevented: bool = False
    """Or still going on: either way, that no breach followed proves nothing."""
    verdict: IncidentVerdict | None = None

    def touches(self, first: int, last: int) -> bool:
        return self.first <= last and first <= self.last


class _Course:
    """One intent's KPI, turned so that higher is worse."""

    def __init__(self, data: Dataset, goal: Goal) -> None:
        objective, self.steps = goal
        raw = data.history[-len(data) :, data.kpis.index(objective.kpi)]
        self.breached = ~np.isnan(raw) & ~objective.holds(raw)
        sign = -1 if objective.comparison[0] == ">" else 1
        self.values = np.abs(raw - objective.limit) if objective.comparison == "==" else sign * raw
        self.limit = 0 if objective.comparison == "==" else sign * objective.limit
        self._calm = self.values[objective.holds(raw)]
        self.usual = float(np.median(self._calm)) if len(self._calm) else self.limit
        if self.usual == self.limit and self.breached.any():
            self.limit = float(self.values[self.breached].min())

    def failures(self) -> list[Excursion]:
        return find_excursions(self.values, self.breached, self.steps, self.usual, self.limit)

    def near_misses(self, failing: Array) -> list[Excursion]:
        if not len(calm := self.values[~failing & ~np.isnan(self.values)]):
            return []
        level = max(self.usual + NEAR_MISS * (self.limit - self.usual), np.quantile(calm, _RARE))
        return find_excursions(self.values, (self.values > level) & ~failing, self.steps, self.usual, level)

    def during(self, report: Report) -> Excursion:
        """An episode that ended with no breach, up to where the KPI was at its worst."""
        peak = report.first + int(np.nan_to_num(self.values[report.first : report.last + 1], nan=-np.inf).argmax())
        start = onset(self.values, peak, max(2 * report.first - peak - 48, 0), self.usual, self.values[peak])
        return Excursion(min(start, report.first), peak, report.last)


def self_label(
    data: Dataset, goals: Mapping[str, Goal], reports: Sequence[Report] = (), maintenance: Array | None = None
) -> Dataset:
    """`data` with an intent for each goal, its failures, and the rows that are neither failing nor healthy."""
    maintenance = np.zeros(len(data), bool) if maintenance is None else maintenance
    unsure = runs(maintenance).tolist()
    found: list[tuple[Failure, Report | None]] = []
    context = [kpi for kpi in data.kpis if kpi not in {goal.objective.kpi for goal in goals.values()}]
    for index, (name, goal) in enumerate(goals.items()):
        course, own = _Course(data, goal), [each for each in reports if each.intent == name]
        breaches = _with_precursors(course.failures(), data, context)
        known, failing = np.zeros((2, len(data)), bool)
        for rise in breaches:
            failing[rise.start : rise.end + 1] = True
            about = [each for each in own if each.touches(rise.breach, rise.end)]
            report = max(about, key=lambda each: each.verdict is not None, default=None)
            failure = Failure(index, rise.start, rise.breach + course.steps - 1, rise.end, False)
            if report and report.verdict:
                found += [(failure, report)] * (report.verdict.verdict is not Word.DISMISSED)
            elif maintenance[rise.start : failure.failure + 1].any():
                unsure.append([rise.start, rise.end + 1])
            else:
                found.append((failure, report))
        for report in own:
            if report.verdict and report.verdict.verdict is Word.DISMISSED:
                known[report.first : report.last + 1] = True
            elif (report.verdict or report.prevented) and not failing[report.first : report.last + 1].any():
                rise = course.during(report)
                if report.verdict:
                    found.append((Failure(index, *rise, False), report))
                else:
                    unsure.append([_doubted_from(rise.start, rise.breach), rise.end + 1])
        near = course.near_misses(failing)
        unsure += [[rise.start, rise.end + 1] for rise in near if not known[rise.start : rise.end + 1].any()]
    failures = _with_causes(found, list(goals))
    unsure += [[_doubted_from(f.start, f.failure), f.start] for f in failures]
    # The last rows may be the build-up of a failure that is still to come.
    unsure += [[len(data) - max((f.failure - f.start for f in failures), default=0), len(data)]]
    return replace(data, intents=list(goals), failures=failures, unsure=[range(*span) for span in unsure])


def _doubted_from(start: int, failure: int) -> int:
    return start - 1 - round(_ONSET_DOUBT * (failure - start))


def _with_precursors(rises: list[Excursion], data: Dataset, context: list[str]) -> list[Excursion]:
    """Starts each rise with the first context KPI to move, of those that lead this intent's failures often."""
    starts = [rise.start for rise in rises]
    for kpi in context if rises else ():
        values = steadied(data.history[-len(data) :, data.kpis.index(kpi)])
        if np.isnan(values).all():
            continue
        usual = np.nanmedian(values)
        spread = 1.48 * np.nanmedian(np.abs(values - usual))
        away, leads = np.abs(values - usual), {}
        for number, rise in enumerate(rises):
            # It must have been well on its way when the objective's own KPI began to move.
            if min(away[rise.start], away[rise.breach]) > _PRECURSOR_SPREADS * spread:
                reach = _PRECURSOR_REACH * max(rise.breach - rise.start, 5)
                earliest = max(rises[number - 1].end + 1 if number else 0, rise.start - reach)
                leads[number] = onset(away, rise.start, earliest, 0, away[rise.start])
        chance = np.mean(away > _PRECURSOR_SPREADS * spread)
        if len(leads) >= max(2, (_PRECURSOR_SHARE + chance) * len(rises)):
            starts = [min(start, leads.get(number, start)) for number, start in enumerate(starts)]
    return [rise._replace(start=start) for rise, start in zip(rises, starts, strict=True)]


def _with_causes(found: list[tuple[Failure, Report | None]], intents: list[str]) -> list[Failure]:
    """Of failures that overlap and have the same link behind them, or none, the first to start is the cause."""
    failures = []
    latest_end: dict[str | None, int] = defaultdict(lambda: -1)
    for failure, report in sorted(found, key=lambda pair: (pair[0].start, pair[0].failure)):
        named = report.verdict.cause if report and report.verdict else None
        link = (named.name if named.kind == "link" else None) if named else report.link if report else None
        victim = failure.start <= latest_end[link]
        if named and named.kind == "intent":
            victim = named.name != intents[failure.intent]
        latest_end[link] = max(latest_end[link], failure.end)
        failures.append(failure._replace(victim=victim))
    return failures

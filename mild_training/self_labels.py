"""Labels a recording from its objectives alone, and from what the controller and its operators know."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.features import Array, masked
from mild_runtime.intents.objective import Objective
from mild_runtime.learning.verdicts import IncidentVerdict, Word
from mild_runtime.yaml_files import did_you_mean
from mild_training.dataset import MIN_FAILURES, Dataset, Failure
from mild_training.excursions import Excursion, Precursors, find_excursions, onset, runs

_GRAZE = 0.25
"""A breach shorter than this share of the intent's usual one could have gone either way until late."""
_NEAR, _RARE = 0.8, 0.01
"""A near miss goes this far from the usual level to the limit, in at most this share of the rows."""
_ONSET_TIE = 0.15
_ONSET_DOUBT = 0.25
"""As a share of the build-up: the rows before an onset that may already belong to it."""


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

    @property
    def dismissed(self) -> bool:
        return self.verdict is not None and self.verdict.verdict is Word.DISMISSED

    def touches(self, first: int, last: int) -> bool:
        return self.first <= last and first <= self.last


class _Found(NamedTuple):
    failure: Failure
    rise: Excursion
    """Of the objective's own KPI. The failure may start earlier, with a KPI that its victims share."""
    report: Report | None

    @property
    def took_hold(self) -> float:
        """Onsets are known only roughly, so of two that are close the faster rise counts as first."""
        return self.rise.start + _ONSET_TIE * (self.rise.breach - self.rise.start)


class _Course:
    """One intent's KPI, turned so that higher is worse."""

    def __init__(self, data: Dataset, goal: Goal) -> None:
        objective, self.steps = goal
        raw = masked(data.values[:, data.kpis.index(objective.kpi)])
        self.breached = ~np.isnan(raw) & ~objective.holds(raw)
        sign = -1 if objective.comparison[0] == ">" else 1
        self.values = np.abs(raw - objective.limit) if objective.comparison == "==" else sign * raw
        self.limit = 0 if objective.comparison == "==" else sign * objective.limit
        calm = self.values[objective.holds(raw)]
        self.usual = float(np.median(calm)) if len(calm) else self.limit
        if self.usual == self.limit and self.breached.any():
            self.limit = float(self.values[self.breached].min())

    def failures(self) -> list[Excursion]:
        return find_excursions(self.values, self.breached, self.steps, self.usual, self.limit)

    def near_misses(self, failing: Array) -> list[range]:
        """Where they are common, the KPI merely lives near its limit."""
        level = self.usual + _NEAR * (self.limit - self.usual)
        near = (self.values > level) & ~failing
        if near.mean() > _RARE:
            return []
        return [range(e.start, e.end + 1) for e in find_excursions(self.values, near, 1, self.usual, level)]

    def hidden(self, failing: Array, failures: int) -> list[list[int]]:
        """Where missing values may hide a failure. Gaps with no breach beside them count only if rare."""
        missing = np.isnan(self.values)
        spans = [s for s in runs((missing | self.breached) & ~failing).tolist() if s[1] - s[0] >= self.steps]
        return spans if len(spans) <= failures else [s for s in spans if self.breached[s[0] : s[1]].any()]

    def during(self, report: Report) -> Excursion:
        """An episode that ended with no breach, up to where the KPI was at its worst."""
        peak = report.first + int(
            np.nan_to_num(self.values[report.first : report.last + 1], nan=-np.inf).argmax()
        )
        start = onset(self.values, peak, max(2 * report.first - peak - 48, 0), self.usual, self.values[peak])
        return Excursion(min(start, report.first), peak, report.last)


def self_label(
    data: Dataset, goals: Mapping[str, Goal], reports: Sequence[Report] = (), maintenance: Array | None = None
) -> Dataset:
    """`data` with an intent for each goal, its failures, and the rows that are in doubt."""
    for name, (objective, _) in goals.items():
        if objective.kpi not in data.kpis:
            hint = did_you_mean(objective.kpi, data.kpis)
            raise InputError(f"the objective of {name!r}: no KPI is named {objective.kpi!r}{hint}")
    maintenance = np.zeros(len(data), bool) if maintenance is None else maintenance
    unsure = runs(maintenance).tolist()
    found: list[_Found] = []
    near: list[range] = []
    measured = {goal.objective.kpi for goal in goals.values()}
    context = masked(data.values[:, [kpi not in measured for kpi in data.kpis]])
    precursors = Precursors(context)
    for index, (name, goal) in enumerate(goals.items()):
        course, own = _Course(data, goal), [each for each in reports if each.intent == name]
        rises = course.failures()
        failing = np.zeros(len(data), bool)
        lengths = [int(course.breached[rise.breach : rise.end + 1].sum()) for rise in rises]
        graze = _GRAZE * np.median(lengths or 0)
        for rise, (start, _, _), length in zip(rises, precursors.extend(rises), lengths, strict=True):
            failing[start : rise.end + 1] = True
            about = [each for each in own if each.touches(rise.breach, rise.end)]
            report = max(about, key=lambda each: each.verdict is not None, default=None)
            failure = Failure(index, start, rise.breach + course.steps - 1, rise.end, False)
            if report and report.verdict:
                found += [] if report.dismissed else [_Found(failure, rise, report)]
            elif maintenance[start : failure.failure + 1].any():
                unsure.append([start, rise.end + 1])
            elif length < graze:
                halfway = (start + rise.breach) // 2
                found.append(_Found(failure._replace(start=halfway), rise, report))
                unsure.append([start, halfway])
            else:
                found.append(_Found(failure, rise, report))
        build_up = max((f.failure - f.start for f, _, _ in found if f.intent == index), default=0)
        unsure += [[first - build_up, stop] for first, stop in course.hidden(failing, len(rises))]
        near += course.near_misses(failing)
        for report in own:
            if report.dismissed or failing[report.first : report.last + 1].any():
                continue
            if report.verdict or report.prevented:
                rise = course.during(report)
                if report.verdict:
                    found.append(_Found(Failure(index, *rise, False), rise, report))
                else:
                    unsure.append([_doubted_from(rise.start, rise.breach), rise.end + 1])
    failures = _with_causes(found, list(goals), len(data))
    unsure += [[_doubted_from(f.start, f.failure), f.start] for f in failures]
    # The last rows may be the build-up of a failure that is still to come.
    unsure += [[len(data) - max((f.failure - f.start for f in failures), default=0), len(data)]]
    return replace(
        data,
        intents=list(goals),
        failures=failures,
        unsure=[range(*span) for span in unsure],
        near_misses=near,
    )


def learnable(data: Dataset, known: Container[str] = ()) -> Dataset:
    """Without the intents that failed too seldom, unless an earlier model knows them. A note names each."""
    counts = data.failure_counts
    kept = [name for name in data.intents if counts[name] >= MIN_FAILURES or name in known]
    if not kept:
        most = ", ".join(
            f"{name} has {counts[name]}" for name in sorted(counts, key=lambda n: -counts[n])[:5]
        )
        raise InputError(
            f"too few failures to learn from in {len(data):,} steps: "
            f"an intent needs {MIN_FAILURES}, and {most}"
        )
    numbers = {data.intents.index(name): number for number, name in enumerate(kept)}
    notes = [
        f"{name} is left out: it has {counts[name]} failures, and needs {MIN_FAILURES}"
        for name in data.intents
        if name not in kept
    ]
    return replace(
        data,
        intents=kept,
        failures=[f._replace(intent=numbers[f.intent]) for f in data.failures if f.intent in numbers],
        unsure=[*data.unsure, *(range(f.start, f.end + 1) for f in data.failures if f.intent not in numbers)],
        notes=(*data.notes, *notes),
    )


def _doubted_from(start: int, failure: int) -> int:
    return start - 1 - round(_ONSET_DOUBT * (failure - start))


def _with_causes(found: list[_Found], intents: list[str], rows: int) -> list[Failure]:
    """A failure that starts during another is its victim, if one link is behind both.

    With no link behind either, the two intents must fail in that order more often than by chance.
    """
    found = sorted(found, key=lambda each: each.took_hold)
    named = [report.verdict.cause if report and report.verdict else None for _, _, report in found]
    links = [
        (cause.name if cause.kind == "link" else None) if cause else report.link if report else None
        for cause, (_, _, report) in zip(named, found, strict=True)
    ]
    failures = [each.failure for each in found]
    counts, busy = Counter(f.intent for f in failures), Counter[int]()
    leaders: list[list[int]] = []
    latest: dict[tuple[int, str | None], int] = {}
    for f, link in zip(failures, links, strict=True):
        leaders.append([i for i in counts if i != f.intent and latest.get((i, link), -1) >= f.start])
        latest[f.intent, link] = f.end
        busy[f.intent] += f.end - f.start
    followed = Counter((leader, f.intent) for f, own in zip(failures, leaders, strict=True) for leader in own)

    def related(leader: int, follower: int) -> bool:
        by_chance = counts[follower] * busy[leader] / rows
        return followed[leader, follower] > by_chance + 2 * by_chance**0.5

    return [
        f._replace(
            victim=cause.name != intents[f.intent]
            if cause and cause.kind == "intent"
            else any(link or related(leader, f.intent) for leader in own)
        )
        for f, cause, link, own in zip(failures, named, links, leaders, strict=True)
    ]

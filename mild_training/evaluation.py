"""Blocked cross-validation: every test block is forecast by a model that knew only the rows before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, product
from statistics import pstdev

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle
from mild_runtime.forecast.forecaster import Forecaster
from mild_runtime.intents.objective import Objective
from mild_training.baselines import LEARNED_BASELINES, run_baseline
from mild_training.dataset import Dataset, check_learnable
from mild_training.fine_tuning import Source
from mild_training.limit_baselines import LIMIT_BASELINES, run_limit_baseline
from mild_training.optimise import Progress, overall
from mild_training.scoring import Figures, Outcome, mean_of, range_coverage, score
from mild_training.settings import Settings
from mild_training.train import describe, train, with_horizon

MILD = "mild"
BASELINES = (*LEARNED_BASELINES, *LIMIT_BASELINES)
CURVE_POINTS = 25


@dataclass(frozen=True)
class Method:
    settings: Settings
    baseline: str | None = None
    failures: int | None = None
    """Train only on the rows up to the end of this many."""
    source: Source | None = None


@dataclass
class Result:
    runs: list[Figures] = field(default_factory=list)
    """One for each seed and test block."""
    curves: list[list[Figures]] = field(default_factory=list)
    """For each run, the figures as the thresholds move."""
    outcomes: list[tuple[range, Outcome]] = field(default_factory=list)
    """Of the first seed, for plots."""

    @property
    def mean(self) -> Figures:
        return average(self.runs)

    @property
    def spread(self) -> Figures:
        known = {key: [value for run in self.runs if (value := run[key]) is not None] for key in self.runs[0]}
        return {key: pstdev(values) if len(values) > 1 else None for key, values in known.items()}


def average(runs: Sequence[Figures]) -> Figures:
    return {key: mean_of(run[key] for run in runs) for key in runs[0]}


def blocks(rows: int, folds: int) -> list[range]:
    """Of `folds` + 1 equal blocks, all but the first."""
    if folds >= rows:
        raise InputError(f"{rows} rows cannot be cut into {folds} folds")
    return [range(*ends) for ends in pairwise(rows * block // (folds + 1) for block in range(1, folds + 2))]


def evaluate(
    data: Dataset,
    methods: Mapping[str, Method],
    tests: Sequence[range],
    seeds: int,
    objectives: dict[str, Objective],
    progress: Progress,
    for_plots: bool = False,
) -> dict[str, Result]:
    try:
        check_learnable(data.before(tests[0].start))
    except InputError as error:
        raise InputError(f"before the first test row, {error}, or use fewer folds") from None
    for source in {method.source for method in methods.values() if method.source}:
        source.check_fits(data)
    # The rules that need no training go first, so that a wrong objective is found at once.
    distinct = sorted(
        dict.fromkeys(methods.values()), key=lambda method: method.baseline not in LIMIT_BASELINES
    )
    results = {method: Result() for method in distinct}
    jobs = list(product(distinct, range(seeds), tests))
    for done, (method, seed, rows) in enumerate(jobs):
        known = data.before(rows.start)
        known = _until_failure(known, method.failures) if method.failures else known
        settings = with_horizon(replace(method.settings, seed=method.settings.seed + seed), known)
        report = partial(overall, progress, done, len(jobs))
        extra: Figures = {}
        if method.baseline is None:
            outcome, extra = _run_mild(known, data, rows, settings, report, method.source)
        elif method.baseline in LIMIT_BASELINES:
            outcome = run_limit_baseline(method.baseline, known, data, settings, objectives)
        else:
            outcome = run_baseline(method.baseline, known, data, settings, report)
        result = results[method]
        result.runs.append(score(data, outcome.alert, outcome.gate.argmax(axis=1), rows) | extra)
        if for_plots and method.baseline not in LIMIT_BASELINES:
            result.curves.append(_curve(data, outcome, rows))
        if for_plots and seed == 0 and method == methods[MILD]:
            result.outcomes.append((rows, outcome))
        report(1)
    return {name: results[method] for name, method in methods.items()}


def _until_failure(data: Dataset, count: int) -> Dataset:
    """Victims come with their causes, and are not counted."""
    ends = sorted(f.end for f in data.failures if not f.victim)
    if count > len(ends):
        raise InputError(f"--failures {count}: the rows before the first test row hold only {len(ends)}")
    return data.before(ends[count - 1] + 1)


def _run_mild(
    known: Dataset, data: Dataset, rows: range, settings: Settings, progress: Progress, source: Source | None
) -> tuple[Outcome, Figures]:
    model = train(known, settings, progress, source)
    forecaster = Forecaster(Bundle(describe(model, known), model.scores))
    replay = forecaster.replay(data.values)
    outcome = Outcome(replay.risk, replay.alert, replay.gate, [rules[0].threshold for rules in model.rules])
    return outcome, {"in_range": range_coverage(data, replay.urgency, forecaster.urgency.levels, rows)}


def _curve(data: Dataset, outcome: Outcome, rows: range) -> list[Figures]:
    """Plain thresholds that let through a growing share of the healthy test rows. For drawing only."""
    calm = outcome.risk[rows.start : rows.stop][data.healthy[rows.start : rows.stop]]
    calm = calm if len(calm) else outcome.risk
    thresholds = np.quantile(calm, 1 - np.geomspace(2e-5, 2e-2, CURVE_POINTS), axis=0)
    causes = outcome.gate.argmax(axis=1)
    return [score(data, outcome.risk > threshold, causes, rows) for threshold in thresholds]

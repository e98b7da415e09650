"""Chooses smoothing and thresholds from scores on rows that the model did not train on."""

from bisect import bisect_left
from itertools import product

import numpy as np

from mild_runtime.forecast.alerts import Alerter, raise_alerts
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import AlertRule
from mild_training.dataset import Dataset
from mild_training.excursions import runs
from mild_training.labels import make_labels
from mild_training.network import sigmoid
from mild_training.scoring import days_in, failures_within, first_alert
from mild_training.settings import CrossFitting, Settings

SPANS = (3, 5, 8, 13, 21, 34)
THRESHOLDS_TRIED = 60
MOST_FAILURES_GIVEN_UP = 0.25
_LADDER = sigmoid(np, np.arange(2.2, 12, 0.1)).tolist()
"""Thresholds from 0.9 up, even in log-odds. Lower ones buy little lead, and alert before the cause shows."""
_FAILURES_TO_ONE_UNLABELLED = 50
_DESCENTS = 4
_RUNGS_A_DESCENT = 4
Rules = list[list[AlertRule]]


def apply_rules(data: Dataset, scores: Array, rules: Rules) -> tuple[Array, Array]:
    """Smoothed risk and alerts, by the controller's own code."""
    return raise_alerts([Alerter(column) for column in zip(*rules, strict=True)], scores, *data.sight)


def calibrate(data: Dataset, scores: Array, rows: range, settings: Settings) -> Rules:
    """For each intent, a rule for each horizon. `scores` spans all of `data`; only `rows` are judged."""
    columns: Rules = []
    for index, horizon in enumerate(settings.horizons):
        if horizon < settings.horizons[0]:
            columns.append(_urgency_rules(data, scores, index, columns[0], rows, settings))
        elif isinstance(settings.regime, CrossFitting):
            columns.append(most_warning(data, scores[..., index], rows, settings.fp_budget, settings.regime))
        else:
            columns.append(longest_lead(data, scores[..., index], rows, settings.fp_budget))
    return [list(row) for row in zip(*columns, strict=True)]


def _smoothed(data: Dataset, scores: Array, span: int) -> Array:
    rule = AlertRule.plain(span, 1)
    return apply_rules(data, scores[..., None], [[rule]] * len(data.intents))[0][..., 0]


def _healthy_within(data: Dataset, rows: range) -> Array:
    return rows.start + np.flatnonzero(data.healthy[rows.start : rows.stop])


def _false_steps(data: Dataset, alert: Array, rows: range) -> int:
    """Less the longest spells: labels miss a few failures, and those must not use up the budget."""
    wrong = alert.sum(axis=1) * data.healthy
    for near in data.near_misses:
        wrong[near.start : near.stop] = 0
    wrong = wrong[rows.start : rows.stop]
    spells = sorted((int(wrong[first:stop].sum()) for first, stop in runs(wrong > 0).tolist()), reverse=True)
    return sum(spells[len(failures_within(data, rows)) // _FAILURES_TO_ONE_UNLABELLED :])


def longest_lead(data: Dataset, scores: Array, rows: range, budget: float) -> list[AlertRule]:
    """The paper's grid search (equations 18 and 19), with the budget for each intent. A miss leads by 0."""
    allowed, healthy = budget * days_in(data, rows), _healthy_within(data, rows)
    failures = failures_within(data, rows)
    best = [(-1.0, AlertRule.plain(SPANS[0], 1))] * len(data.intents)
    for span in SPANS:
        for intent, risk in enumerate(_smoothed(data, scores, span).T):
            own = [f for f in failures if f.intent == intent]
            judged, calm = risk[rows.start : rows.stop], risk[healthy]
            # From the top, so that of equal leads the highest threshold wins.
            for threshold in np.linspace(judged.max(), judged.min(), THRESHOLDS_TRIED).tolist():
                if (calm > threshold).sum() > allowed:
                    break
                alert = risk > threshold
                lead = sum(f.failure - hit for f in own if (hit := first_alert(alert, f)) is not None)
                # With no failure to judge by, only the budget speaks: go as low as it allows.
                merit = lead if own else 1 - threshold
                if merit > best[intent][0]:
                    best[intent] = merit, AlertRule.plain(span, threshold)
    return [rule for _, rule in best]


def merit(
    data: Dataset, scores: Array, rules: list[AlertRule], rows: range, budget: float
) -> tuple[float, float]:
    """The least overshoot of the budget, and then the largest share of the build-ups spent alerting."""
    alert = apply_rules(data, scores[..., None], [[rule] for rule in rules])[1][..., 0]
    warned = sum(alert[f.start : f.failure + 1, f.intent].mean() for f in failures_within(data, rows))
    return min(budget * days_in(data, rows) - _false_steps(data, alert, rows), 0), warned


def most_warning(
    data: Dataset, scores: Array, rows: range, budget: float, regime: CrossFitting
) -> list[AlertRule]:
    """The default's search: for each span, the lowest thresholds within the budget; then the best span."""
    candidates = [_lowest_rules(data, scores, rows, budget, span, regime) for span in regime.spans]
    return max(candidates, key=lambda rules: merit(data, scores, rules, rows, budget))


def _usual_peak(data: Dataset, risk: Array, rows: range) -> float:
    """The risk that all but `MOST_FAILURES_GIVEN_UP` of the failures reach."""
    peaks = [
        risk[f.start : f.failure + 1, f.intent].max() for f in failures_within(data, rows) if not f.victim
    ]
    return float(np.quantile(peaks or [1], MOST_FAILURES_GIVEN_UP))


def _lowest_rules(
    data: Dataset, scores: Array, rows: range, budget: float, span: int, regime: CrossFitting
) -> list[AlertRule]:
    """False alarms are too few to place a threshold for each intent, so all start from a shared one."""
    smoothed = _smoothed(data, scores, span)
    risks = smoothed.T.tolist()
    allowed, intents = regime.budget_share * budget * days_in(data, rows), len(data.intents)

    def rule(rung: int) -> AlertRule:
        threshold = _LADDER[rung]
        release = min(threshold / (threshold + (1 - threshold) * regime.release_odds), threshold)
        return AlertRule(
            span=span, threshold=threshold, join=min(max(regime.join, release), threshold), release=release
        )

    def affordable(rungs: list[int]) -> bool:
        alert = np.array(Alerter(list(map(rule, rungs))).decide(risks)).T
        return _false_steps(data, alert, rows) <= allowed

    # One failure that nobody labelled can outscore the real ones, and must not silence the model.
    ceiling = max(bisect_left(_LADDER, _usual_peak(data, smoothed, rows)) - 1, 0)
    rungs = [bisect_left(range(ceiling), True, key=lambda rung: affordable([rung] * intents))] * intents
    # What is left of the budget lets each intent in turn step down a little way.
    for _, intent in product(range(_DESCENTS), range(intents)):
        lower = [max(rung - _RUNGS_A_DESCENT * (index == intent), 0) for index, rung in enumerate(rungs)]
        if lower != rungs and affordable(lower):
            rungs = lower
    return list(map(rule, rungs))


def _urgency_rules(
    data: Dataset, scores: Array, index: int, alerting: list[AlertRule], rows: range, settings: Settings
) -> list[AlertRule]:
    """A shorter horizon only grades an alert, so its threshold is the one most often right during one."""
    alert = apply_rules(data, scores[..., :1], [[rule] for rule in alerting])[1][..., 0] & data.covered
    labels = make_labels(data, settings.horizons, from_start=True)
    judged = alert & (labels.counted > 0)
    judged[: rows.start] = judged[rows.stop :] = False
    risk = _smoothed(data, scores[..., index], SPANS[0])[judged]
    near = labels.failing[..., index][judged] > 0
    grid = sorted(np.linspace(0.05, 0.95, 19).tolist(), key=lambda threshold: abs(threshold - 0.5))
    threshold = max(grid, key=lambda threshold: int(((risk > threshold) == near).sum()))
    return [AlertRule(span=SPANS[0], threshold=threshold, join=threshold, release=0.8 * threshold)] * len(
        data.intents
    )

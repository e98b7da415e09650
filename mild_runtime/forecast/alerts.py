"""From scores to alerts: smoothing, then a threshold with a lower release level."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import AlertRule


def smooth(scores: Sequence[float], span: int, level: float = 0.0) -> list[float]:
    """The exponentially weighted moving average, going on from `level`. A NaN score leaves it unchanged."""
    gain = 2 / (span + 1)
    return [level := level + gain * (score - level) if score == score else level for score in scores]


def latch(risks: Sequence[float], company: Iterable[bool], rule: AlertRule, on: bool) -> list[bool]:
    """Whether the alert is on at each step. `company` says whether another intent alerts then."""
    threshold, join, release = rule.threshold, rule.join, rule.release
    return [
        on := risk > (release if on else join if joined else threshold)
        for risk, joined in zip(risks, company, strict=False)
    ]


class Alerter:
    """The alerts of all intents at one horizon, carried from one call to the next.

    It works on a plain list for each intent: a live step is a handful of numbers, on which numpy is slower.
    """

    def __init__(self, rules: Sequence[AlertRule]) -> None:
        self._rules = rules
        self._levels = [0.0] * len(rules)
        self._leading = self._on = [False] * len(rules)

    def advance(self, scores: Sequence[Sequence[float]]) -> tuple[list[list[float]], list[list[bool]]]:
        """Each intent's smoothed risks and alerts."""
        risks = list(map(smooth, scores, (rule.span for rule in self._rules), self._levels))
        self._levels = [column[-1] for column in risks]
        return risks, self.decide(risks)

    def decide(self, risks: Sequence[Sequence[float]]) -> list[list[bool]]:
        # Only an intent that passed its own threshold is company, so joiners cannot keep each other going.
        leading = list(map(latch, risks, repeat(repeat(False)), self._rules, self._leading))
        company = list(map(any, zip(*leading, strict=True)))
        on = list(map(latch, risks, repeat(company), self._rules, self._on))
        self._leading, self._on = [column[-1] for column in leading], [column[-1] for column in on]
        return on


def raise_alerts(alerters: Sequence[Alerter], scores: Array, warm: Array, fed: Array) -> tuple[Array, Array]:
    """Smoothed risk and alerts, [steps, intents, horizons] like `scores`. A blind step never alerts."""
    sighted = warm & fed
    if np.count_nonzero(sighted) < len(sighted):
        # A short gap leaves the average as it was; a long one, which needs a new warm-up, drains it.
        scores = np.where(sighted[:, None, None], scores, np.where(warm, np.nan, 0)[:, None, None])
    risk, on = zip(*map(Alerter.advance, alerters, scores.T.tolist()), strict=True)
    return np.array(risk).T, (np.array(on) & sighted).T

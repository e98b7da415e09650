"""From scores to alerts: smoothing, then a threshold with a lower release level."""

from collections.abc import Sequence

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import AlertRule


def smooth(scores: Sequence[float], span: int, level: float = 0.0) -> list[float]:
    """The exponentially weighted moving average, going on from `level`. A NaN score leaves it unchanged."""
    gain = 2 / (span + 1)
    return [level := level + gain * (score - level) if score == score else level for score in scores]


def latch(
    risk: Array, threshold: Array | float, release: Array | float, was_on: Array | bool = False
) -> Array:
    """On from a risk above `threshold` until one that is not above `release`. Steps run along axis 0."""
    # Each deciding step gets a number that grows with time and is odd for "on"; the latest one wins.
    on = risk > threshold
    order = np.arange(2, 2 * len(risk) + 2, 2).reshape(-1, *[1] * (risk.ndim - 1))
    return np.maximum.accumulate(np.where(on | (risk <= release), order + on, was_on), axis=0) & 1 == 1


class Alerter:
    """Keeps the smoothed risk and the alert of each intent and horizon from one call to the next."""

    def __init__(self, rules: Sequence[Sequence[AlertRule]]) -> None:
        self._spans = [rule.span for row in rules for rule in row]
        self._threshold = np.array([[rule.threshold for rule in row] for row in rules])
        self._release = np.array([[rule.release for rule in row] for row in rules])
        self._levels = [0.0] * len(self._spans)
        self._on = np.zeros(self._threshold.shape, bool)

    def advance(self, scores: Array, warm: Array, fed: Array) -> tuple[Array, Array]:
        """Smoothed risk and alerts, [steps, intents, horizons] like `scores`. A blind step never alerts."""
        # A short gap leaves the average as it was; a long one, which needs a new warm-up, drains it.
        usable = np.where(fed[:, None], scores.reshape(len(scores), -1), np.nan)
        usable[~warm] = 0
        columns = list(map(smooth, usable.T.tolist(), self._spans, self._levels))
        self._levels = [column[-1] for column in columns]
        risk = np.array(columns).T.reshape(scores.shape)
        on = latch(risk, self._threshold, self._release, self._on)
        self._on = on[-1]
        return risk, on & (warm & fed)[:, None, None]

"""What the model sees: for each KPI, a few numbers from its latest values.

A feature depends only on the last `WINDOW` rows, so one function serves a live step and a whole table, and
a cold start is nothing more than missing history. NaN is the mask: it marks a missing value going in, and
a feature with no data behind it coming out. Features keep the KPI's unit; the model's graph scales them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WINDOW = 48
WARM_UP = 12
"""Steps with data, within the window, before the first forecast."""
LARGEST_VALUE = 1e30
"""Anything larger would overflow the graph's 32-bit floats, and counts as missing."""


@dataclass(frozen=True)
class FeatureSpec:
    names: tuple[str, ...]
    compute: Callable[[Array], Array]
    """[KPIs, WINDOW - 1 + steps] -> [KPIs, steps, features]"""

    def __call__(self, history: Array) -> Array:
        """[WINDOW - 1 + steps, KPIs] -> [steps, KPIs, features]"""
        with np.errstate(invalid="ignore"):
            features = self.compute(np.ascontiguousarray(history.T))
        return np.ascontiguousarray(features.swapaxes(0, 1), dtype=np.float32)


def no_history(kpis: int) -> Array:
    return np.full((WINDOW - 1, kpis), np.nan)


def masked(values: Array) -> Array:
    return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)


def sight(history: Array) -> tuple[Array, Array]:
    """For each step after the first WINDOW - 1: is it warm, and does it have most of its KPIs?"""
    missing = np.isnan(history)
    if not np.count_nonzero(missing):
        everywhere = np.ones(len(history) - WINDOW + 1, bool)
        return everywhere, everywhere
    enough = 2 * missing.sum(axis=1) < history.shape[1]
    so_far = np.concatenate(([0], enough)).cumsum()
    return so_far[WINDOW:] - so_far[:-WINDOW] >= WARM_UP, enough[WINDOW - 1 :]


def windows_of(series: Array, length: int, steps: int) -> Array:
    """A view of the `length` values that end at each of the last `steps` steps."""
    row, step = series.strides
    offset = (series.shape[1] - steps - length + 1) * step
    # The constructor checks bounds as sliding_window_view does, at a tenth of the cost to a live step.
    return np.ndarray((len(series), steps, length), series.dtype, series, offset, (row, step, step))


def _weights(spans: list[tuple[int, int]]) -> Array:
    """One column for each (newest lag, oldest lag) pair, oldest row first."""
    lags = np.arange(max(oldest for _, oldest in spans), -1, -1)
    return np.stack([(lags >= newest) & (lags <= oldest) for newest, oldest in spans], axis=1).astype(float)


def _means(series: Array, weights: Array, steps: int) -> Array:
    """Weighted means over the values that are present."""
    present = series == series
    sums = windows_of(np.concatenate((np.where(present, series, 0), present)), len(weights), steps) @ weights
    return sums[: len(series)] / sums[len(series) :]


# A span is (newest lag, oldest lag). A level is the mean over a span, and a trend the difference of two.
_LEVEL_SPANS = [(0, 0), (0, 7)]
_TRENDS = [
    ((0, 0), (1, 1)),
    ((1, 1), (2, 2)),
    ((2, 2), (3, 3)),
    ((0, 0), (1, 4)),
    ((0, 1), (2, 9)),
    ((0, 3), (4, 19)),
    ((0, 3), (0, 7)),
    ((0, 7), (0, 15)),
    ((0, 7), (0, WINDOW - 1)),
]
_NOISE_SPANS = [(0, 0), (0, 1), (0, 3), (0, 7), (0, 19)]
_SPANS = list(dict.fromkeys([*_LEVEL_SPANS, *(span for trend in _TRENDS for span in trend)]))
_SPAN_WEIGHTS = _weights(_SPANS)
# One lost sample should not blank the level, so the two before it stand in, at a weight that is
# too small to matter when it is there.
_SPAN_WEIGHTS[-3:-1, 0] = 1e-20, 1e-10
_NOISE_WEIGHTS = _weights(_NOISE_SPANS)
_NEWER, _OLDER = np.array([[_SPANS.index(span) for span in trend] for trend in _TRENDS]).T.copy()


def _multiscale(series: Array) -> Array:
    steps = series.shape[1] - WINDOW + 1
    means = _means(series, _SPAN_WEIGHTS, steps)
    # Second differences measure noise without mistaking a steady ramp for it.
    bends = np.abs(series[:, 2:] - 2 * series[:, 1:-1] + series[:, :-2])
    trends = means.take(_NEWER, axis=-1) - means.take(_OLDER, axis=-1)
    return np.concatenate(
        (means[..., : len(_LEVEL_SPANS)], trends, _means(bends, _NOISE_WEIGHTS, steps)), axis=-1
    )


def _rolling(series: Array) -> Array:
    steps = series.shape[1] - WINDOW + 1
    columns = [series[:, -steps:], np.diff(series)[:, -steps:]]
    for length in (5, 15):
        windows = windows_of(series, length, steps)
        count = (windows == windows).sum(axis=-1)
        mean = np.nansum(windows, axis=-1) / count
        squares = np.nansum((windows - mean[..., None]) ** 2, axis=-1)
        columns += [mean, np.sqrt(squares / np.maximum(count - 1, 0))]
    return np.stack(columns, axis=-1)


FEATURE_SPECS = {
    "multiscale-1": FeatureSpec(
        (
            *(f"level_{oldest + 1}" for _, oldest in _LEVEL_SPANS),
            *(f"trend_{index + 1}" for index in range(len(_TRENDS))),
            *(f"noise_{oldest + 1}" for _, oldest in _NOISE_SPANS),
        ),
        _multiscale,
    ),
    "paper-1": FeatureSpec(("value", "delta", "mean_5", "std_5", "mean_15", "std_15"), _rolling),
}
"""By the name that a bundle records. Any change to what a specification computes needs a new name."""

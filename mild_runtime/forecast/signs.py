"""What the general model sees of an intent. Nothing depends on a KPI's name, or on a declared KPI's unit.

A sign is asinh((measure - origin) / unit). Measures are taken from a series' window at every step; origins
and units come from its norms, and so change only once a block. Any change here needs a new `SPECIFICATION`.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.tracks import BLOCK, WINDOW, Norms, mean_over, rises

SPECIFICATION = "general-1"
PATH_UNITS = {"path_load": 40.0, "path_loss": 5.0, "path_delay": 40.0}
"""The path KPIs that it reads. Their units are our own (%, % and ms), so their size has a meaning."""
OBJECTIVE_SIGNS, PATH_SIGNS, CONTEXT_SIGNS, PEER_SIGNS = 81, 25, 10, 9
"""The first `PEER_SIGNS` of an objective are what related intents see of it."""
SIGNS = OBJECTIVE_SIGNS + len(PATH_UNITS) * PATH_SIGNS + CONTEXT_SIGNS + PEER_SIGNS
_TINY, _LARGEST, _LONGEST_FOR = 1e-30, np.float32(1500), 20


def _slope(steps: int) -> Array:
    """Weights for the rise of a least-squares line over the latest steps."""
    times = np.where(np.arange(WINDOW) >= WINDOW - steps, np.arange(WINDOW) - WINDOW + (steps + 1) / 2, 0)
    return np.asarray(steps * times / (times**2).sum())


def _hinge(steps: int) -> Array:
    """Weights that best show a ramp which began that many steps ago. White noise keeps its size."""
    shape = np.maximum(np.arange(WINDOW) - (WINDOW - 1 - steps), 0.0)
    return np.asarray((shape - shape.mean()) / shape.std() / np.sqrt(WINDOW))


_SPANS = [(start, stop - 1) for start, stop in pairwise((0, 1, 2, 3, 4, 6, 9, 13, 18, 25, 35, 48, WINDOW))]
_LENGTHS = np.array([4, 8, 12, 20, 32, 64])
_LEVEL_WEIGHTS = [mean_over(*span) for span in [*_SPANS, (0, 3)]]
_HINGE_WEIGHTS = [_hinge(steps) for steps in (7, 13, 21, 32)]
_WEIGHTS = np.column_stack([*_LEVEL_WEIGHTS, *map(_slope, _LENGTHS), rises(), *_HINGE_WEIGHTS]).astype("f")
_BEND_WEIGHTS = np.diff(np.eye(42, dtype=np.float32), 2)
_JITTER_WEIGHTS = np.stack([mean_over(0, oldest)[-40:] for oldest in (3, 11, 39)], axis=1)
_STRETCHES = np.array([0, WINDOW - 24, WINDOW - 8, WINDOW - 3])
_SIZES = (len(_SPANS), 1, len(_LENGTHS), 3, len(_HINGE_WEIGHTS), 3, len(_STRETCHES), len(_STRETCHES), 1)
_LEVELS, _RECENT, _SLOPES, _RISES, _HINGES, _JITTER, _LOWEST, _HIGHEST, _PRESENT = (
    np.arange(*ends) for ends in pairwise((0, *accumulate(_SIZES)))
)
_NOW, _HELD, _NOTHING = _LEVELS[:1], _LOWEST[-1:], _PRESENT + 1
_PACE = np.float32(40) / _LENGTHS.astype(np.float32)


def measure(windows: Array, present: Array) -> Array:
    """[series, steps, measures]"""
    now = windows[..., -1:]
    # Relative to the latest value, a flat series gives exact zeros whatever its level.
    past = windows - now
    linear = _product(past, _WEIGHTS)
    linear[..., : len(_LEVEL_WEIGHTS)] += now
    jitter = _product(np.abs(_product(past[..., -len(_BEND_WEIGHTS) :], _BEND_WEIGHTS)), _JITTER_WEIGHTS)
    lowest, highest = (
        np.minimum.reduceat(windows, _STRETCHES, -1),
        np.maximum.reduceat(windows, _STRETCHES, -1),
    )
    return np.concatenate((linear, jitter, lowest, highest, present[..., :1], past[..., -1:]), axis=-1)


class Gauge(NamedTuple):
    """Turns the measures of some series into signs. Origins and scales are [series, eras, signs]."""

    measures: Array
    origins: Array
    scales: Array

    def read(self, measures: Array, era: Array | slice) -> Array:
        """Not yet squashed."""
        values = measures.take(self.measures, axis=-1)
        values -= self.origins[:, era]
        values *= self.scales[:, era]
        return values


def objective_gauge(norms: Norms, breach_steps: Array) -> Gauge:
    """The objective's limit is at zero. The main unit of length is the usual distance from it."""
    usual = norms.usual
    room = np.maximum(np.maximum(np.abs(usual), norms.noise[..., :1]), _TINY)
    noise = norms.noise[..., :1] + 0.004 * room
    steep = np.maximum(norms.steepest, 0) + 0.3 * noise
    past = np.concatenate((norms.peaks, norms.held, norms.low), axis=-1)
    return _gauge(
        usual,
        (_HELD, usual, room / 3),
        (_LEVELS[7:8], usual, noise + 0.05 * room),
        (_HELD, norms.held[..., 1:2], noise + 0.05 * room),
        (_RISES, 0, steep[..., ::2]),
        (_RISES[1:2], 0, room / 5),
        (_NOW, usual, room / 3),
        _fixed(norms.counts[..., ::-1] / np.array([1, 4, 8], np.float32)),
        (_RISES, 0, steep[..., 1::2]),
        (np.r_[_LEVELS[1:], _LOWEST[:-1], _HIGHEST], usual, room / 4),
        (np.r_[_NOW, _HELD, _RECENT], 0, noise),
        (_HELD.repeat(3), norms.held, noise),
        (_NOW.repeat(2), norms.peaks[..., 1:], noise),
        (_SLOPES, 0, room / 8),
        (_SLOPES, 0, noise * np.sqrt(32 / _LENGTHS)),
        (_HINGES, 0, 1.5 * noise),
        (_RISES[1:2], 0, np.maximum(norms.failing[..., 1:], steep[..., 3:4]) / 2),
        _fixed(3 * norms.failing / room),
        (_JITTER, 0, room / 10),
        (_JITTER[1:2], 0, noise),
        (_PRESENT, BLOCK, 4),
        _fixed(4 * (past - usual) / room),
        _fixed(10 * np.concatenate((norms.noise, norms.steepest[..., 2:4]), axis=-1) / room),
        _fixed(np.sign(np.maximum(usual, 0))),
        _fixed(np.log(np.minimum(breach_steps, _LONGEST_FOR) / 3)[:, None, None]),
        # `add_paces` finishes these.
        (_SLOPES[1:-1], 0, room / _PACE[1:-1]),
    )


def add_paces(values: Array, measures: Array, scales: Array) -> None:
    """Makes an objective's last signs the share of the remaining way that a trend would go in 40 steps."""
    remaining = measures[..., _RECENT[0], None] * scales[..., :1] / np.float32(-3)
    values[..., 2 - len(_LENGTHS) :] /= np.maximum(remaining, np.float32(0)) + np.float32(0.05)


def path_gauge(norms: Norms, units: Array) -> Gauge:
    unit = units[:, None, None]
    return _gauge(
        norms.usual,
        _fixed(np.ones(1)),
        (_LEVELS[[0, 1, 2, 4, 5, 6, 7, 9]], 0, unit),
        (np.r_[_NOW, _HELD], norms.usual, unit / 2),
        (_SLOPES[:5], 0, unit / 5),
        (_NOW.repeat(2), norms.held[..., ::2], unit / 3),
        (_JITTER[1:2], 0, unit / 5),
        (_HELD, norms.usual, np.maximum(norms.failing[..., :1], unit / 4)),
        _fixed(norms.failing / unit),
        _fixed(np.concatenate((norms.usual, 4 * norms.noise[..., 1:], norms.steepest[..., 2:3]), -1) / unit),
    )


def context_gauge(norms: Norms) -> Gauge:
    """How unusual a rise is, and how like those before failures. Each KPI also comes upside down."""
    spread = norms.peaks[..., 1:2] - norms.low + 0.01 * np.abs(norms.usual) + _TINY
    steep = np.maximum(norms.steepest[..., ::2], 0) + 0.1 * spread
    telling = np.clip(norms.failing[..., 1:] / steep[..., 1:2] - 0.7, 1e-3, 1)
    return _gauge(
        norms.usual,
        _fixed(np.ones(1)),
        (_HELD, norms.usual, spread),
        (_HELD, norms.held[..., 2:], spread),
        (_RISES, 0, steep),
        (_RISES, 0, steep / telling),
        _fixed(telling),
    )


def squash(values: Array) -> Array:
    np.fmin(values, _LARGEST, out=values)  # Also takes the place of infinity over infinity.
    return np.asarray(np.arcsinh(np.maximum(values, -_LARGEST, out=values), out=values))


def _gauge(like: Array, *rows: tuple[Array, Any, Any]) -> Gauge:
    """Each row is some measures, their origin and their unit."""
    measures = np.concatenate([row[0] for row in rows])
    origins, units = np.empty((2, *like.shape[:2], len(measures)), np.float32)
    at = 0
    for chosen, origin, unit in rows:
        origins[..., at : at + len(chosen)], units[..., at : at + len(chosen)] = origin, unit
        at += len(chosen)
    return Gauge(measures, origins, 1 / units)


def _fixed(values: Array) -> tuple[Array, Array, float]:
    return _NOTHING.repeat(values.shape[-1]), -values, 1


def _product(values: Array, weights: Array) -> Array:
    # One large product is much faster than one for each series.
    return np.asarray(values.reshape(-1, len(weights)).dot(weights).reshape(*values.shape[:-1], -1))

"""The general model's memory of many series at once: their latest values, and what is usual for each.

Every series is turned so that higher is worse. Its past is kept as one summary for each block of steps. What
is usual is read from the calm blocks, those away from a failure of the series' intent. So a rise that has
come and gone before counts as usual, and one that ended in a failure does not.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mild_runtime.forecast.features import Array, windows_of

WINDOW = 64
BLOCK = 16
BLOCKS = 192
MEMORY_STEPS = BLOCK * BLOCKS + WINDOW
"""The history that makes an intent fully warm."""
BRIDGED_STEPS = 2
"""The last value stands in for this many missing ones."""
_BEFORE_FAILURE, _AFTER_FAILURE = 6, 3
"""Blocks that are not calm."""
FEWEST_PRESENT = 4
"""Values that a block needs."""
_FEWEST_CALM = 3


def mean_over(newest: int, oldest: int) -> Array:
    """Weights for a window, by lag."""
    lags = np.arange(WINDOW)[::-1]
    return (((lags >= newest) & (lags <= oldest)) / (oldest - newest + 1)).astype(np.float32)


def rises(lag: int = 0) -> Array:
    """Weights [WINDOW, 3] for a series' rise in about 5, 14 and 36 steps, as of `lag` steps ago."""
    spans = np.array([[(0, 1), (4, 7)], [(0, 3), (12, 19)], [(0, 7), (32, 47)]]) + lag
    return np.stack([mean_over(*newer) - mean_over(*older) for newer, older in spans], axis=1)


_BLOCK_RISES = np.concatenate([rises(lag) for lag in range(BLOCK)], axis=1)
_MEAN, _NOISE, _PEAK, _HELD, *_RISES = range(7)
_QUANTILES = {
    _MEAN: (0.5, 0.1),
    _NOISE: (0.5, 0.9),
    _PEAK: (0.5, 0.9, 1),
    _HELD: (0.9, 0.97, 1),
    **dict.fromkeys(_RISES, (0.9, 1)),
}
NORMS = 21
_NORM_PARTS = [slice(*ends) for ends in pairwise((0, 1, 2, 4, 7, 10, 16, 19, NORMS))]
_PRESENCE = np.stack(
    [mean_over(0, oldest)[-BLOCK:] > 0 for oldest in (BLOCK - 1, BRIDGED_STEPS)], 1, dtype="f"
)


class Norms(NamedTuple):
    """What is usual for some series. Each is [series, eras, values]; an era lasts for one block."""

    usual: Array
    low: Array
    noise: Array
    """In an ordinary block and in a noisy one."""
    peaks: Array
    """Three quantiles of the blocks' highest values."""
    held: Array
    """Three quantiles of the highest values that lasted three steps."""
    steepest: Array
    """Two quantiles for each of `rises`."""
    counts: Array
    """Of calm blocks, of blocks in failure and of failures."""
    failing: Array
    """How far above usual it has stood when its intent failed, and how fast it was rising."""

    @classmethod
    def of(cls, norms: Array) -> Self:
        return cls(*(norms[..., part] for part in _NORM_PARTS))


class Seen(NamedTuple):
    """Series as they stood at some steps."""

    window: Array
    """[series, steps, WINDOW], oldest first, with gaps filled."""
    present: Array
    """[series, steps, 2]: how many values were measured in the latest `BLOCK` steps, and just now."""
    norms: Array
    """[series, eras, NORMS]"""
    era: Array | slice = slice(None)
    """Of each step."""
    ends: slice = slice(0)
    """The steps that end a block."""
    calm: Array | None = None
    """[series, ends, BLOCKS]"""

    def latest(self, series: Array) -> "Seen":
        return Seen(self.window[series, -1:], self.present[series, -1:], self.norms[series, -1:])


class Tracks:
    def __init__(self, owners: Array, edges: Array) -> None:
        """`owners` gives each series its intent's objective series, which is in breach above its edge."""
        self._owners, self._edges = owners, edges
        self._window = np.full((len(owners), WINDOW - 1), np.nan, np.float32)
        self._present = np.zeros((len(owners), BLOCK - 1), np.float32)
        self._blocks = np.full((len(_QUANTILES), len(owners), BLOCKS - 1), np.nan, np.float32)
        self._norms = np.full((len(owners), 1, NORMS), np.nan, np.float32)
        self._steps = 0

    def inherit(self, other: "Tracks", ours: Array, theirs: Array) -> None:
        self._window[ours], self._present[ours] = other._window[theirs], other._present[theirs]
        self._blocks[:, ours], self._norms = other._blocks[:, theirs], self._norms.copy()
        self._norms[ours] = other._norms[theirs]
        self._steps = self._steps or other._steps

    def count_as_failed(self, series: Array) -> None:
        self._blocks[_HELD, series, -1] = np.finfo(np.float32).tiny

    def advance(self, values: Array) -> Seen:
        """Takes [series, steps], in which NaN is missing. One step at a time gives the same as many."""
        steps, measured = values.shape[1], values == values
        series = np.concatenate((self._window, values), axis=1, dtype=np.float32)
        if np.count_nonzero(measured) < measured.size:
            _fill_forward(series[:, -steps - 1 :])
        measured = np.concatenate((self._present, measured), axis=1)
        windows, present = windows_of(series, WINDOW, steps), windows_of(measured, BLOCK, steps) @ _PRESENCE
        ends, seen = slice((-self._steps - 1) % BLOCK, None, BLOCK), Seen(windows, present, self._norms)
        if ends.start < steps:
            blocks = np.concatenate((self._blocks, _summarise(windows[:, ends], present[:, ends])), axis=-1)
            norms, calm = self._usual(sliding_window_view(blocks, BLOCKS, -1))
            if steps == 1:
                seen = Seen(windows, present, norms, ends=ends, calm=calm)
            else:
                era = (self._steps % BLOCK + 1 + np.arange(steps)) // BLOCK
                seen = Seen(windows, present, np.concatenate((self._norms, norms), axis=1), era, ends, calm)
            self._blocks, self._norms = blocks[..., 1 - BLOCKS :], norms[:, -1:] if steps > 1 else norms
        self._window, self._present = series[:, steps:], measured[:, steps:]
        self._steps += steps
        if np.count_nonzero(np.isnan(series[:, 0])):
            return seen._replace(window=np.where(np.isnan(windows), seen.norms[:, seen.era, :1], windows))
        return seen

    def _usual(self, blocks: Array) -> tuple[Array, Array]:
        """[summaries, series, times, BLOCKS] -> [series, times, NORMS], and which blocks are calm."""
        known = ~np.isnan(blocks[_MEAN])
        failed = blocks[_HELD] > self._edges[:, None, None]
        near = failed.copy()
        for shift in range(1, _BEFORE_FAILURE + 1):
            near[..., :-shift] |= failed[..., shift:]
        for shift in range(1, _AFTER_FAILURE + 1):
            near[..., shift:] |= failed[..., :-shift]
        failed, near = failed[self._owners], near[self._owners]
        # The latest blocks may yet turn out to lead to a failure. A new series has only its first to go by.
        settled = known & (np.arange(BLOCKS) < BLOCKS - _BEFORE_FAILURE)
        np.put_along_axis(settled, known.argmax(axis=-1)[..., None], True, axis=-1)
        calm = settled & known & ~near
        calm_count = calm.sum(axis=-1, keepdims=True)
        chosen = np.where(calm_count >= _FEWEST_CALM, calm, settled & known & ~failed)
        chosen = np.where(chosen.any(axis=-1, keepdims=True), chosen, known)
        last = np.maximum(chosen.sum(axis=-1, keepdims=True) - 1, 0)
        hidden, norms = np.where(chosen, np.float32(0), np.float32(np.inf)), []
        for summary, quantiles in _QUANTILES.items():
            ranked = np.fmin(blocks[summary] + hidden, np.inf)
            ranked.sort(axis=-1)
            norms.append(np.take_along_axis(ranked, (last * quantiles).round().astype(int), axis=-1))
        onsets = failed[..., 1:] & ~failed[..., :-1] & known[..., 1:]
        failures = onsets.sum(axis=-1, keepdims=True)
        norms += [calm_count, failed.sum(axis=-1, keepdims=True), failures]
        joined = np.concatenate(norms, axis=-1, dtype=np.float32)
        joined[np.isinf(joined)] = np.nan
        level, rise = (blocks[at, ..., 1:].sum(-1, keepdims=True, where=onsets) for at in (_MEAN, _RISES[1]))
        failing = np.concatenate((level - failures * joined[..., :1], rise), -1) / np.maximum(failures, 1)
        return np.concatenate((joined, failing), axis=-1, dtype=np.float32), calm


def bends(windows: Array) -> Array:
    """Second differences measure noise without mistaking a steady ramp for it."""
    return np.asarray(np.abs(windows[..., 2:] - 2 * windows[..., 1:-1] + windows[..., :-2]))


def _fill_forward(series: Array) -> None:
    latest = np.maximum.accumulate(np.where(np.isnan(series), 0, np.arange(series.shape[1])), axis=1)
    series[:] = series[np.arange(len(series))[:, None], latest]


def _summarise(windows: Array, present: Array) -> Array:
    """[series, blocks, WINDOW] -> [summaries, series, blocks]. A block that is mostly missing has none."""
    first = np.take_along_axis(windows, np.isnan(windows).argmin(axis=-1)[..., None], axis=-1)
    windows = np.where(np.isnan(windows), first, windows)
    block, reach = windows[..., -BLOCK:], windows[..., -BLOCK - 2 :]
    held = np.minimum(np.minimum(reach[..., :-2], reach[..., 1:-1]), block)
    risen = ((windows - windows[..., -1:]) @ _BLOCK_RISES).reshape(*block.shape, len(_RISES)).max(axis=-2)
    levels = [block.mean(axis=-1), bends(reach).mean(axis=-1), block.max(axis=-1), held.max(axis=-1)]
    return np.where(
        present[..., 0] >= FEWEST_PRESENT, np.stack([*levels, *np.moveaxis(risen, -1, 0)]), np.nan
    )

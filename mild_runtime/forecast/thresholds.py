"""Each intent's alert threshold under the general model, set from the risks that came to nothing.

This is the paper's false-alarm budget without its labels: an intent that has often looked bad and stayed well
needs more to alert than one that has always been quiet.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import ThresholdRule
from mild_runtime.forecast.tracks import BLOCKS, Seen

_EXCUSED = 4
"""Blocks: one near miss is not a habit."""


class Thresholds:
    def __init__(self, intents: int, rule: ThresholdRule) -> None:
        self._rule = rule
        self._peaks = np.zeros((intents, BLOCKS), np.float32)
        """The highest risk in each block. The last block is under way."""
        self._latest = np.full((intents, 1), rule.new, np.float32)

    def inherit(self, other: "Thresholds", ours: Array, theirs: Array) -> None:
        self._latest = self._latest.copy()
        self._peaks[ours], self._latest[ours] = other._peaks[theirs], other._latest[theirs]

    def advance(self, risk: Array, seen: Seen) -> Array:
        """[intents, steps] like `risk`, or [intents, 1] if the steps share their thresholds."""
        if seen.calm is None:
            np.maximum(self._peaks[:, -1], risk.max(axis=1), out=self._peaks[:, -1])
            return self._latest
        starts = np.arange(risk.shape[1])[seen.ends] + 2
        padded = np.concatenate((self._peaks[:, -1:], risk, np.zeros_like(risk[:, :1])), axis=1)
        peaks = np.concatenate((self._peaks[:, :-1], np.maximum.reduceat(padded, [0, *starts], 1)), axis=1)
        fresh = self._from_record(sliding_window_view(peaks[:, :-1], BLOCKS, 1), seen.calm[: len(risk)])
        by_era = np.concatenate((self._latest, fresh), axis=1)
        self._peaks, self._latest = peaks[:, -BLOCKS:].copy(), fresh[:, -1:]
        return by_era[:, seen.era] if risk.shape[1] > 1 else fresh

    def _from_record(self, peaks: Array, calm: Array) -> Array:
        rule, count = self._rule, calm.sum(axis=-1)
        ranks = BLOCKS - 1 - _EXCUSED - (count * rule.share).astype(int)
        idle = np.take_along_axis(np.sort(peaks * calm), ranks[..., None], axis=-1)[..., 0]
        raised = idle * rule.margin / (1 + idle * (rule.margin - 1))
        least = rule.lowest + (rule.new - rule.lowest) * (1 - count / BLOCKS) ** 2
        return np.asarray(np.clip(raised, least, rule.highest), np.float32)


def latch(risk: Array, on: Array, thresholds: Array, release: float) -> Array:
    """[intents, steps]: whether the risk has passed its threshold and stayed above `release` of it since."""
    starts, holds = risk > thresholds, risk > thresholds * release
    if risk.shape[1] == 1:
        return np.asarray(starts | (on & holds))
    starts, stops = np.concatenate((on, starts), axis=1), np.concatenate((~on, ~holds), axis=1)
    decided = np.maximum.accumulate(np.where(starts | stops, np.arange(starts.shape[1]), 0), axis=1)
    return np.take_along_axis(starts, decided, axis=1)[:, 1:]

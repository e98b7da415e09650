"""Rows to learn from, computed by the controller's own code."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.watch import Groups, Inputs, Watcher
from mild_training.general.runs import HORIZONS, Run

_CHUNK_STEPS = 1024
_DULL_SHARE = 0.08


class Examples(NamedTuple):
    signs: Array
    time_to_failure: Array
    cause: Array
    weight: Array
    """How many rows this one stands for."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def inputs_of(run: Run) -> Inputs:
    watcher = Watcher(run.watches)
    groups, table = Groups(watcher.intents, [watcher.intents]), run.table(watcher.columns)
    chunks = (table[at : at + _CHUNK_STEPS] for at in range(0, len(table), _CHUNK_STEPS))
    parts = [watcher.inputs(watcher.advance(chunk), groups) for chunk in chunks]
    return Inputs(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))


def examples_of(run: Run, share: float, draw: Generator) -> Examples:
    """Keeps `share` of the rows in which something is going on, and fewer of the rest."""
    (signs, warm, fed), (wait, cause, disturbed) = inputs_of(run), run.labels()
    lively = disturbed | (wait <= HORIZONS[0]) | (signs[..., 7] > 1.2) | (signs[..., 3:6].max(axis=-1) > 1.2)
    chance = np.where(lively & (wait > 0), 1, np.where(wait > 0, _DULL_SHARE, 2 * _DULL_SHARE))
    kept = warm & fed & (draw.random(wait.shape) < share * chance)
    return Examples(
        signs[kept].astype(np.float16), wait[kept].astype(np.int32), cause[kept], 1 / chance[kept].astype("f")
    )

"""The paper's three labels (equations 3 to 5), and the default's variant of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_training.dataset import Dataset

LONGEST_BUILD_UP = 2
"""In horizons. Earlier rows of a build-up are neither rewarded nor penalised."""


class Labels(NamedTuple):
    failing: Array
    """[rows, intents, horizons]: does the intent fail within the horizon?"""
    time_to_failure: Array
    """[rows, intents], in steps; 0 where no horizon is positive."""
    cause: Array
    """[rows, intents]: failing within the first horizon, and not as a victim."""
    counted: Array
    """[rows, intents]: whether the row enters that intent's loss."""

    def take(self, rows: Array) -> "Labels":
        return Labels(*(part[rows] for part in self))


def make_labels(data: Dataset, horizons: Sequence[int], from_start: bool) -> Labels:
    """The paper marks the H rows before a failure. `from_start` marks its real build-up instead."""
    failing = np.zeros((len(data), len(data.intents), len(horizons)), np.float32)
    time_to_failure, cause = np.zeros((2, len(data), len(data.intents)), np.float32)
    # Latest first, so that where two build-ups overlap the time is to the nearer failure.
    for f in sorted(data.failures, key=lambda f: -f.failure):
        for index, horizon in enumerate(horizons):
            if from_start:
                reach = horizon * (LONGEST_BUILD_UP if horizon == max(horizons) else 1)
                rows = np.arange(max(f.start, f.failure - reach), f.failure + 1)
            else:
                rows = np.arange(max(f.failure - horizon, 0), f.failure)
            failing[rows, f.intent, index] = 1
            time_to_failure[rows, f.intent] = f.failure - rows
            if index == 0 and not f.victim:
                cause[rows, f.intent] = 1
    counted = ~data.covered | failing.any(axis=2) if from_start else np.ones_like(cause)
    return Labels(failing, time_to_failure, cause, counted.astype(np.float32))

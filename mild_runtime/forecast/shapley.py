"""Shapley values of a function of coalitions."""

from collections.abc import Callable
from math import comb

import numpy as np

from mild_runtime.forecast.features import Array

MAX_EXACT_PLAYERS = 10
SAMPLED_COALITIONS = 2048


def shapley_values(worth: Callable[[Array], Array], players: int) -> Array:
    """`worth` maps rows of booleans, one for each player, to numbers.

    The values sum to the worth of everyone less the worth of no one, also when they are sampled.
    """
    return _exact(worth, players) if players <= MAX_EXACT_PLAYERS else _sampled(worth, players)


def _exact(worth: Callable[[Array], Array], players: int) -> Array:
    codes, bits = np.arange(2**players)[:, None], 1 << np.arange(players)
    members = (codes & bits) > 0
    worths = worth(members).astype(float)
    by_size = np.array([1 / (players * comb(players - 1, size)) for size in range(players)] + [0])
    # Joining a coalition that one is already in gains nothing, so those terms vanish.
    return by_size[members.sum(axis=1)] @ (worths[codes | bits] - worths[codes])


def _sampled(worth: Callable[[Array], Array], players: int) -> Array:
    """Random orders of arrival, each with its reverse to cancel noise. Seeded, so that answers repeat."""
    pairs = max(2, SAMPLED_COALITIONS // (2 * players))
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(players), (pairs, 1)), axis=1)
    arrived = np.arange(players + 1)[:, None]
    gains = [np.diff(worth(turn < arrived).astype(float))[turn] for turn in (*turns, *(players - 1 - turns))]
    return np.mean(gains, axis=0)

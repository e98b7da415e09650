"""Runs the general model: one expert for every intent, and a gate over each group of related intents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.bundle import GeneralBundle
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.forecaster import CLEAR_LEAD, Explanation
from mild_runtime.forecast.shapley import shapley_values
from mild_runtime.forecast.signs import PEER_SIGNS
from mild_runtime.forecast.thresholds import Thresholds, latch
from mild_runtime.forecast.tracks import Seen
from mild_runtime.forecast.urgency import RangeScale
from mild_runtime.forecast.watch import Groups, Inputs, Watch, Watcher, in_common, positions

_LEAST_ODDS = np.float32(1e-20)
"""Of being the cause, so that a group in which all are blind still shares out the gate."""
_PEERS_EXPLAINED = 3


class Verdicts(NamedTuple):
    """Forecasts as arrays [steps, intents]."""

    risk: Array
    alert: Array
    gate: Array
    cause: Array
    """The index of the gate's first choice among the intent and those related to it."""
    unclear: Array
    urgency: Array
    """Indexes the levels of the model's urgency scale."""
    warm: Array
    fed: Array

    @property
    def blind(self) -> Array:
        return np.asarray(~(self.warm & self.fed))


class Latest(NamedTuple):
    """What the latest step was worked out from, and its risks [intents, horizons]."""

    seen: Seen
    groups: Groups
    signs: Array
    was_on: Array
    thresholds: Array
    risk: Array


class GeneralForecaster:
    def __init__(self, bundle: GeneralBundle, watches: Mapping[str, Watch]) -> None:
        self.bundle, self.watches = bundle, watches
        self.watcher = Watcher(watches)
        self.urgency = RangeScale(bundle.manifest.horizons)
        self.latest: Latest | None = None
        self._on = np.zeros((len(watches), 1), bool)
        self._thresholds = Thresholds(len(watches), bundle.manifest.thresholds)
        self._indexes = np.arange(len(watches))[:, None]

    def inherit(self, other: "GeneralForecaster") -> None:
        """Takes the history and the alerts of the intents that `other` has with the same objective."""
        self.watcher.inherit(other.watcher)
        ours, theirs = in_common(*(each.watcher.series[: len(each.watches)] for each in (self, other)))
        self._thresholds.inherit(other._thresholds, ours, theirs)
        self._on = self._on.copy()
        self._on[ours] = other._on[theirs]

    def advance(self, values: Array, groups: Groups) -> Verdicts:
        """`values` is [steps, the watcher's columns]."""
        seen = self.watcher.advance(values)
        inputs = self.watcher.inputs(seen, groups)
        risks, odds = assess(self.bundle, inputs)
        thresholds = self._thresholds.advance(risk := risks[..., 0], seen)
        on = latch(risk, self._on, thresholds, self.bundle.manifest.thresholds.release)
        was_on = on[:, -2] if len(values) > 1 else self._on[:, 0]
        self.latest = Latest(seen, groups, inputs.signs[:, -1], was_on, thresholds[:, -1], risks[:, -1])
        self._on = on[:, -1:]
        odds = np.maximum(odds, _LEAST_ODDS)
        gate = odds / groups.reduce(np.add, odds)
        first = groups.reduce(np.maximum, gate)
        cause = groups.reduce(np.minimum, np.where(gate == first, self._indexes, len(gate)))
        second = groups.reduce(np.maximum, gate * (cause != self._indexes))
        unclear = (first - second < CLEAR_LEAD) | ~(inputs.warm & inputs.fed)
        urgency = self.urgency.level(risks, on) if np.count_nonzero(on) else on.view(np.int8)
        return Verdicts(risk.T, on.T, gate.T, cause.T, unclear.T, urgency.T, inputs.warm.T, inputs.fed.T)

    def explain(self, intent: str) -> Explanation:
        """Shares out the latest risk among the intent's KPIs and those of its most troubled relations.

        A KPI that is left out of a coalition is put at its usual level. Other relations count as baseline.
        """
        assert self.latest
        seen, groups, signs, *_ = self.latest
        names, index = self.watcher.intents, self.watcher.intents.index(intent)
        peers = np.flatnonzero((groups.of == groups.of[index]) & (np.arange(len(names)) != index))
        own = signs[peers, :PEER_SIGNS]
        ranks = np.argsort(-(own * (1 + (own == signs[index, -PEER_SIGNS:]))).sum(axis=1), kind="stable")
        others = own[ranks[_PEERS_EXPLAINED:]].max(axis=0, initial=-np.inf)
        watches = {intent: self.watches[intent]}
        for peer in peers[ranks[:_PEERS_EXPLAINED]]:
            watches[names[peer]] = replace(self.watches[names[peer]], context=(), path=())
        few = Watcher(watches)
        seen, together = seen.latest(self.watcher.find(few.series)), Groups(few.intents, [watches])
        players = positions((each.column for each in few.series), few.columns)

        def risk_from(shown: Array) -> Array:
            windows = np.where(shown.T[players, :, None], seen.window, seen.norms[..., :1])
            inputs = few.inputs(Seen(windows, seen.present.repeat(len(shown), 1), seen.norms), together)
            np.maximum(shared := inputs.signs[..., -PEER_SIGNS:], others, out=shared)
            return assess(self.bundle, Inputs(*(part[:1] for part in inputs)))[0][0, :, 0]

        baseline, risk = risk_from(np.repeat([[False], [True]], len(few.columns), axis=1)).tolist()
        values = shapley_values(risk_from, len(few.columns)).tolist()
        return Explanation(baseline, risk, dict(zip(few.columns, values, strict=True)))


def assess(bundle: GeneralBundle, inputs: Inputs) -> tuple[Array, Array]:
    """Risks [intents, steps, horizons], and the odds of being a cause. Both are zero while blind."""
    risks, odds = bundle.score(inputs.signs)
    sighted = inputs.warm & inputs.fed
    return risks * sighted[..., None], odds * sighted

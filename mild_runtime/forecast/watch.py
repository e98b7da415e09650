"""From rows of KPIs to the general model's inputs, for any number of intents at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast import signs
from mild_runtime.forecast.features import Array, masked
from mild_runtime.forecast.tracks import FEWEST_PRESENT, Norms, Seen, Tracks
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS, Objective

_JUST_BELOW_ZERO = -1e-37
_PATH_AT = signs.OBJECTIVE_SIGNS
_CONTEXT_AT = signs.SIGNS - signs.PEER_SIGNS - signs.CONTEXT_SIGNS


@dataclass(frozen=True)
class Watch:
    """What the general model reads for one intent. KPIs are named as the row's columns are."""

    objective: Objective
    breach_steps: int = DEFAULT_BREACH_STEPS
    context: tuple[str, ...] = ()
    path: tuple[tuple[str, str], ...] = ()
    """Pairs of a path KPI and its column."""


class Series(NamedTuple):
    intent: str
    objective: Objective
    role: str
    column: str
    sign: int = 1


class Groups:
    """Sets of related intents. An intent that is in none stands alone."""

    def __init__(self, intents: Sequence[str], groups: Iterable[Iterable[str]]) -> None:
        numbers = {name: -1 - number for number, group in enumerate(groups) for name in group}
        labels = np.array([numbers.get(name, index) for index, name in enumerate(intents)], int)
        self.of = np.unique(labels, return_inverse=True)[1]
        self._order = np.argsort(self.of, kind="stable")
        self._starts = np.flatnonzero(np.diff(self.of[self._order], prepend=-1))

    def reduce(self, how: np.ufunc, values: Array) -> Array:
        """Gives each intent, along the first axis, the result over its whole group."""
        return how.reduceat(values.take(self._order, 0), self._starts).take(self.of, 0)


class Inputs(NamedTuple):
    signs: Array
    """[intents, steps, signs]"""
    warm: Array
    fed: Array
    """[intents, steps]: whether the objective's KPI has a recent value."""


class Watcher:
    def __init__(self, watches: Mapping[str, Watch]) -> None:
        self.intents = list(watches)
        own = [
            Series(name, w.objective, "objective", w.objective.kpi, _sign(w)) for name, w in watches.items()
        ]
        path = [Series(name, w.objective, *each) for name, w in watches.items() for each in w.path]
        context = [
            Series(name, w.objective, "context", column, sign)
            for name, w in watches.items()
            for column in w.context
            for sign in (1, -1)
        ]
        self.series = series = [*own, *path, *context]
        self.columns = list(dict.fromkeys(each.column for each in series))
        self._own, self._path = slice(len(own)), slice(len(own), len(own) + len(path))
        self._context = slice(self._path.stop, None)
        self.owners = positions((each.intent for each in series), self.intents)
        self._sources = positions((each.column for each in series), self.columns)
        self._signs = np.array([each.sign for each in series], float)[:, None]
        self._limits = np.zeros((len(series), 1))
        self._limits[self._own, 0] = [each.objective.limit for each in own]
        self._exact = np.flatnonzero([each.objective.comparison == "==" for each in own])
        edges = np.full(len(series), np.inf, np.float32)
        edges[self._own] = [0 if "=" in each.objective.comparison else _JUST_BELOW_ZERO for each in own]
        self._breach_steps = np.array([w.breach_steps for w in watches.values()])
        slots = positions((each.role for each in path), list(signs.PATH_UNITS))
        self._units = np.array(list(signs.PATH_UNITS.values()), np.float32)[slots]
        self._path_places = self.owners[self._path], slice(None), slots
        self._with_context, self._context_starts = np.unique(self.owners[self._context], return_index=True)
        self._tracks = Tracks(self.owners, edges)
        self._gauged: Array | None = None

    def inherit(self, other: "Watcher") -> None:
        """Takes the history of the series that `other` followed under the same objective."""
        self._tracks.inherit(other._tracks, *in_common(self.series, other.series))

    def count_as_failed(self, intents: Iterable[str]) -> None:
        self._tracks.count_as_failed(positions(intents, self.intents))

    def find(self, series: Iterable[Series]) -> Array:
        return np.array([self._places[each] for each in series], int)

    @cached_property
    def _places(self) -> dict[Series, int]:
        return {each: place for place, each in enumerate(self.series)}

    def advance(self, values: Array) -> Seen:
        """`values` is [steps, columns]."""
        return self._tracks.advance(self.turn(values.T.take(self._sources, 0)))

    def turn(self, values: Array) -> Array:
        """Makes higher worse for each series, and an objective's limit zero."""
        turned = masked((values - self._limits) * self._signs)
        if len(self._exact):
            turned[self._exact] = np.abs(turned[self._exact])
        return turned

    def turn_back(self, turned: Array) -> Array:
        return np.asarray(turned * self._signs + self._limits)

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def inputs(self, seen: Seen, groups: Groups) -> Inputs:
        if seen.norms is not self._gauged:
            self._set_gauges(seen.norms)
        measures, era = signs.measure(seen.window, seen.present), seen.era
        warm, fed = self._known[:, era] & (seen.present[..., 0] >= FEWEST_PRESENT), seen.present[..., 1] > 0
        parts = {name: gauge.read(measures[part], era) for name, (part, gauge) in self._gauges.items()}
        signs.add_paces(own := parts["own"], measures[self._own], self._gauges["own"][1].scales[:, era])
        # A series that is not being measured shows nothing.
        if np.count_nonzero(sighted := warm & fed) < sighted.size:
            for name, (part, _) in self._gauges.items():
                parts[name][~sighted[part]] = 0
        joined = np.zeros((*own.shape[:2], signs.SIGNS), np.float32)
        joined[..., :_PATH_AT] = own
        if "path" in parts:
            slots = joined[..., _PATH_AT:_CONTEXT_AT].reshape(*own.shape[:2], -1, signs.PATH_SIGNS)
            slots[self._path_places] = parts["path"]
        if "context" in parts:
            strongest = np.maximum.reduceat(parts["context"], self._context_starts)
            joined[self._with_context, :, _CONTEXT_AT : -signs.PEER_SIGNS] = strongest
        joined[..., -signs.PEER_SIGNS :] = groups.reduce(np.maximum, own[..., : signs.PEER_SIGNS])
        return Inputs(signs.squash(joined), warm[self._own], fed[self._own])

    def _set_gauges(self, norms: Array) -> None:
        self._gauged, self._known = norms, ~np.isnan(norms[..., 0])
        own, path, context = (Norms.of(norms[part]) for part in (self._own, self._path, self._context))
        self._gauges = {"own": (self._own, signs.objective_gauge(own, self._breach_steps))}
        if len(path.usual):
            self._gauges["path"] = self._path, signs.path_gauge(path, self._units)
        if len(context.usual):
            self._gauges["context"] = self._context, signs.context_gauge(context)


def positions(names: Iterable[object], among: Sequence[object]) -> Array:
    index = {name: position for position, name in enumerate(among)}
    return np.array([index[name] for name in names], int)


def in_common(ours: Sequence[object], theirs: Sequence[object]) -> tuple[Array, Array]:
    """Where the things that both have stand in each."""
    shared = list(set(ours) & set(theirs))
    return positions(shared, ours), positions(shared, theirs)


def _sign(watch: Watch) -> int:
    return -1 if watch.objective.comparison.startswith(">") else 1

"""Follows each intent's alerts and violations, and joins them into episodes."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mild_runtime.intents.objective import Objective

QUIET_STEPS = 5
MODEL, LIMIT, ROUTINE = "model", "limit", "routine"
"""Tracks: the alerts in use, an alert on every value past the limit, and those held back as routine."""


@dataclass(slots=True)
class Episode:
    """A spell in which an intent alerted or was violated. Times are seconds."""

    track: str
    intent: str
    start: float
    end: float
    breach: float | None = None
    """When the run of breaches began that became a violation."""
    lead: float | None = None
    """From the first alert to the breach, if the alert came first."""
    margin: float | None = None
    """The closest that the KPI came to its limit."""
    incident: int | None = None
    link: str | None = None
    remediated: bool = False
    maintenance: bool = False
    closed: bool = False


class Measured(NamedTuple):
    """What one step showed, whatever any model made of it."""

    time: float
    breaches: Mapping[str, int]
    """Steps in a row past the limit, for the intents that are."""
    violated: Collection[str]
    margin: Callable[[str], float]


def margin_of(objective: Objective | None, value: float | None) -> float:
    """How far the value is from breaking the objective; NaN if it is missing."""
    if objective is None:
        return math.inf
    if value is None or math.isnan(value):
        return math.nan
    return abs(value - objective.limit) if objective.holds(value) else 0.0


class Ledger:
    """The episodes of one track. A step costs nothing for an intent that is quiet."""

    def __init__(self, track: str, step: float, still_open: Iterable[Episode] = ()) -> None:
        self.open = {each.intent: each for each in still_open if each.track == track}
        self._track, self._step = track, step

    def advance(self, measured: Measured, alerting: Collection[str]) -> list[Episode]:
        """Gives the episodes that have closed."""
        now, breaches, violated, margin = measured
        for name, episode in self.open.items():
            # A failure is still the same one after a gap in the data, or a restart.
            if episode.breach is not None and (name in breaches or math.isnan(margin(name))):
                episode.end = now
        closed = [each for each in self.open.values() if now - each.end > (QUIET_STEPS + 0.5) * self._step]
        for each in closed:
            self.open.pop(each.intent).closed = True
        for name in {*alerting, *violated, *(self.open.keys() & breaches.keys())}:
            episode = self.open.get(name) or self.open.setdefault(name, Episode(self._track, name, now, now))
            episode.end = now
            if (left := margin(name)) < (math.inf if episode.margin is None else episode.margin):
                episode.margin = left
            if name in violated and episode.breach is None:
                episode.breach = now - (breaches[name] - 1) * self._step
                if episode.breach - episode.start > self._step / 2:
                    episode.lead = episode.breach - episode.start
        return closed

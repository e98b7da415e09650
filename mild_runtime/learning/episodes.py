"""Follows each intent's alerts and violations, and joins them into episodes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

QUIET_STEPS = 5
MODEL, LIMIT = "model", "limit"
"""Two tracks: the forecast in use, and an alert on every value past the limit. A shadow has its own."""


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
    incident: int | None = None
    link: str | None = None
    remediated: bool = False
    maintenance: bool = False
    closed: bool = False


class Ledger:
    """The episodes of one track. A step costs nothing for an intent that is quiet."""

    def __init__(self, track: str, step: float, still_open: Iterable[Episode] = ()) -> None:
        self.open = {each.intent: each for each in still_open if each.track == track}
        self._track, self._step = track, step

    def advance(
        self, now: float, alerting: Collection[str], breaches: Mapping[str, int], violated: Collection[str]
    ) -> list[Episode]:
        """`breaches` counts the steps in a row past the limit. Gives the episodes that have closed."""
        closed = [each for each in self.open.values() if now - each.end > (QUIET_STEPS + 0.5) * self._step]
        for each in closed:
            self.open.pop(each.intent).closed = True
        for name in {*alerting, *violated, *(self.open.keys() & breaches.keys())}:
            episode = self.open.get(name) or self.open.setdefault(name, Episode(self._track, name, now, now))
            episode.end = now
            if name in violated and episode.breach is None:
                episode.breach = now - (breaches[name] - 1) * self._step
                if episode.breach - episode.start > self._step / 2:
                    episode.lead = episode.breach - episode.start
        return closed

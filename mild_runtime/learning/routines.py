"""Holds back an alert that has come at this time of day before and meant nothing, as a backup's does."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from statistics import median

from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.learning.journal import Journal, Judged
from mild_runtime.learning.verdicts import Word

LOG = logging.getLogger(__name__)

_DAY_S = 86_400
_DAYS_RECALLED = 14
_LEEWAY_S = 3600
"""Jobs start late, and clocks change for the summer."""
_DAYS_NEEDED = 2
_MARGIN_KEPT = 2 / 3
"""Of the distance that the KPI kept from its limit on those days."""


class Routines:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._precedents: dict[str, list[Judged]] = {}
        """For each intent that alerts now; none once its alert has been let through."""
        self.held: set[str] = set()

    def review(self, now: float, alerting: Collection[str], margin: Callable[[str], float]) -> set[str]:
        """Call once a step. Gives the intents whose alerts are held back."""
        before = self._precedents
        found = self._recall(now, [name for name in alerting if name not in before]) | before
        self.held = {name for name in alerting if _is_routine(found.get(name, []), now, margin(name))}
        self._precedents = {name: found[name] if name in self.held else [] for name in alerting}
        return self.held

    def _recall(self, now: float, intents: list[str]) -> dict[str, list[Judged]]:
        found = defaultdict(list)
        try:
            past = (
                self._journal.episodes(intents, now - _DAYS_RECALLED * _DAY_S - _LEEWAY_S) if intents else []
            )
        except SQLAlchemyError as error:
            LOG.warning("cannot read earlier alerts, so none is held back: %s", getattr(error, "orig", error))
            past = []
        for each in past:
            found[each.episode.intent].append(each)
        return found


def _is_routine(past: list[Judged], now: float, margin: float) -> bool:
    days, margins = set(), []
    for episode, verdict in past:
        ago = (now - episode.start + _LEEWAY_S) // _DAY_S
        if not ago or now - ago * _DAY_S > episode.end + _LEEWAY_S or episode.maintenance:
            continue
        dismissed = verdict == Word.DISMISSED
        if not dismissed and (verdict or episode.remediated or episode.breach is not None):
            return False
        days |= {ago, -ago} if dismissed else {ago}  # An operator's word counts for a day more.
        margins += [] if episode.margin is None else [episode.margin]
    return len(days) >= _DAYS_NEEDED and bool(margins) and margin >= _MARGIN_KEPT * median(margins)

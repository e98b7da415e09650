"""The site's episodes: followed each step, stored in batches, and counted in SQL."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import NamedTuple

import sqlalchemy as sa

from mild_runtime.incidents.incident import CauseKind, Incident
from mild_runtime.learning.episodes import LIMIT, MODEL, ROUTINE, Episode, Ledger, Measured
from mild_runtime.learning.scorecard import Tally
from mild_runtime.remediation.remediation import IN_FORCE, Remediation
from mild_runtime.store.database import Store

_MAX_UNSAVED = 100_000


class Judged(NamedTuple):
    episode: Episode
    verdict: str | None


class Journal:
    def __init__(self, store: Store, step: float) -> None:
        self._store, self._step = store, step
        self._table, self._verdicts = store.tables["episodes"], store.tables["verdicts"]
        still_open = [each.episode for each in self._load(~self._table.c.closed)]
        tracks = {each.track for each in still_open}
        self._ledgers = {track: Ledger(track, step, still_open) for track in tracks}
        self._closed: list[Episode] = []

    @property
    def open(self) -> Iterator[Episode]:
        return (each for ledger in self._ledgers.values() for each in ledger.open.values())

    def observe(self, measured: Measured, alerts: Mapping[str, Collection[str]]) -> None:
        """`alerts` holds the alerting intents of each track. A track that is left out ends."""
        alerts = {LIMIT: measured.breaches, **alerts}
        for track in alerts.keys() - self._ledgers.keys():
            self._ledgers[track] = Ledger(track, self._step)
        for track, ledger in list(self._ledgers.items()):
            if track in alerts:
                self._closed += ledger.advance(measured, alerts[track])
                continue
            for episode in self._ledgers.pop(track).open.values():
                episode.closed = True
                self._closed.append(episode)
        del self._closed[:-_MAX_UNSAVED]

    def annotate(
        self, maintenance: bool, incidents: Iterable[Incident], remediations: Iterable[Remediation]
    ) -> None:
        """Adds to the open episodes what was known and done about them."""
        homes = {name: incident for incident in incidents for name in incident.troubled}
        in_force = [each for each in remediations if each.state in IN_FORCE]
        approved = {n: at.timestamp() for each in in_force if (at := each.approved_at) for n in each.intents}
        answered = {each.incident_id for each in in_force}
        for episode in self.open:
            episode.maintenance |= maintenance
            episode.remediated |= approved.get(episode.intent, 0) >= episode.start
            if incident := homes.get(episode.intent):
                episode.incident = incident.id
                episode.link = incident.cause.name if incident.cause.kind is CauseKind.LINK else None
                episode.remediated |= incident.id in answered

    def flush(self) -> None:
        if episodes := [*self._closed, *self.open]:
            with self._store.writing() as connection:
                connection.execute(self._table.delete().where(~self._table.c.closed))
                connection.execute(self._table.insert(), list(map(asdict, episodes)))
            self._closed.clear()

    def prune(self, before: float) -> None:
        with self._store.writing() as connection:
            connection.execute(self._table.delete().where(self._table.c.start < before, self._table.c.closed))

    def episodes(self, intents: Collection[str], since: float) -> list[Judged]:
        """Those of the model in use, held back or not, as of the last flush."""
        own = self._table.c
        return self._load(own.track.in_((MODEL, ROUTINE)), own.intent.in_(intents), own.start >= since)

    def tally(
        self, tracks: Collection[str], since: float, until: float, intents: Collection[str] | None = None
    ) -> list[Tally]:
        """An alert that is still on, with no breach so far, is neither right nor wrong yet."""
        self.flush()
        own, verdicts = self._table.c, self._verdicts
        breached, warned = own.breach.is_not(None), own.lead.is_not(None)
        alike = own.track, own.intent, breached, warned, own.remediated, own.maintenance, verdicts.c.verdict
        query = (
            sa.select(*alike, sa.func.count(), sa.func.sum(own.lead))
            .outerjoin_from(self._table, verdicts, own.incident == verdicts.c.id)
            .where(own.track.in_(tracks), own.start.between(since, until), own.closed | breached)
            .where(sa.true() if intents is None else own.intent.in_(intents))
            .group_by(*alike)
        )
        with self._store.engine.connect() as connection:
            return [Tally(*row) for row in connection.execute(query)]

    def _load(self, *conditions: sa.ColumnElement[bool]) -> list[Judged]:
        query = sa.select(self._verdicts.c.verdict, self._table).outerjoin_from(
            self._table, self._verdicts, self._table.c.incident == self._verdicts.c.id
        )
        with self._store.engine.connect() as connection:
            rows = connection.execute(query.where(*conditions))
            return [Judged(Episode(*fields), verdict) for verdict, *fields in rows]

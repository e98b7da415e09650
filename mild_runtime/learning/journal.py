"""The site's episodes: followed each step, stored in batches, and counted in SQL."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict

import sqlalchemy as sa

from mild_runtime.incidents.incident import CauseKind, Incident
from mild_runtime.intents.compliance import State
from mild_runtime.learning.episodes import LIMIT, MODEL, Episode, Ledger
from mild_runtime.learning.scorecard import Tally
from mild_runtime.remediation.remediation import IN_FORCE, Remediation
from mild_runtime.situation import Situation
from mild_runtime.store.database import Store

_MAX_UNSAVED = 100_000


class Journal:
    def __init__(self, store: Store, step: float) -> None:
        self._store, self._step = store, step
        self._table = store.tables["episodes"]
        still_open = self._load(~self._table.c.closed)
        tracks = {MODEL, LIMIT, *(each.track for each in still_open)}
        self._ledgers = {track: Ledger(track, step, still_open) for track in tracks}
        self._closed: list[Episode] = []

    def observe(
        self,
        situation: Situation,
        shadows: Mapping[str, Collection[str]],
        incidents: Iterable[Incident],
        remediations: Iterable[Remediation],
    ) -> None:
        """`shadows` holds the alerting intents of each further track. A track that is left out ends."""
        compliance = situation.compliance
        breaches = {name: each.breaches for name, each in compliance.items() if each.breaches}
        violated = {name for name in breaches if compliance[name].state is State.VIOLATED}
        alerts = {MODEL: [name for name, each in compliance.items() if each.alert], LIMIT: breaches, **shadows}
        for track in shadows.keys() - self._ledgers.keys():
            self._ledgers[track] = Ledger(track, self._step)
        homes = {name: incident for incident in incidents for name in incident.troubled}
        in_force = [each for each in remediations if each.state in IN_FORCE]
        approved = {name: at.timestamp() for each in in_force if (at := each.approved_at) for name in each.intents}
        answered = {each.incident_id for each in in_force}
        for track, ledger in self._ledgers.items():
            seen = (alerts[track], breaches, violated) if track in alerts else ((), {}, ())
            self._closed += ledger.advance(situation.sample.time, *seen)
            for name, episode in ledger.open.items():
                episode.maintenance |= any(situation.network.drained)
                if incident := homes.get(name):
                    episode.incident = incident.id
                    episode.link = incident.cause.name if incident.cause.kind is CauseKind.LINK else None
                episode.remediated |= approved.get(name, 0) >= episode.start or (
                    incident is not None and incident.id in answered
                )
        del self._closed[:-_MAX_UNSAVED]

    def flush(self) -> None:
        episodes = [*self._closed, *(each for ledger in self._ledgers.values() for each in ledger.open.values())]
        if episodes:
            with self._store.engine.begin() as connection:
                connection.execute(self._table.delete().where(~self._table.c.closed))
                connection.execute(self._table.insert(), list(map(asdict, episodes)))
            self._closed.clear()

    def prune(self, before: float) -> None:
        with self._store.engine.begin() as connection:
            connection.execute(self._table.delete().where(self._table.c.start < before, self._table.c.closed))

    def episodes(self, intents: Collection[str]) -> list[Episode]:
        """Those of the model in use, open ones too."""
        self.flush()
        return self._load(self._table.c.track == MODEL, self._table.c.intent.in_(intents))

    def tally(
        self, tracks: Collection[str], since: float, until: float, intents: Collection[str] | None = None
    ) -> list[Tally]:
        """An alert that is still on, with no breach so far, is neither right nor wrong yet."""
        self.flush()
        own, verdicts = self._table.c, self._store.tables["verdicts"]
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

    def _load(self, *conditions: sa.ColumnElement[bool]) -> list[Episode]:
        with self._store.engine.connect() as connection:
            return [Episode(**row) for row in connection.execute(self._table.select().where(*conditions)).mappings()]

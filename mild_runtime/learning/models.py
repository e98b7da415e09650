"""The models that this site has trained. They are kept in the store, so a standby has them too."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import MANIFEST_FILE, MODEL_FILE, Bundle, load_bundle
from mild_runtime.forecast.features import Array
from mild_runtime.intents.config import Config
from mild_runtime.learning.job import Goal, goals_of
from mild_runtime.learning.scorecard import Comparison
from mild_runtime.records import Record
from mild_runtime.store.database import NotFound, Store, put

LOG = logging.getLogger(__name__)

KEPT_MODELS = 50


class ModelState(StrEnum):
    TRAINING = "training"
    FAILED = "failed"
    SHADOW = "shadow"
    ACTIVE = "active"
    REJECTED = "rejected"
    RETIRED = "retired"


class SiteModel(Record):
    id: int
    state: ModelState = ModelState.TRAINING
    reason: str | None = None
    """Why it is in this state."""
    requested_by: str
    created_at: datetime
    shadow_since: datetime | None = None
    promoted_at: datetime | None = None
    intents: list[str] = []
    goals: dict[str, Goal] = {}
    """What it learned for each intent. One whose objective has changed is left to the general model."""
    failures: int | None = None
    """How many it learned from."""
    comparison: Comparison | None = None
    replaced: int | None = None
    """The model that a rollback puts back; none means the configured or the general one."""
    configured: str | None = None
    """The checksum of the configuration's `model` at promotion. Naming another there ends this one."""

    def becomes(self, state: ModelState, reason: str) -> Self:
        return self.but(state=state, reason=reason)

    @property
    def track(self) -> str:
        return f"shadow {self.id}"


class Models:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, store.tables["models"]
        self.bundle = lru_cache(maxsize=3)(self._load)
        with store.engine.connect() as connection:
            bodies = connection.scalars(sa.select(self._table.c.body).order_by(self._table.c.id))
            self.all = {model.id: model for model in map(SiteModel.model_validate_json, bodies)}

    def __getitem__(self, number: int) -> SiteModel:
        if number not in self.all:
            raise NotFound(f"there is no model {number}")
        return self.all[number]

    def that_is(self, state: ModelState) -> SiteModel | None:
        return next((model for model in self.all.values() if model.state is state), None)

    def save(self, now: float, actor: str, *models: SiteModel, bundle: Bundle | None = None) -> None:
        """All with their audit entries, or none. `bundle` belongs to the first."""
        table, after = self._table, self.all | {model.id: model for model in models}
        live = [m for m in after.values() if m.state in (ModelState.ACTIVE, ModelState.SHADOW)]
        needed = {number for model in live for number in (model.id, model.replaced)}
        old = [number for number in list(after)[:-KEPT_MODELS] if number not in needed]
        changed = [m for m in models if m.id not in self.all or self.all[m.id].state is not m.state]
        with self._store.writing() as connection:
            for model in models:
                put(connection, table, {"id": model.id, "body": model.model_dump_json()})
            for model in changed:
                self._store.log(connection, now, actor, f"model {model.id}", model.state, model.reason)
            if bundle:
                files = {"manifest": bundle.manifest.model_dump_json().encode(), "graph": bundle.graph}
                connection.execute(table.update().where(table.c.id == models[0].id), files)
            connection.execute(table.delete().where(table.c.id.in_(old)))
        self.all = {number: model for number, model in after.items() if number not in old}
        for model in changed:
            LOG.info("model %s is %s%s", model.id, model.state, f": {model.reason}" if model.reason else "")

    def _load(self, number: int) -> Bundle | None:
        with self._store.engine.connect() as connection:
            row = connection.execute(self._table.select().where(self._table.c.id == number)).one()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, MANIFEST_FILE).write_bytes(row.manifest)
            Path(folder, MODEL_FILE).write_bytes(row.graph)
            try:
                return load_bundle(Path(folder))
            except InputError as error:
                LOG.error("model %s cannot be loaded: %s", number, str(error).replace(f"{folder}/", ""))
                return None


def still_fitting(bundle: Bundle | None, goals: Mapping[str, Goal], config: Config) -> Bundle | None:
    """The model for those of its intents that still have the objective it learned, if it can still see."""
    if not bundle:
        return None
    manifest, present = bundle.manifest, goals_of(config, bundle.manifest.intents)
    kept = [at for at, name in enumerate(manifest.intents) if present.get(name) == goals[name]]
    lost = set(manifest.kpis).difference(config.columns)
    if not kept or 2 * len(lost) >= len(manifest.kpis) or manifest.step_s != config.step:
        return None
    if len(kept) == len(manifest.intents):
        return bundle

    def score(features: Array) -> tuple[Array, Array]:
        risk, gate = bundle.score(features)
        return risk[:, kept], gate[:, kept]

    intents = [manifest.intents[at] for at in kept]
    return replace(bundle, manifest=manifest.model_copy(update={"intents": intents}), score=score)

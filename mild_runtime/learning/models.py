"""The models that this site has trained. They are kept in the store, so a standby has them too."""

import tempfile
from datetime import datetime
from enum import StrEnum
from pathlib import Path

import sqlalchemy as sa

from mild_runtime.forecast.bundle import MANIFEST_FILE, MODEL_FILE, Bundle, load_bundle
from mild_runtime.learning.scorecard import Comparison
from mild_runtime.records import Record
from mild_runtime.store.database import NotFound, Store

KEPT_MODELS = 50
_FILES = {"manifest": MANIFEST_FILE, "graph": MODEL_FILE}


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
    objectives: dict[str, str] = {}
    """The intents that it forecasts, with the objectives that it learned."""
    intents: list[str] = []
    failures: int | None = None
    """How many it learned from."""
    comparison: Comparison | None = None
    replaced: int | None = None
    """The model that a rollback puts back; none means the configured or the general one."""
    configured: str | None = None
    """The checksum of the configuration's `model` at promotion. Naming another there ends this one."""

    @property
    def track(self) -> str:
        return f"shadow {self.id}"


class Models:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, store.tables["models"]
        with store.engine.connect() as connection:
            bodies = connection.scalars(sa.select(self._table.c.body).order_by(self._table.c.id))
            self.all = {model.id: model for model in map(SiteModel.model_validate_json, bodies)}

    def __getitem__(self, number: int) -> SiteModel:
        if number not in self.all:
            raise NotFound(f"there is no model {number}")
        return self.all[number]

    def that_is(self, state: ModelState) -> SiteModel | None:
        return next((model for model in self.all.values() if model.state is state), None)

    def save(self, now: float, actor: str, *models: SiteModel, folder: Path | None = None) -> None:
        """All with their audit entries, or none. `folder` holds the bundle of the first."""
        table, after = self._table, self.all | {model.id: model for model in models}
        needed = {n for m in after.values() if m.state is ModelState.ACTIVE for n in (m.id, m.replaced)}
        old = [number for number in list(after)[:-KEPT_MODELS] if number not in needed]
        with self._store.engine.begin() as connection:
            for model in models:
                change = table.update().where(table.c.id == model.id) if model.id in self.all else table.insert()
                connection.execute(change.values(id=model.id, body=model.model_dump_json()))
                entry = {"time": now, "actor": actor, "subject": f"model {model.id}", "note": model.reason}
                connection.execute(self._store.tables["audit"].insert(), entry | {"event": model.state.value})
            if folder:
                files = {name: (folder / file).read_bytes() for name, file in _FILES.items()}
                connection.execute(table.update().where(table.c.id == models[0].id), files)
            connection.execute(table.delete().where(table.c.id.in_(old)))
        self.all = {number: model for number, model in after.items() if number not in old}

    def bundle(self, number: int) -> Bundle:
        with self._store.engine.connect() as connection:
            row = connection.execute(self._table.select().where(self._table.c.id == number)).mappings().one()
        with tempfile.TemporaryDirectory() as folder:
            for name, file in _FILES.items():
                Path(folder, file).write_bytes(row[name])
            return load_bundle(Path(folder))

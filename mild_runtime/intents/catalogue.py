"""The file's intents and the API's, merged into the configuration that runs."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import ValidationError

from mild_runtime.errors import InputError
from mild_runtime.intents.config import MAX_INTENTS, Config, Intent
from mild_runtime.intents.settings import Settings
from mild_runtime.intents.spec import Spec
from mild_runtime.records import Record, moment
from mild_runtime.remediation.desk import CONTROLLER, Refused
from mild_runtime.store.database import NotFound, Store
from mild_runtime.yaml_files import Misplaced, Place, explain

LOG = logging.getLogger(__name__)

Source = Literal["file", "api"]


class AdminState(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"
    INVALID = "invalid"


class Admin(Record):
    """What operators have made of an intent, whatever its compliance."""

    state: AdminState
    reason: str
    since: datetime


class Entry(Record):
    source: Source
    intent: Intent
    admin: Admin


class _Stored(Record):
    specs: dict[str, Spec] = {}
    admin: dict[str, Admin] = {}


class Catalogue:
    def __init__(self, store: Store, declared: Config, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._state = _Stored.model_validate_json(store.fact("intents") or "{}")
        self._added = {name: _parse(spec) for name, spec in self._state.specs.items()}
        self.entries: dict[str, Entry] = {}
        """By name. Replaced at each change, never edited."""
        self.declare(declared)

    def declare(self, config: Config) -> None:
        """Takes the file as it now is. It takes over an API intent of the same name."""
        for name in self._added.keys() & config.intents.keys():
            self._forget(name, CONTROLLER, "moved to the file")
        self.declared, self.declared_at = config, moment(self._now())
        self.reload_error: str | None = None
        self._invalid: dict[str, Admin] = {}
        self._index()

    def merged(self, settings: Settings) -> Settings:
        """A suspended intent keeps its traffic, so that models keep their inputs and plans still spare it."""
        intents, suspended = {}, set()
        for name in [*self.declared.intents, *self._added]:
            entry = self.entries[name]
            if entry.admin.state is AdminState.ACTIVE:
                intents[name] = entry.intent
            elif entry.admin.state is AdminState.SUSPENDED:
                intents[name] = entry.intent.model_copy(update={"objective": None, "cap": None})
                suspended.add(name)
        config = settings.config.model_copy(update={"intents": intents})
        return replace(settings, config=config, suspended=frozenset(suspended))

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise NotFound(f"there is no intent {name!r}")
        return self.entries[name]

    def spec(self, name: str) -> Spec:
        return self._state.specs.get(name) or Spec.of(self.entry(name).intent)

    def checked(self, name: str, spec: Spec) -> Intent:
        """Raises whatever `put` would."""
        self._refuse_if_declared(name)
        if not (name.isprintable() and 0 < len(name) <= 200 and name == name.strip(" .") and "/" not in name):
            raise InputError(
                "name: 1 to 200 printable characters, with no slash, and no space or dot at either end"
            )
        if name not in self.entries and len(self.entries) >= MAX_INTENTS:
            raise Refused(f"there are already {MAX_INTENTS:,} intents")
        intent = _parse(spec)
        valid = {other: each for other, each in self._added.items() if other not in self._invalid}
        if fault := _fault(name, self._config_with(valid | {name: intent})):
            raise InputError(fault)
        return intent

    def put(self, name: str, spec: Spec, actor: str) -> None:
        intent, spec = self.checked(name, spec), Spec.model_validate(spec.written())
        if spec == self._state.specs.get(name):
            return
        event, admin = "changed", self._state.admin
        if name not in self._added:
            event, admin = "created", admin | {name: self._admin(AdminState.ACTIVE, f"created by {actor}")}
        state = _Stored(specs=self._state.specs | {name: spec}, admin=admin)
        self._save(state, name, actor, event, json.dumps(spec.written()))
        self._added[name] = intent
        self._index()

    def delete(self, name: str, actor: str) -> None:
        self.entry(name)
        self._refuse_if_declared(name)
        if dependants := [other for other, each in self._added.items() if name in each.depends_on]:
            raise Refused(f"intent {name!r} cannot be deleted while {dependants[0]!r} depends on it")
        self._forget(name, actor, "deleted")
        self._index()

    def set_suspended(self, name: str, suspended: bool, actor: str, reason: str = "") -> None:
        state, event = (AdminState.SUSPENDED, "suspended") if suspended else (AdminState.ACTIVE, "resumed")
        present = self.entry(name).admin
        if present.state is AdminState.INVALID:
            raise Refused(f"intent {name!r} is invalid, and has to be changed first: {present.reason}")
        if present.state is not state:
            admin = self._admin(state, f"{event} by {actor}{reason and ': '}{reason}")
            stored = self._state.but(admin=self._state.admin | {name: admin})
            self._save(stored, name, actor, event, reason or None)
            self._index()

    def _refuse_if_declared(self, name: str) -> None:
        if name in self.declared.intents:
            raise Refused(
                f"intent {name!r} is in the configuration file; edit that and reload, or suspend it"
            )

    def _admin(self, state: AdminState, reason: str) -> Admin:
        return Admin(state=state, reason=reason, since=moment(self._now()))

    def _config_with(self, added: dict[str, Intent]) -> Config:
        return self.declared.model_copy(update={"intents": self.declared.intents | added})

    def _forget(self, name: str, actor: str, event: str) -> None:
        """Its definition stays in the audit."""
        specs, admin = dict(self._state.specs), dict(self._state.admin)
        if admin[name].state is AdminState.ACTIVE or event == "deleted":
            del admin[name]
        definition = json.dumps(specs.pop(name).written())
        self._save(_Stored(specs=specs, admin=admin), name, actor, event, definition)
        del self._added[name]

    def _save(self, state: _Stored, name: str, actor: str, event: str, note: str | None) -> None:
        fact = ("intents", state.model_dump_json(by_alias=True, exclude_none=True))
        self._store.note(self._now(), actor, f"intent {name}", event, note, fact)
        self._state = state

    def _index(self) -> None:
        self._set_aside_invalid()
        in_file = Admin(state=AdminState.ACTIVE, reason="declared in the file", since=self.declared_at)
        self.entries = {
            name: Entry(
                source="api" if name in self._added else "file",
                intent=intent,
                admin=self._invalid.get(name) or self._state.admin.get(name, in_file),
            )
            for name, intent in sorted((self.declared.intents | self._added).items())
        }

    def _set_aside_invalid(self) -> None:
        """The file may have lost a KPI or an intent that an API intent names, and so on down the chain."""
        config, before = self._config_with(self._added), self._invalid
        self._invalid = {}
        while faults := {
            name: fault for name in self._added if name in config.intents and (fault := _fault(name, config))
        }:
            for name, fault in faults.items():
                del config.intents[name]
                self._invalid[name] = before.get(name) or self._admin(AdminState.INVALID, fault)
                if name not in before:
                    LOG.warning("intent %s, made over the API, is not assured: %s", name, fault)


def _parse(spec: Spec) -> Intent:
    try:
        return Intent.model_validate(spec.written())
    except ValidationError as error:
        raise InputError("; ".join(_placed(*explain(detail)) for detail in error.errors())) from None


def _fault(name: str, config: Config) -> str | None:
    if name in config.limitable:
        return f"name: {name!r} is already the name of limitable traffic"
    try:
        config.check_intent(name, config.intents[name])
    except Misplaced as fault:
        return _placed(fault.place[2:], str(fault))
    return None


def _placed(place: Place, cause: str) -> str:
    return f"{'.'.join(map(str, place)) or 'the intent'}: {cause}"

"""Silences, with Alertmanager's fields. They mute notifications and change nothing else."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any, Literal, Self
from uuid import uuid4

import re2
from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from mild_runtime.errors import InputError
from mild_runtime.incidents.incident import Incident
from mild_runtime.records import Record, moment
from mild_runtime.remediation.desk import Refused
from mild_runtime.store.database import NotFound, Store

MAX_SILENCES = 1000
KEPT_S = 5 * 86400
"""How long an expired silence stays listed."""
CAMEL_CASE = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")

_REMEMBERED = 50_000
_RE2_OPTIONS = re2.Options()
_RE2_OPTIONS.log_errors = False
_RE2_OPTIONS.max_mem = 1 << 17


class SilenceState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    EXPIRED = "expired"


class Matcher(Record):
    model_config = CAMEL_CASE

    name: Literal["intent", "kind", "cause", "cause_kind", "incident"]
    value: str = Field(max_length=1000)
    is_regex: bool = False
    """In RE2's syntax, anchored at both ends."""
    is_equal: bool = True

    @cached_property
    def _pattern(self) -> Any:
        return re2.compile(self.value, _RE2_OPTIONS)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        try:
            self.fits({})
        except re2.error as error:
            why = error.args[0].decode(errors="replace")
            raise ValueError(f"not a regular expression in RE2's syntax: {why}") from None
        return self

    def fits(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.name, "")
        found = self._pattern.fullmatch(value) is not None if self.is_regex else value == self.value
        return found == self.is_equal

    @property
    def names_violations(self) -> bool:
        return self.name == "kind" and self.is_equal and "violation" in self.value.strip("()").split("|")

    def __str__(self) -> str:
        sign = {(False, True): "=", (False, False): "!=", (True, True): "=~", (True, False): "!~"}
        return f"{self.name}{sign[self.is_regex, self.is_equal]}{self.value!r}"


class Silence(Record):
    model_config = CAMEL_CASE

    id: str
    matchers: list[Matcher]
    starts_at: datetime
    ends_at: datetime
    updated_at: datetime
    created_by: str
    comment: str

    def state(self, now: float) -> SilenceState:
        time = round(now, 3)
        if time >= self.ends_at.timestamp():
            return SilenceState.EXPIRED
        return SilenceState.ACTIVE if time >= self.starts_at.timestamp() else SilenceState.PENDING

    def fits(self, labels: Mapping[str, str]) -> bool:
        """A violation has to be named outright, so that muting a forecast never hides one."""
        if labels.get("kind") == "violation" and not any(each.names_violations for each in self.matchers):
            return False
        return all(matcher.fits(labels) for matcher in self.matchers)


class _Stored(Record):
    silences: list[Silence] = []


class Stretch:
    """A time in which no silence changes, starts, ends or is forgotten, so that answers can be kept."""

    def __init__(self, silences: list[Silence], now: float) -> None:
        edges = [time.timestamp() for each in silences for time in (each.starts_at, each.ends_at)]
        edges += [each.ends_at.timestamp() + KEPT_S for each in silences]
        self.active = [each for each in silences if each.state(now) is SilenceState.ACTIVE]
        self.since, self.until = now, min((edge for edge in edges if edge > now), default=math.inf)
        self.mutes = lru_cache(_REMEMBERED)(self._mutes)
        self._by_intent: dict[str | None, list[Silence]] = defaultdict(list)
        for silence in self.active:
            exact = (each for each in silence.matchers if each.is_equal and not each.is_regex)
            self._by_intent[next((each.value for each in exact if each.name == "intent"), None)].append(
                silence
            )

    def _mutes(self, **labels: str) -> list[str]:
        candidates = self._by_intent.get(labels.get("intent", ""), []) + self._by_intent[None]
        return [each.id for each in candidates if each.fits(labels)]


class Silences:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._silences = _Stored.model_validate_json(store.fact("silences") or "{}").silences
        self._stretch: Stretch | None = None

    def listed(self, now: float, state: SilenceState | None = None) -> list[Silence]:
        """Newest first."""
        kept = (each for each in self._silences if each.ends_at.timestamp() > now - KEPT_S)
        return [each for each in kept if state in (None, each.state(now))]

    def get(self, id: str, now: float) -> Silence:
        for silence in self.listed(now):
            if silence.id == id:
                return silence
        raise NotFound(f"there is no silence {id!r}")

    def mutes(self, labels: Mapping[str, str], now: float) -> list[str]:
        """The ids of the active silences that fit."""
        return self.stretch(now).mutes(**labels)

    def stretch(self, now: float) -> Stretch:
        now = round(now, 3)
        if not (self._stretch and self._stretch.since <= now < self._stretch.until):
            self._stretch = Stretch(self._silences, now)
        return self._stretch

    def of_incident(self, incident: Incident, now: float) -> list[str]:
        """An incident is muted only if each of its troubled intents is."""
        labels = {
            "kind": "violation" if incident.violated_at else "forecast",
            "cause": incident.cause.name or "",
            "cause_kind": str(incident.cause.kind),
            "incident": str(incident.id),
        }
        ids: set[str] = set()
        for intent in incident.troubled or [""]:
            if not (muting := self.mutes(labels | {"intent": intent}, now)):
                return []
            ids.update(muting)
        return sorted(ids)

    def put(
        self,
        id: str | None,
        matchers: list[Matcher],
        starts_at: datetime | None,
        ends_at: datetime,
        comment: str,
        actor: str,
        now: float,
    ) -> Silence:
        """A new silence, or with an id a change to one."""
        before = self.get(id, now) if id else None
        if before and before.state(now) is SilenceState.EXPIRED:
            raise Refused(f"silence {id} has expired; make a new one")
        if not before and sum(each.ends_at > moment(now) for each in self._silences) >= MAX_SILENCES:
            raise Refused(f"there are already {MAX_SILENCES} silences")
        if all(matcher.fits({}) for matcher in matchers):
            raise InputError("matchers: at least one must not match the empty text")
        # The past cannot be silenced.
        earliest = min(before.starts_at, moment(now)) if before else moment(now)
        starts_at = max(starts_at or (before.starts_at if before else earliest), earliest)
        if ends_at <= max(starts_at, moment(now)):
            raise InputError("endsAt must be in the future, and after startsAt")
        silence = Silence(
            id=id or str(uuid4()),
            matchers=matchers,
            starts_at=starts_at,
            ends_at=ends_at,
            updated_at=moment(now),
            created_by=before.created_by if before else actor,
            comment=comment,
        )
        self._save(silence, "changed" if before else "created", actor, now)
        return silence

    def expire(self, id: str, actor: str, now: float) -> None:
        silence, time = self.get(id, now), moment(now)
        if silence.state(now) is not SilenceState.EXPIRED:
            ended = silence.but(starts_at=min(silence.starts_at, time), ends_at=time, updated_at=time)
            self._save(ended, "expired", actor, now)

    def _save(self, silence: Silence, event: str, actor: str, now: float) -> None:
        silences = [silence, *(each for each in self.listed(now) if each.id != silence.id)]
        surplus = set(
            [each.id for each in silences if each.state(now) is SilenceState.EXPIRED][MAX_SILENCES:]
        )
        silences = [each for each in silences if each.id not in surplus]
        note = f"{', '.join(map(str, silence.matchers))} until {silence.ends_at:%F %T %Z}"
        fact = ("silences", _Stored(silences=silences).model_dump_json())
        self._store.note(now, actor, f"silence {silence.id}", event, note, fact)
        self._silences, self._stretch = silences, None

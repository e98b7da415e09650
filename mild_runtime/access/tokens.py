"""Named tokens. Only a secret's digest is kept."""

import secrets
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from hashlib import sha256

from mild_runtime.errors import InputError
from mild_runtime.records import Record, moment
from mild_runtime.remediation.desk import CONTROLLER, Refused
from mild_runtime.store.database import NotFound, Store

MAX_TOKENS = 1000
FIRST_TOKEN = "admin"
"""The name of the one in the state folder's admin.token."""


class Role(StrEnum):
    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"

    def covers(self, needed: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(needed)


class Token(Record):
    name: str
    role: Role
    created_at: datetime | None = None
    created_by: str | None = None
    expires_at: datetime | None = None


class _Stored(Record):
    by_digest: dict[str, Token] = {}
    revoked_first: list[str] = []
    """Digests of admin.token files, which outlive their revocation."""


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return sha256(secret.encode()).hexdigest()


class Tokens:
    def __init__(self, store: Store, first_secret: str) -> None:
        self._store = store
        self._first_digest = _digest(first_secret)
        self._adopt(_Stored.model_validate_json(store.fact("tokens") or "{}"))

    def __iter__(self) -> Iterator[Token]:
        return iter(sorted(self._by_digest.values(), key=lambda token: token.name))

    def identify(self, secret: str, now: float) -> Token | None:
        token = self._by_digest.get(_digest(secret))
        return None if token and token.expires_at and token.expires_at.timestamp() <= now else token

    def issue(
        self, name: str, role: Role, expires_at: datetime | None, actor: str, now: float
    ) -> tuple[Token, str]:
        """With its secret, which cannot be had again."""
        if name.lower() in (FIRST_TOKEN, CONTROLLER, "sighup", *(token.name.lower() for token in self)):
            raise Refused(f"the name {name!r} is taken")
        if expires_at and expires_at.timestamp() <= now:
            raise InputError("expires_at must be in the future")
        if len(self._state.by_digest) >= MAX_TOKENS:
            raise Refused(f"there are already {MAX_TOKENS} tokens")
        secret = f"mild_{secrets.token_urlsafe(32)}"
        token = Token(name=name, role=role, created_at=moment(now), created_by=actor, expires_at=expires_at)
        state = self._state.but(by_digest=self._state.by_digest | {_digest(secret): token})
        self._save(state, token, "created", actor, now)
        return token, secret

    def revoke(self, name: str, actor: str, now: float) -> None:
        token = next((token for token in self if token.name == name), None)
        if token is None:
            raise NotFound(f"there is no token {name!r}")
        if name == FIRST_TOKEN:
            state = self._state.but(revoked_first=[*self._state.revoked_first, self._first_digest])
        else:
            state = self._state.but(by_digest={d: t for d, t in self._state.by_digest.items() if t != token})
        self._save(state, token, "revoked", actor, now)

    def _save(self, state: _Stored, token: Token, event: str, actor: str, now: float) -> None:
        fact = ("tokens", state.model_dump_json())
        self._store.note(now, actor, f"token {token.name}", event, f"role {token.role}", fact)
        self._adopt(state)

    def _adopt(self, state: _Stored) -> None:
        self._state, self._by_digest = state, dict(state.by_digest)
        if self._first_digest not in state.revoked_first:
            self._by_digest[self._first_digest] = Token(name=FIRST_TOKEN, role=Role.ADMIN)

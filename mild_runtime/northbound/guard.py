"""Stands before every request: the token, its role, and the rate."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from apiflask import HTTPError
from flask import Response, current_app, g, request

from mild_runtime.access.rates import PER_SECOND, SHARE_OF_TIME, RateLimit
from mild_runtime.access.tokens import Role, Token, Tokens

View = TypeVar("View", bound=Callable[..., Any])
_READS = ("GET", "HEAD", "OPTIONS")
_UNLIMITED = ("/healthz", "/readyz")


def needs(role: Role) -> Callable[[View], View]:
    """Without this, reading takes a viewer and anything else an admin."""

    def mark(view: View) -> View:
        vars(view)["role"] = role
        return view

    return mark


def role_needed(view: object, method: str) -> Role:
    return getattr(view, "role", Role.VIEWER if method in _READS else Role.ADMIN)


def is_guarded(path: str) -> bool:
    return path.startswith("/api")


def caller() -> Token:
    return g.token


def actor() -> str:
    return caller().name


def offered_secret() -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Guard:
    def __init__(self, tokens: Tokens, now: Callable[[], float]) -> None:
        self._tokens = tokens
        self._now = now
        self._rates = RateLimit()

    def check(self) -> None:
        secret = offered_secret()
        token = self._tokens.identify(secret, self._now()) if secret else None
        # Callers without a token are counted by address, so they cannot use up a token's share.
        account = ("token", token.name) if token else request.remote_addr
        if request.path not in _UNLIMITED and not self._rates.admits(account, time.monotonic()):
            limits = f"{PER_SECOND} requests a second, or {SHARE_OF_TIME:.0%} of the controller's time"
            raise HTTPError(429, f"more than {limits}", headers={"Retry-After": "1"})
        if request.method in _READS and not (token and token.role is Role.ADMIN):
            g.account, g.started_at = account, time.thread_time()
        if not is_guarded(request.path):
            return
        if token is None:
            why = (
                "is unknown, revoked or expired"
                if secret
                else "is missing; send `Authorization: Bearer TOKEN`"
            )
            raise HTTPError(401, f"the token {why}", headers={"WWW-Authenticate": "Bearer"})
        view = current_app.view_functions.get(request.endpoint or "")
        if view and not token.role.covers(needed := role_needed(view, request.method)):
            raise HTTPError(403, f"this takes the role {needed}, and token {token.name!r} has {token.role}")
        g.token = token

    def settle(self, response: Response) -> Response:
        if "account" in g:
            self._rates.charge(g.account, time.thread_time() - g.started_at)
        return response

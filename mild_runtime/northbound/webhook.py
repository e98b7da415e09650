"""Posts incidents and remediations to the configured URL as they change, in order."""

import logging
from collections import deque

import requests

from mild_runtime.incidents.incident import Incident
from mild_runtime.remediation.remediation import Remediation

LOG = logging.getLogger(__name__)

MAX_WAITING = 1000
_TIMEOUT_S = 5.0


class Webhook:
    def __init__(self, url: str | None) -> None:
        self._url = url
        self._waiting: deque[Incident | Remediation] = deque()
        self._said: dict[int, object] = {}
        self._failing = False

    def send(self, record: Incident | Remediation) -> None:
        if not self._url:
            return
        if isinstance(record, Incident):
            news = (record.state, record.cause.key, record.advice, record.violated_at)
            if self._said.get(record.id) == news:
                return
            self._said[record.id] = news
            if record.resolved_at:
                del self._said[record.id]
        if len(self._waiting) >= MAX_WAITING:
            self._waiting.popleft()
        self._waiting.append(record)

    def deliver(self) -> None:
        """What the receiver is too busy or broken to take waits for the next call."""
        while self._url and self._waiting:
            record = self._waiting.popleft()
            kind = type(record).__name__.lower()
            body = {"type": kind, kind: record.model_dump(mode="json")}
            try:
                with requests.post(
                    self._url, json=body, timeout=_TIMEOUT_S, allow_redirects=False, stream=True
                ) as reply:
                    fault = f"HTTP {reply.status_code}" if reply.status_code >= 300 else None
                    retry = reply.status_code >= 500 or reply.status_code == 429
            except requests.RequestException as error:
                fault, retry = type(error).__name__, True  # Its text holds the URL, which may be a secret.
            if fault and not self._failing:
                LOG.warning("the webhook failed: %s", fault)
            self._failing = bool(fault)
            if retry:
                self._waiting.appendleft(record)
                return

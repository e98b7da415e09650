"""Keeps an Alertmanager's alerts the same as ours, through its API v2."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

from mild_runtime.notify.alerts import Alert
from mild_runtime.notify.outbox import Destination, post
from mild_runtime.records import moment
from mild_runtime.telemetry.prometheus import Server

RESEND_S = 30.0
_LIFE_S = 300.0
"""An alert that is not sent again ends by itself, as it should when the controller is gone."""
_PATH = "/api/v2/alerts"
Update = dict[frozenset[tuple[str, str]], dict[str, Any]]
"""Alerts as the API takes them, by their labels."""


def alertmanager(server: Server) -> Destination:
    parts = urlsplit(server.url)
    url = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()

    def send(updates: Sequence[Update]) -> None:
        post(server, url, list(updates[0].values()))

    return Destination(send)


class Updates:
    def __init__(self) -> None:
        self._firing: Update = {}
        self._ended: dict[frozenset[tuple[str, str]], tuple[float, dict[str, Any]]] = {}
        self._sent_at = 0.0

    def next(self, alerts: Iterable[Alert], extra: dict[str, str], public_url: str, now: float) -> Update:
        """Empty unless something has changed or is due again. Each update makes the earlier ones needless."""
        extra = {"instance": urlsplit(public_url).netloc} | extra
        bodies = (_body(alert, extra, public_url, now) for alert in alerts)
        before, self._firing = self._firing, {frozenset(body["labels"].items()): body for body in bodies}
        if before.keys() == self._firing.keys() and now - self._sent_at < RESEND_S:
            return {}
        for key in before.keys() - self._firing.keys():
            self._ended[key] = now, before[key] | {"endsAt": moment(now).isoformat()}
        self._ended = {
            key: (at, body)
            for key, (at, body) in self._ended.items()
            if key not in self._firing and now - at < _LIFE_S
        }
        self._sent_at = now
        return self._firing | {key: body for key, (_, body) in self._ended.items()}


def _body(alert: Alert, extra: dict[str, str], public_url: str, now: float) -> dict[str, Any]:
    labels = extra | alert.labels | {"alertname": alert.name}
    link = public_url + alert.page
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {"summary": alert.summary, "description": alert.description, "console": link},
        "startsAt": min(alert.since, moment(now)).isoformat(),
        "endsAt": moment(now + _LIFE_S).isoformat(),
        "generatorURL": link,
    }

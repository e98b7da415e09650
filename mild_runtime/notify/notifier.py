"""Sorts news into an outbox for each destination. Only `deliver`, a task of its own, waits for anyone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mild_runtime.incidents.incident import Incident
from mild_runtime.notify.alertmanager import Updates, alertmanager
from mild_runtime.notify.alerts import Alert, firing
from mild_runtime.notify.chat import chat
from mild_runtime.notify.news import News, Subject
from mild_runtime.notify.outbox import Destination, Outbox, post
from mild_runtime.notify.section import NotifySection
from mild_runtime.telemetry.prometheus import Server

if TYPE_CHECKING:
    from mild_runtime.assurance import Assurance

_ROUND_S = 15.0


def _webhook(server: Server) -> Destination:
    def send(records: Sequence[Subject]) -> None:
        kind = type(records[0]).__name__.lower()
        post(server, server.url, {"type": kind, kind: records[0].model_dump(mode="json")})

    return Destination(send)


class Notifier:
    def __init__(self, assurance: "Assurance") -> None:
        self.own_url = "http://127.0.0.1:8080"
        """Where the controller listens. Links lead there unless `public_url` is set."""
        self._assurance = assurance
        self._section = NotifySection()
        self._outboxes: dict[tuple[str, str], Outbox] = {}
        self._news = News()
        self._updates = Updates()

    @property
    def outboxes(self) -> list[Outbox]:
        return list(self._outboxes.values())

    @property
    def url(self) -> str:
        return self._section.public_url or self.own_url

    def alerts(self) -> list[Alert]:
        assurance = self._assurance
        return list(
            firing(assurance.situation(), assurance.incidents.open, assurance.drift.of, assurance.silences)
        )

    def hear(self, record: Subject) -> None:
        self._follow_configuration()
        outboxes = self._of_kind("webhook", "apprise")
        if outboxes and self._news.is_new(record) and self._news.admit(record, self._is_muted(record)):
            for outbox in outboxes:
                outbox.put(record)

    def deliver(self) -> None:
        assurance, scheduler = self._assurance, self._assurance.scheduler
        self._follow_configuration()
        # What a silence held back, or a restart lost, is told now if it still stands.
        standing: list[Subject] = [*assurance.incidents.open.values(), *assurance.desk.live.values()]
        for record in standing:
            self.hear(record)
        now = scheduler.now()
        managers = self._of_kind("alertmanager")
        if managers and (update := self._updates.next(self.alerts(), self._section.labels, self.url, now)):
            for outbox in managers:
                outbox.replace(update)
        if due := [partial(outbox.flush, now) for outbox in self.outboxes if outbox.is_due(now)]:
            scheduler.gather(due, _ROUND_S)

    def _of_kind(self, *kinds: str) -> list[Outbox]:
        return [outbox for (kind, _), outbox in self._outboxes.items() if kind in kinds]

    def _is_muted(self, record: Subject) -> bool:
        assurance = self._assurance
        incident = (
            record if isinstance(record, Incident) else assurance.incidents.open.get(record.incident_id or 0)
        )
        return bool(incident and assurance.silences.of_incident(incident, assurance.scheduler.now()))

    def _follow_configuration(self) -> None:
        """A destination that stays keeps what waits for it."""
        section = self._assurance.config.notify
        if section is self._section:
            return
        makers: dict[str, Callable[[Any], Destination]] = {
            "webhook": _webhook,
            "alertmanager": alertmanager,
            "apprise": partial(chat, public_url=lambda: self.url),
        }
        before, self._outboxes, self._section = self._outboxes, {}, section
        for kind, make in makers.items():
            for number, target in enumerate(getattr(section, kind), 1):
                key = kind, target.url if isinstance(target, Server) else target.get_secret_value()
                outbox = self._outboxes[key] = before[key] if key in before else Outbox()
                outbox.name, outbox.destination = f"{kind} {number}", make(target)

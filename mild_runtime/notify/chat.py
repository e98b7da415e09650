"""Chat and mail through Apprise. What happens together goes in one message."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import SecretStr

from mild_runtime.incidents.incident import Incident
from mild_runtime.notify.news import Subject
from mild_runtime.notify.outbox import MAX_WAITING, Destination, Undelivered
from mild_runtime.notify.section import apprise_service
from mild_runtime.notify.wording import headline, page, story
from mild_runtime.remediation.remediation import Remediation, Stage

_REST_S = 5.0
_PARAGRAPHS = 6
_PASSING = (Stage.APPLYING, Stage.ROLLING_BACK, Stage.EXPIRED)
_MARKUP = re.compile(r"[<@](?=\S)|\](?=\()")
_KINDS = ("failure", "warning", "info", "success")
"""Apprise's, the gravest first."""


class Paragraph(NamedTuple):
    kind: str
    title: str
    text: str
    page: str


def chat(url: SecretStr, public_url: Callable[[], str]) -> Destination:
    import apprise

    services = apprise.Apprise(apprise_service(url))

    def send(records: Sequence[Subject]) -> None:
        if message := compose(records, public_url()):
            kind, title, body = message
            if not services.notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT):
                raise Undelivered("the service did not take the message; try its URL with `apprise -vv`")

    return Destination(send, MAX_WAITING // 2, _REST_S)


def compose(records: Sequence[Subject], public_url: str) -> tuple[str, str, str] | None:
    """The kind, title and body of a message that gives the latest on each subject, the gravest first."""
    latest = {(type(record), record.id): record for record in records}.values()
    paragraphs = [
        _of_incident(each) if isinstance(each, Incident) else _of_remediation(each)
        for each in latest
        if each.state not in _PASSING
    ]
    if not paragraphs:
        return None
    paragraphs.sort(key=lambda each: _KINDS.index(each.kind))
    parts = [
        f"{_inert(each.title)}\n{_inert(each.text)}\n{public_url}{each.page}"
        for each in paragraphs[:_PARAGRAPHS]
    ]
    if len(paragraphs) > _PARAGRAPHS:
        parts.append(f"And {len(paragraphs) - _PARAGRAPHS} more: {public_url}{page()}")
    title, _, body = "\n\n".join(parts).partition("\n")
    return paragraphs[0].kind, title, body


def _of_incident(incident: Incident) -> Paragraph:
    link = page("incidents", incident.id)
    if incident.resolved_at:
        return Paragraph("success", headline(incident), f"The cause was: {incident.cause}.", link)
    kind = "failure" if incident.violated_at else "warning"
    return Paragraph(kind, headline(incident), story(incident), link)


def _of_remediation(remediation: Remediation) -> Paragraph:
    kind, state, lines = "info", remediation.state.replace("_", " "), [remediation.summary]
    if remediation.state is Stage.SUGGESTED:
        kind, state = "warning", "awaits approval"
        lines.append(f"Approve or reject it by {remediation.expires_at:%H:%M:%S} UTC:")
    else:
        kind = "failure" if remediation.state is Stage.FAILED else kind
        facts = {
            "Approved by": remediation.approved_by,
            "Verdict:": remediation.verdict,
            "Reason:": remediation.reason,
        }
        lines += [f"{label} {fact}" for label, fact in facts.items() if fact]
    incident = remediation.incident_id
    link = page("incidents", incident) if incident else page("remediations", remediation.id)
    return Paragraph(kind, f"Remediation {remediation.id} {state}", "\n".join(lines), link)


def _inert(text: str) -> str:
    """A zero-width space keeps a chat from reading a name as a mention or a link."""
    return _MARKUP.sub("\\g<0>\u200b", text)

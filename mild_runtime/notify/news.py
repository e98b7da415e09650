"""Decides which changes of incidents and remediations are news. Each is told once."""

from mild_runtime.incidents.incident import Incident
from mild_runtime.remediation.remediation import Remediation

Subject = Incident | Remediation


class News:
    def __init__(self) -> None:
        self._told: dict[tuple[type, int], object] = {}

    def is_new(self, record: Subject) -> bool:
        return self._told.get((type(record), record.id)) != _gist(record)

    def admit(self, record: Subject, muted: bool) -> bool:
        """A silence never hides a change to the network, nor the end of something that was told."""
        key = type(record), record.id
        ended = record.resolved_at if isinstance(record, Incident) else record.ended_at
        if isinstance(record, Remediation) and record.approved_at:
            wanted = True
        else:
            wanted = key in self._told if ended else not muted
        if not wanted or not self.is_new(record):
            return False
        self._told[key] = _gist(record)
        if ended:
            del self._told[key]
        return True


def _gist(record: Subject) -> object:
    if isinstance(record, Incident):
        return record.state, record.cause.key, record.advice, record.violated_at
    return record.state, record.verdict

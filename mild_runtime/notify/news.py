"""Decides which changes of incidents and remediations are news. Each is told once."""

import re

from mild_runtime.incidents.incident import Incident
from mild_runtime.remediation.remediation import Remediation

Subject = Incident | Remediation
_MEASURED = re.compile(r"(?<=, at )[-+.\de]+")
"""The figure in advice such as "would break path_delay < 5 too, at 7.31", which differs at every step."""


class News:
    def __init__(self) -> None:
        self._told: dict[tuple[type, int], set[object]] = {}

    def is_new(self, record: Subject) -> bool:
        return not _facts(record).issubset(self._told.get((type(record), record.id), ()))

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
        self._told.setdefault(key, set()).update(_facts(record))
        if ended:
            del self._told[key]
        return True


def _facts(record: Subject) -> set[object]:
    if isinstance(record, Remediation):
        return {(record.state, record.verdict)}
    advice = [(record.cause.key, _MEASURED.sub("", record.advice))] if record.advice else []
    return {(record.state, record.cause.key, record.violated_at), *advice}

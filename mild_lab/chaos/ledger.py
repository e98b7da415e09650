"""Checks what the controller has committed, through a connection of its own."""

import sqlite3
from pathlib import Path

from mild_lab.chaos.events import Broken
from mild_runtime.remediation.desk import STANDING_RULE
from mild_runtime.remediation.remediation import Remediation, Stage

RECORDS = "no record is lost"
CONSENT = "promise 1"
_AT_ODDS = """
SELECT subject, event FROM audit
WHERE id IN (SELECT max(id) FROM audit WHERE id > ? AND subject LIKE 'remediation %' GROUP BY subject)
AND event IS NOT (SELECT state FROM remediations WHERE id = CAST(substr(subject, 13) AS INTEGER))
"""


class Ledger:
    def __init__(self, database: Path, standing_rules: bool) -> None:
        self.connection = sqlite3.connect(database, isolation_level=None)
        self.asked: set[int] = set()
        """The remediations that the operator has tried to approve."""
        self._standing_rules = standing_rules
        self._owed: list[tuple[int, Stage]] = []
        self._entries = self._last_entry = 0

    def acknowledge(self, number: int, stage: Stage) -> None:
        """The controller has told the operator that it took this step."""
        self._owed.append((number, stage))

    def remediations(self, *stages: Stage) -> list[Remediation]:
        query = f"SELECT body FROM remediations WHERE state IN ({','.join('?' * len(stages))}) ORDER BY id"
        return [Remediation.model_validate_json(body) for (body,) in self.connection.execute(query, stages)]

    def remediation_entries(self) -> int:
        return self._one("SELECT count(*) FROM audit WHERE subject LIKE 'remediation %'")

    def check_consent(self, remediation: Remediation) -> None:
        by_rule = remediation.approved_by == STANDING_RULE
        if not (self._standing_rules if by_rule else remediation.id in self.asked):
            raise Broken(CONSENT, f"nobody approved remediation {remediation.id}")
        if not self._has_entry(remediation.id, Stage.APPLYING):
            raise Broken(RECORDS, f"the approval of remediation {remediation.id} is not in the audit")

    def check(self) -> None:
        if self._one("SELECT count(*) FROM audit WHERE id <= ?", self._last_entry) != self._entries:
            raise Broken(RECORDS, "audit entries have gone")
        while self._owed:
            number, stage = self._owed.pop()
            if not self._has_entry(number, stage):
                raise Broken(RECORDS, f"remediation {number} was said to be {stage}, and the audit lacks it")
        for subject, event in self.connection.execute(_AT_ODDS, [self._last_entry]):
            raise Broken(RECORDS, f"{subject} is {event} in the audit alone")
        self._entries, self._last_entry = self.connection.execute(
            "SELECT count(*), coalesce(max(id), 0) FROM audit"
        ).fetchone()

    def _has_entry(self, number: int, stage: Stage) -> bool:
        query = "SELECT count(*) FROM audit WHERE subject = ? AND event = ?"
        return self._one(query, f"remediation {number}", stage.value) > 0

    def _one(self, query: str, *values: object) -> int:
        return self.connection.execute(query, values).fetchone()[0]

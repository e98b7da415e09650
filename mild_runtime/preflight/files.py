"""What the files alone show."""

from collections.abc import Iterator
from pathlib import Path

from mild_runtime.findings import declared_conflicts
from mild_runtime.intents.settings import Settings
from mild_runtime.preflight.checks import Check, Outcome


def check_files(file: Path, settings: Settings) -> Iterator[Check]:
    config = settings.config
    message = f"{file} is valid. Intents: {len(config.intents)}. KPIs: {len(config.kpis)}."
    yield Check(outcome=Outcome.OK, subject="configuration", message=message)
    for finding in declared_conflicts(config, settings.description):
        yield Check(outcome=Outcome.FAILED, subject=finding.subject, message=finding.message)

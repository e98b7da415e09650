"""Labels a recording from what was measured, never from what a fault was meant to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mild_lab.faults import KINDS
from mild_runtime.intents.objective import Objective

Row = Mapping[str, float | None]
"""`t` and each KPI."""
RECOVERY_STEPS = 5


@dataclass(frozen=True)
class Goal:
    objective: Objective
    breach_steps: int

    def met(self, row: Row) -> bool:
        value = row.get(self.objective.kpi)
        return value is not None and self.objective.holds(value)

    def failure_time(self, rows: Sequence[Row]) -> int | None:
        """The step that completes the first run of breaches. A missing value is no breach."""
        run = 0
        for row in rows:
            breached = row.get(self.objective.kpi) is not None and not self.met(row)
            run = run + 1 if breached else 0
            if run == self.breach_steps:
                return step_of(row)
        return None


def step_of(row: Row) -> int:
    return int(row["t"] or 0)


def failure_times(goals: Mapping[str, Goal], rows: Sequence[Row]) -> dict[str, int]:
    times = {name: goal.failure_time(rows) for name, goal in goals.items()}
    return {name: time for name, time in times.items() if time is not None}


def recovered(goals: Mapping[str, Goal], rows: Sequence[Row]) -> bool:
    latest = rows[-RECOVERY_STEPS:]
    return len(latest) == RECOVERY_STEPS and all(goal.met(row) for goal in goals.values() for row in latest)


def label(kind: str, goals: Mapping[str, Goal], rows: Sequence[Row]) -> dict[str, dict[str, int | str]]:
    """An event for each intent that failed in `rows`, which run from the injection to the recovery.

    The cause is the service that the fault was put into; for a link, the intent that failed first.
    """
    failures = failure_times(goals, rows)
    target = KINDS[kind].target
    cause = target if target in failures else min(failures, key=failures.__getitem__, default=None)
    return {
        name: {
            "start": step_of(rows[0]),
            "failure_time": failure_time,
            "end": step_of(rows[-1]),
            "type": f"{kind}_{'cause' if name == cause else 'victim'}",
        }
        for name, failure_time in failures.items()
    }

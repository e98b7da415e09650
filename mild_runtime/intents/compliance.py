"""Measured compliance, and how a forecast adds to it."""

from dataclasses import dataclass
from enum import StrEnum

from mild_runtime.intents.config import Intent
from mild_runtime.telemetry.reading import Reading


class State(StrEnum):
    COMPLIANT = "compliant"
    AT_RISK = "at_risk"
    VIOLATED = "violated"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Compliance:
    state: State
    reason: str
    since: float
    value: float | None = None
    breaches: int = 0
    """Steps in a row in breach."""
    alert: bool = False

    @property
    def troubled(self) -> bool:
        """Worth an incident. A breach shorter than the intent's `for` is not."""
        return self.alert or self.state is State.VIOLATED


def assess(
    intent: Intent, reading: Reading | None, alert: bool, before: Compliance, now: float
) -> Compliance:
    """A forecast can raise `compliant` to `at_risk`; it never hides a violation or missing data."""
    objective, value, breaches = intent.objective, reading.value if reading else None, 0
    if objective is None or reading is None:
        state, reason = State.UNKNOWN, "it has no objective to measure"
    elif value is None:
        state, reason = State.UNKNOWN, f"{objective.kpi}: {reading.reason}"
    elif objective.holds(value):
        state, reason = State.COMPLIANT, f"{objective} holds at {value:.4g}"
        if alert:
            state, reason = State.AT_RISK, f"{reason}, but the model expects it to break"
    else:
        breaches = before.breaches + 1
        state, reason = State.VIOLATED, f"{objective} is broken at {value:.4g}"
        if breaches < intent.breach_steps:
            state, reason = State.AT_RISK, f"{reason}, for {breaches} of {intent.breach_steps} steps"
    since = before.since if state is before.state else now
    return Compliance(state, reason, since, value, breaches, alert)

"""Counts episodes: warned, missed, false and prevented."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

from mild_runtime.learning.episodes import LIMIT, MODEL, ROUTINE
from mild_runtime.learning.verdicts import Word
from mild_runtime.records import Record

_LONGER_LEAD = 0.1
"""A lead counts as longer or shorter from this share on."""


class Tally(NamedTuple):
    """Episodes that are alike, counted together."""

    track: str
    intent: str
    breached: bool
    warned: bool
    remediated: bool
    maintenance: bool
    verdict: str | None
    episodes: int
    lead: float | None
    """Summed over them."""

    @property
    def outcome(self) -> str | None:
        if self.verdict == Word.DISMISSED:
            # A breach that the operator calls harmless is no miss, but the plain limit did ring for it.
            return "false" if self.warned or not self.breached or self.track == LIMIT else None
        if self.maintenance and not self.verdict:
            return "maintenance"
        if self.breached:
            return "warned" if self.warned else "missed"
        return "prevented" if self.remediated or self.verdict else "false"


class Score(Record):
    warned: int = 0
    """Failures with an alert before the breach began."""
    missed: int = 0
    false: int = 0
    """Alerts that no failure followed, though nothing was done; and those that an operator dismissed."""
    prevented: int = 0
    """Alerts that no failure followed, after a remediation or with an operator's confirmation."""
    maintenance: int = 0
    """Episodes during maintenance, which count as none of the above."""
    lead_s: float | None = None
    """The mean over the warned."""

    @classmethod
    def of(cls, tallies: Iterable[Tally], track: str) -> Self:
        counts: Counter[str] = Counter()
        lead = 0.0
        for tally in tallies:
            if tally.track == track and (outcome := tally.outcome):
                counts[outcome] += tally.episodes
                lead += (tally.lead or 0) if outcome == "warned" else 0
        return cls(**counts, lead_s=round(lead / counts["warned"], 1) if counts["warned"] else None)


class Scores(Record):
    model: Score
    limit: Score
    """The plain limit: an alert on every value past it."""
    routine: int
    """Alerts that were held back as a daily routine, and that no failure followed."""


def _scores(tallies: list[Tally]) -> Scores:
    routine = sum(each.episodes for each in tallies if each.track == ROUTINE and not each.breached)
    return Scores(model=Score.of(tallies, MODEL), limit=Score.of(tallies, LIMIT), routine=routine)


class Scorecard(Scores):
    since: datetime | None = None
    until: datetime | None = None
    intents: dict[str, Scores]
    """Those that alerted or failed."""

    @classmethod
    def of(cls, tallies: list[Tally]) -> Self:
        own: dict[str, list[Tally]] = defaultdict(list)
        for tally in tallies:
            own[tally.intent].append(tally)
        return cls(**dict(_scores(tallies)), intents={name: _scores(own[name]) for name in sorted(own)})


class Comparison(Record):
    candidate: Score
    incumbent: Score
    decided: bool
    better: bool
    reason: str


def compare(candidate: Score, incumbent: Score, failures_needed: int) -> Comparison:
    """Better is no worse in failures caught, false alarms or lead, and ahead in one of them."""
    ahead, behind = candidate.lead_s or 0, incumbent.lead_s or 0
    gains = {
        "failures caught": candidate.warned + candidate.prevented - incumbent.warned - incumbent.prevented,
        "false alarms": incumbent.false - candidate.false,
        "lead": ahead - behind if abs(ahead - behind) > _LONGER_LEAD * behind else 0,
    }
    wins, losses = ([name for name, gain in gains.items() if gain * sign > 0] for sign in (1, -1))
    failures = incumbent.warned + incumbent.missed + incumbent.prevented
    decided = failures >= failures_needed
    if not decided:
        reason = f"it has seen {failures} of the {failures_needed} failures that a comparison needs"
    elif losses:
        reason = f"it is worse than the model in use in {' and '.join(losses)}"
    elif wins:
        reason = f"it is better than the model in use in {' and '.join(wins)}, and worse in nothing"
    else:
        reason = "it is no better than the model in use"
    better = decided and bool(wins) and not losses
    return Comparison(candidate=candidate, incumbent=incumbent, decided=decided, better=better, reason=reason)
